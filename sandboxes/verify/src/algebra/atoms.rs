//! The unknowns of a function, and their ranges.

use super::Form;
use crate::artifact::Region;
use crate::graph::Id;
use crate::hashed::Map;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Atom(usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Meaning {
    /// The low eight bytes of a value, without a sign.
    Value(Id),
    /// What a splice keeps of the old value, moved down.
    Rest(Id),
    /// The remainder of a form, modulo 2 to the power of this many bits.
    Remainder(u32, Form),
    /// The lowest bit of a form.
    Parity(Form),
    /// Where a region starts in an era.
    Base(Region, Id),
    /// How long it is now, in units of its stride.
    Extent(Region, Id),
    /// How often the loop with this head has come back to it since it was entered, modulo 2⁶⁴.
    Turns(usize),
}

pub(super) struct About {
    pub meaning: Meaning,
    pub range: (u64, u64),
    /// The last block, in their order, that it depends on.
    pub home: usize,
    /// For a length that was read, the extent that is at least as great.
    pub extent: Option<Atom>,
}

#[derive(Default)]
pub(crate) struct Atoms {
    all: Vec<About>,
    known: Map<Meaning, Atom>,
}

impl Atoms {
    pub(super) fn intern(&mut self, about: About) -> Atom {
        *self.known.entry(about.meaning.clone()).or_insert_with(|| {
            self.all.push(about);
            Atom(self.all.len() - 1)
        })
    }

    pub fn meaning(&self, atom: Atom) -> &Meaning {
        &self.all[atom.0].meaning
    }

    pub(super) fn extent(&self, atom: Atom) -> Option<Atom> {
        self.all[atom.0].extent
    }

    pub fn home(&self, form: &Form) -> usize {
        form.terms().iter().map(|&(atom, _)| self.all[atom.0].home).max().unwrap_or(0)
    }

    /// The least or the most that the form can be, unless that is beyond counting.
    fn bound(&self, form: &Form, is_most: bool) -> Option<i128> {
        form.terms().iter().try_fold(form.constant, |sum, &(atom, factor)| {
            let (least, most) = self.all[atom.0].range;
            let end = if (factor > 0) == is_most { most } else { least };
            // This is much quicker than a checked product of 128 bits, and cannot overflow.
            sum.checked_add(i128::from(i64::try_from(factor).ok()?) * i128::from(end))
        })
    }

    /// Its range, if no part of that is negative or needs more than 64 bits.
    pub(super) fn range(&self, form: &Form) -> Option<(u64, u64)> {
        let [least, most] = [false, true].map(|is_most| self.bound(form, is_most)?.try_into().ok());
        least.zip(most)
    }

    /// Whether the ranges alone show that the form is not negative.
    pub(super) fn is_evident(&self, form: &Form) -> bool {
        let Some(least) = self.bound(form, false) else { return false };
        let slack = |&(length, factor): &(Atom, i128)| {
            let extent = self
                .extent(length)
                .filter(|&extent| factor < 0 && form.factor(extent) >= -factor)?;
            Some((Form::from(extent) - length.into()) * -factor)
        };
        // An extent less a length is never negative, so the rest is enough.
        least >= 0
            || (form.terms().iter().find_map(slack))
                .is_some_and(|slack| self.is_evident(&(form.clone() - slack)))
    }
}
