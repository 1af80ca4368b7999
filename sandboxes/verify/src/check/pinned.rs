//! Finds the one value that something can have, given the facts.
//!
//! Where only an index of zero is in bounds, the compiler need not look at the index. It may test what
//! the index was computed from, as in `x != y` for `x ^ y`. So this does that computation again.

use super::Checker;
use crate::algebra::{Atom, Form, Meaning};
use crate::graph::{Arithmetic, End, Id, Op, Test, ones};
use crate::hashed::Map;

/// How many atoms one attempt may look at.
const MAX_ATOMS: usize = 100;

type Seen = Map<Atom, Option<u64>>;

impl Checker<'_> {
    /// The same modulo 2⁶⁴, with a number for each atom that can be only that.
    pub(super) fn pin(&mut self, form: &Form) -> Form {
        self.pin_form(form, &mut Seen::default())
    }

    fn pin_form(&mut self, form: &Form, seen: &mut Seen) -> Form {
        form.terms().iter().fold(form.clone(), |form, &(atom, _)| match self.pin_atom(atom, seen) {
            Some(number) => form.substitute(atom, &Form::constant(number.cast_signed())),
            None => form,
        })
    }

    fn pin_low(&mut self, form: Form, width: u8, seen: &mut Seen) -> Option<u64> {
        let exact = self.algebra.remainder(form.modulo(64), width);
        low_bits(self.pin_form(&exact, seen).as_constant()?, width)
    }

    fn pin_value(&mut self, value: Id, width: u8, seen: &mut Seen) -> Option<u64> {
        let form = self.algebra.form(value);
        self.pin_low(form, width, seen)
    }

    fn pin_atom(&mut self, atom: Atom, seen: &mut Seen) -> Option<u64> {
        if seen.contains_key(&atom) || seen.len() >= MAX_ATOMS {
            return *seen.get(&atom)?;
        }
        seen.insert(atom, None);
        let number = self.pin_anew(atom, seen);
        seen.insert(atom, number);
        number
    }

    fn pin_anew(&mut self, atom: Atom, seen: &mut Seen) -> Option<u64> {
        if self.facts.prove_in(1, &-Form::from(atom), &mut self.algebra, self.effort) {
            return Some(0);
        }
        match self.algebra.atoms.meaning(atom).clone() {
            Meaning::Remainder(bits, inner) => {
                let width = u8::try_from(bits / 8).ok()?;
                let number = (self.pin_sum(&inner, width, seen))
                    .or_else(|| self.pin_terms(&inner, width, seen))
                    .or_else(|| self.is_short_zero(&inner, width, seen).then_some(0))
                    .or_else(|| self.pin_extended(atom, width));
                low_bits(number?, width)
            }
            Meaning::Value(value) => self.pin_op(value, seen),
            _ => None,
        }
    }

    /// These two give a number with the same low bytes as the form.
    fn pin_sum(&mut self, form: &Form, width: u8, seen: &mut Seen) -> Option<i128> {
        [form.constant, half(width)].into_iter().find_map(|added| {
            Some(i128::from(self.pin_low(form.clone() + -added, width, seen)?) + added)
        })
    }

    fn pin_terms(&mut self, form: &Form, width: u8, seen: &mut Seen) -> Option<i128> {
        form.terms().iter().try_fold(form.constant, |sum, &(atom, factor)| {
            let number =
                self.pin_low(atom.into(), width, seen).or_else(|| self.pin_atom(atom, seen));
            let number = number.or_else(|| match *self.algebra.atoms.meaning(atom) {
                Meaning::Value(value) => self.pin_bits(value, width, seen),
                _ => None,
            })?;
            Some(sum.wrapping_add(factor.wrapping_mul(number.into())))
        })
    }

    /// For a remainder from which a sign extension takes half, and leaves zero.
    fn pin_extended(&mut self, atom: Atom, width: u8) -> Option<i128> {
        let extended = self.algebra.remainder(Form::from(atom) + -half(width), 4);
        let is_zero =
            width < 4 && self.facts.prove_in(1, &-extended, &mut self.algebra, self.effort);
        is_zero.then_some(half(width))
    }

    /// Whether fewer bytes than `width` are zero, and it is too near to zero to be anything else.
    fn is_short_zero(&mut self, form: &Form, width: u8, seen: &mut Seen) -> bool {
        [1, 2].into_iter().filter(|&fewer| fewer < width).any(|fewer| {
            let most = i128::from(ones(fewer));
            let is_near =
                |side: Form| self.facts.prove_quickly(&(side + most), &self.algebra.atoms);
            is_near(form.clone())
                && is_near(-form.clone())
                && self.pin_low(form.clone(), fewer, seen) == Some(0)
        })
    }

    fn pin_op(&mut self, value: Id, seen: &mut Seen) -> Option<u64> {
        match self.subject.graph.op(value) {
            Op::Condition(..) => self.decide(value).map(u64::from),
            Op::Select { width, condition, then, otherwise } => {
                let truth = !self.finds_a_bit(condition, seen) && self.decide(condition)?;
                self.pin_value(if truth { then } else { otherwise }, width, seen)
            }
            Op::Zeros(end, width, value) => self.end_is_set(end, width, value, seen).then_some(0),
            Op::Scramble { width, value, .. } => {
                self.pin_value(value, width, seen).filter(|&all| all == 0)
            }
            Op::Binary(Arithmetic::ShiftRight, width, value, count) => {
                let takes_sign =
                    self.subject.graph.constant(count) == Some(8 * u64::from(width) - 1);
                if takes_sign && self.end_is_set(End::High, width, value, seen) {
                    return Some(1);
                }
                self.pin_value(value, width, seen).filter(|&all| all == 0)
            }
            _ => self.pin_bits(value, 8, seen),
        }
    }

    /// The low bytes of a bitwise operation.
    fn pin_bits(&mut self, value: Id, most: u8, seen: &mut Seen) -> Option<u64> {
        let Op::Binary(how, width, left, right) = self.subject.graph.op(value) else { return None };
        let width = width.min(most);
        if how == Arithmetic::Xor {
            let difference = self.algebra.form(left) - self.algebra.form(right);
            if self.pin_low(difference, width, seen) == Some(0) {
                return Some(0);
            }
        }
        match (how, self.pin_value(left, width, seen), self.pin_value(right, width, seen)) {
            (Arithmetic::And, Some(0), _) | (Arithmetic::And, _, Some(0)) => Some(0),
            (Arithmetic::And, left, right) => Some(left? & right?),
            (Arithmetic::Or, left, right) => Some(left? | right?),
            (Arithmetic::Xor, left, right) => Some(left? ^ right?),
            _ => None,
        }
    }

    fn end_is_set(&mut self, end: End, width: u8, value: Id, seen: &mut Seen) -> bool {
        // A sign extension has the same bit at each end as its source.
        let (width, value) = match self.subject.graph.op(value) {
            Op::Extend { from, width: to, value } if to == width => (from, value),
            _ => (width, value),
        };
        let graph = self.subject.graph;
        let is_ones = |mask| graph.constant(mask) == Some(u64::MAX);
        let goal = match (end, graph.op(value)) {
            (End::High, Op::Binary(Arithmetic::Xor, to, one, other))
                if to == width && (is_ones(one) || is_ones(other)) =>
            {
                -self.algebra.end_is_set(end, width, if is_ones(one) { other } else { one }) + -1
            }
            _ => self.algebra.end_is_set(end, width, value),
        };
        let bit = if end == End::Low { 0 } else { 8 * width - 1 };
        self.facts.prove_in(1, &goal, &mut self.algebra, self.effort)
            || self.pin_value(value, width, seen).is_some_and(|number| number >> bit & 1 == 1)
    }

    /// Whether the condition is that a bit scan found nothing, and is known to be false.
    fn finds_a_bit(&mut self, condition: Id, seen: &mut Seen) -> bool {
        let graph = self.subject.graph;
        let Op::Condition(Test::Equal, flags) = graph.op(condition) else { return false };
        let Op::ZeroTest(width, value) = graph.op(flags) else { return false };
        [End::Low, End::High].into_iter().any(|end| self.end_is_set(end, width, value, seen))
    }
}

/// What a sign extension adds before it takes a remainder.
fn half(width: u8) -> i128 {
    1 << (8 * width - 1)
}

fn low_bits(number: i128, width: u8) -> Option<u64> {
    (number & i128::from(ones(width))).try_into().ok()
}
