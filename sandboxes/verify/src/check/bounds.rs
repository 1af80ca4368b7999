//! Proves that bytes lie within a region, case by case where conditional moves chose their address.

use super::Checker;
use crate::algebra::{Atom, Form, Meaning};
use crate::artifact::Region;
use crate::graph::{Id, Op};

/// The runtime aborts on a fault outside a memory, unless it is at an address up to this.
const LAST_NULL: i128 = 32;
/// A copy has one conditional move on its address, and two on its length.
const GUARDS: usize = 3;
const MAX_SPLITS: usize = 6;

/// Both are forms of values.
#[derive(Clone)]
pub(super) struct Span {
    pub address: Form,
    pub bytes: Form,
}

#[derive(Clone, Copy)]
pub(super) enum Claim {
    /// With `may_fault`, it is enough that the span is wherever an access is sure to fault.
    Within {
        region: Region,
        era: Id,
        may_fault: bool,
    },
    Null,
    Empty,
    /// Of the address as a number.
    Below(u32),
}

/// A conditional move.
#[derive(Clone, Copy)]
struct Choice {
    atom: Atom,
    value: Id,
    width: u8,
    condition: Id,
    /// For false, and for true.
    arms: [Id; 2],
}

impl Checker<'_> {
    pub(super) fn is_below(&mut self, index: Id, limit: u32) -> bool {
        let span = Span { address: self.algebra.form(index), bytes: Form::default() };
        self.holds(&span, Claim::Below(limit))
    }

    pub(super) fn holds(&mut self, span: &Span, claim: Claim) -> bool {
        self.by_cases(span, claim, &mut Vec::new())
    }

    pub(super) fn prove(&mut self, goal: &Form) -> bool {
        self.facts.prove(goal, &mut self.algebra, self.effort)
    }

    /// The same modulo 2⁶⁴, without the conditional moves that the branches so far have decided.
    pub(super) fn settle(&mut self, mut form: Form) -> Form {
        for _ in 0..MAX_SPLITS {
            let choices: Vec<_> = self.choices(&form).collect();
            let decided = choices.into_iter().find_map(|choice| {
                let truth = self.decide(choice.condition)?;
                Some((choice.atom, self.arm(choice, truth)))
            });
            let Some((atom, value)) = decided else { break };
            form = form.substitute(atom, &value);
        }
        form
    }

    /// Whether the latest facts contradict the rest, or say that a length is not zero which is in every case.
    pub(super) fn is_unreachable(&mut self) -> bool {
        let latest = self.facts.latest(&mut self.algebra);
        let lengths: Vec<_> = latest.iter().flat_map(|fact| self.choices(fact)).collect();
        self.facts.contradict(&latest, &mut self.algebra, self.effort)
            || lengths.into_iter().any(|Choice { atom, .. }| {
                let span = Span { address: Form::default(), bytes: atom.into() };
                self.prove(&(Form::from(atom) + -1)) && self.holds(&span, Claim::Empty)
            })
    }

    /// The truth of a condition, if it is known.
    pub(super) fn decide(&mut self, condition: Id) -> Option<bool> {
        [true, false].into_iter().find(|&truth| {
            let first = self.facts.assumed.len();
            self.facts.assumed.extend(self.algebra.facts(condition, !truth));
            self.facts.assumed.extend(self.algebra.more_facts(condition, !truth));
            let is_refuted = self.facts.refute(first, &mut self.algebra, self.effort);
            self.facts.assumed.truncate(first);
            is_refuted
        })
    }

    fn arm(&mut self, choice: Choice, truth: bool) -> Form {
        let arm = choice.arms[usize::from(truth)];
        let form = if choice.width == 8 {
            self.algebra.form(arm)
        } else {
            self.algebra.exact(arm, choice.width)
        };
        form.modulo(64)
    }

    fn by_cases(&mut self, span: &Span, claim: Claim, made: &mut Vec<Atom>) -> bool {
        let is_pointer = |choice: &Choice| self.kind(choice.value).region().is_some();
        let pointer = self.choices(&span.address).find(is_pointer);
        let pointer =
            pointer.or_else(|| self.choices(&span.bytes).next().filter(|_| made.len() < GUARDS));
        if pointer.is_none() && (self.outright(span, claim) || self.when_pinned(span, claim)) {
            return true;
        }
        let forms = [&span.address, &span.bytes].into_iter().chain(self.facts.assumed.iter().rev());
        let other = || {
            forms.flat_map(|form| self.choices(form)).find(|choice| !made.contains(&choice.atom))
        };
        let Some(choice) = pointer.or_else(other).filter(|_| made.len() < MAX_SPLITS) else {
            return false;
        };
        made.push(choice.atom);
        let holds =
            [true, false].into_iter().all(|truth| self.in_case(span, claim, choice, truth, made));
        made.pop();
        holds
    }

    fn choices<'a>(&'a self, form: &'a Form) -> impl Iterator<Item = Choice> + 'a {
        form.terms().iter().filter_map(|&(atom, _)| {
            let &Meaning::Value(value) = self.algebra.atoms.meaning(atom) else { return None };
            let Op::Select { width, condition, then, otherwise } = self.subject.graph.op(value)
            else {
                return None;
            };
            Some(Choice { atom, value, width, condition, arms: [otherwise, then] })
        })
    }

    fn in_case(
        &mut self,
        span: &Span,
        claim: Claim,
        choice: Choice,
        truth: bool,
        made: &mut Vec<Atom>,
    ) -> bool {
        let (Choice { width, condition, arms, .. }, value) = (choice, self.arm(choice, truth));
        let [address, bytes] =
            [&span.address, &span.bytes].map(|form| form.substitute(choice.atom, &value));
        let span = Span { address, bytes };
        let first = self.facts.assumed.len();
        self.facts.assumed.extend(self.algebra.facts(condition, truth));
        // Nearly every bounds check ends here.
        let holds = self.is_plain(&span, claim) || {
            self.facts.assumed.extend(self.algebra.more_facts(condition, truth));
            let last = self.facts.assumed.len();
            self.facts.refute(first, &mut self.algebra, self.effort) || {
                let exact = self.algebra.exact(arms[usize::from(truth)], width);
                let difference = Form::from(choice.atom) - exact;
                self.facts.assumed.extend([difference.clone(), -difference]);
                self.by_cases(&span, claim, made)
                    || self.facts.refute(last, &mut self.algebra, self.effort)
            }
        };
        self.facts.assumed.truncate(first);
        holds
    }

    /// Whether it follows from the assumptions in one step.
    fn is_plain(&mut self, span: &Span, claim: Claim) -> bool {
        self.goals(span, claim).iter().any(|goals| {
            goals.iter().all(|goal| self.facts.prove_quickly(goal, &self.algebra.atoms))
        })
    }

    fn outright(&mut self, span: &Span, claim: Claim) -> bool {
        self.is_plain(span, claim)
            || self.goals(span, claim).iter().any(|goals| goals.iter().all(|goal| self.prove(goal)))
    }

    fn when_pinned(&mut self, span: &Span, claim: Claim) -> bool {
        matches!(claim, Claim::Within { .. }) && {
            let span = Span { address: self.pin(&span.address), bytes: self.pin(&span.bytes) };
            self.outright(&span, claim)
        }
    }

    /// The ways to show the claim, in each of which no form may be negative.
    fn goals(&mut self, span: &Span, claim: Claim) -> Ways {
        let Span { address, bytes } = span.clone();
        let between =
            |start: Form, size: Form, end: Form| [start.clone(), size.clone(), end - start - size];
        let null = between(address.clone(), Form::default(), Form::constant(LAST_NULL));
        let empty = between(Form::default(), bytes.clone(), Form::default());
        let (region, era, may_fault) = match claim {
            Claim::Within { region, era, may_fault } => (region, era, may_fault),
            Claim::Null => return smallvec::smallvec![null],
            Claim::Empty => return smallvec::smallvec![empty],
            Claim::Below(limit) => {
                return smallvec::smallvec![between(
                    address,
                    Form::constant(1),
                    Form::constant(limit)
                )];
            }
        };
        let mut ways = Ways::new();
        if address.as_constant().is_some() {
            ways.extend(may_fault.then_some(null));
        } else {
            let offset = (address - self.algebra.base(region, era)).modulo(64);
            let (extent, reach) =
                (self.algebra.extent(region, era).into(), self.subject.artifact.reach);
            match region {
                Region::Table(_) | Region::Elements(_) => {
                    let index = offset.divide(region.stride().into());
                    ways.extend(index.map(|index| between(index, Form::constant(1), extent)));
                }
                _ => {
                    if may_fault && reach > 0 && matches!(region, Region::Memory(_)) {
                        ways.push(between(offset.clone(), bytes.clone(), Form::constant(reach)));
                    }
                    ways.push(between(offset, bytes.clone(), extent));
                }
            }
        }
        // Any address will do for no bytes at all.
        if bytes.as_constant().is_none_or(|bytes| bytes == 0) {
            ways.push(empty);
        }
        ways
    }
}

type Ways = smallvec::SmallVec<[[Form; 3]; 2]>;
