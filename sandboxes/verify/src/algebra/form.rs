//! Sums of multiples of atoms.

use std::ops::{Add, Mul, Neg, Sub};

use smallvec::SmallVec;

use super::Atom;

/// The forms of values have numbers of 64 bits, and a proof scales them by little, so nothing overflows.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Form {
    /// In the order of the atoms, and none with a factor of zero.
    terms: SmallVec<[(Atom, i128); 4]>,
    pub constant: i128,
}

impl Form {
    pub fn constant(constant: impl Into<i128>) -> Self {
        Self { terms: SmallVec::new(), constant: constant.into() }
    }

    pub fn terms(&self) -> &[(Atom, i128)] {
        &self.terms
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn factor(&self, atom: Atom) -> i128 {
        self.terms.iter().find(|term| term.0 == atom).map_or(0, |term| term.1)
    }

    /// The same modulo 2 to the power of `bits`, with each number as near to zero as it can be.
    pub fn modulo(mut self, bits: u32) -> Self {
        let reduce = |number: i128| number << (128 - bits) >> (128 - bits);
        self.each(reduce);
        self
    }

    fn each(&mut self, change: impl Fn(i128) -> i128) {
        self.constant = change(self.constant);
        self.terms.iter_mut().for_each(|term| term.1 = change(term.1));
        if self.terms.iter().any(|term| term.1 == 0) {
            self.terms.retain(|term| term.1 != 0);
        }
    }

    /// `self * own + other * theirs`.
    pub fn combine(&self, own: i128, other: &Self, theirs: i128) -> Self {
        let (mut left, mut right, mut terms) = (self.terms(), other.terms(), SmallVec::new());
        while let Some(atom) =
            left.first().into_iter().chain(right.first()).map(|term| term.0).min()
        {
            let take = |terms: &mut &[(Atom, i128)]| match **terms {
                [(first, factor), ref rest @ ..] if first == atom => {
                    *terms = rest;
                    factor
                }
                _ => 0,
            };
            let factor = take(&mut left) * own + take(&mut right) * theirs;
            if factor != 0 {
                terms.push((atom, factor));
            }
        }
        Self { terms, constant: self.constant * own + other.constant * theirs }
    }

    /// With `value` in the place of `atom`, modulo 2⁶⁴. Both must be forms of values.
    pub fn substitute(&self, atom: Atom, value: &Self) -> Self {
        let factor = self.factor(atom);
        if factor == 0 {
            return self.clone();
        }
        self.combine(1, &value.combine(1, &atom.into(), -1), factor).modulo(64)
    }

    /// Only if every number in it is a multiple.
    pub fn divide(mut self, divisor: i128) -> Option<Self> {
        for number in self.terms.iter_mut().map(|term| &mut term.1).chain([&mut self.constant]) {
            (number.checked_rem(divisor)? == 0).then(|| *number /= divisor)?;
        }
        Some(self)
    }
}

impl Clone for Form {
    /// The derived one would copy the terms one by one.
    fn clone(&self) -> Self {
        Self { terms: SmallVec::from_slice(&self.terms), constant: self.constant }
    }
}

impl From<Atom> for Form {
    fn from(atom: Atom) -> Self {
        Self { terms: smallvec::smallvec![(atom, 1)], constant: 0 }
    }
}

impl Add for Form {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(1, &other, 1)
    }
}

impl Add<i128> for Form {
    type Output = Self;

    fn add(mut self, constant: i128) -> Self {
        self.constant += constant;
        self
    }
}

impl Mul<i128> for Form {
    type Output = Self;

    fn mul(mut self, by: i128) -> Self {
        self.each(|number| number * by);
        self
    }
}

impl Neg for Form {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1
    }
}

impl Sub for Form {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(1, &other, -1)
    }
}
