//! SMT-LIB terms, each named once so that the text grows only as fast as the work done.

use std::fmt;

#[derive(Clone, Copy, PartialEq)]
pub enum Term {
    Truth(bool),
    /// A value and its width.
    Constant(u64, u32),
    /// A place in the formula, and the width unless it is a condition.
    Named(usize, Option<u32>),
}

#[derive(Default)]
pub struct Formula(Vec<String>);

impl Term {
    fn width(self) -> Option<u32> {
        match self {
            Self::Truth(_) => None,
            Self::Constant(_, bits) => Some(bits),
            Self::Named(_, bits) => bits,
        }
    }

    pub fn bits(self) -> u32 {
        self.width().expect("a condition has no width")
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truth(truth) => write!(f, "{truth}"),
            Self::Constant(value, bits) => write!(f, "(_ bv{value} {bits})"),
            Self::Named(place, _) => write!(f, "t{place}"),
        }
    }
}

impl Formula {
    fn name(&mut self, width: Option<u32>, text: String) -> Term {
        self.0.push(text);
        Term::Named(self.0.len() - 1, width)
    }

    pub fn number(&mut self, bits: u32, text: String) -> Term {
        self.name(Some(bits), text)
    }

    pub fn condition(&mut self, text: String) -> Term {
        self.name(None, text)
    }

    pub fn is_zero(&mut self, number: Term) -> Term {
        self.condition(format!("(= {number} (_ bv0 {}))", number.bits()))
    }

    pub fn either(&mut self, one: Term, other: Term) -> Term {
        self.condition(format!("(or {one} {other})"))
    }

    /// `within` and `condition`, then `within` and its opposite.
    pub fn split(&mut self, within: Term, condition: Term) -> (Term, Term) {
        let holds = self.condition(format!("(and {within} {condition})"));
        (holds, self.condition(format!("(and {within} (not {condition}))")))
    }

    pub fn choose(&mut self, condition: Term, then: Term, otherwise: Term) -> Term {
        if then == otherwise {
            return then;
        }
        self.name(then.width(), format!("(ite {condition} {then} {otherwise})"))
    }

    /// `body`, with every name in scope.
    pub fn around(&self, body: &str) -> String {
        let terms = self.0.iter().enumerate();
        let lets: String = terms.map(|(at, text)| format!("(let ((t{at} {text}))\n")).collect();
        format!("{lets}{body}{}", ")".repeat(self.0.len()))
    }
}
