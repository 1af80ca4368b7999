//! Proves inequalities between values, from the branches that were taken to get to them.
//!
//! A value is written as a [`Form`]: a sum of multiples of atoms that equals it modulo 2⁶⁴. An atom is
//! a whole number in a known range. A fact is a form that is not negative, as a whole number.

mod atoms;
mod facts;
mod form;
mod meaning;

pub(crate) use self::atoms::{Atom, Atoms, Meaning};
pub(crate) use self::facts::Facts;
pub(crate) use self::form::Form;
pub(crate) use self::meaning::Algebra;
