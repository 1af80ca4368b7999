//! What is known at one place in a function, and what follows from that.

use smallvec::SmallVec;

use super::{Algebra, Atom, Atoms, Form};
use crate::effort::Effort;
use crate::graph::Id;
use crate::hashed::Map;

/// A proof takes at most this many facts, from among the latest few on each atom.
const MAX_STEPS: usize = 4;
const MAX_CANDIDATES: usize = 12;
/// And tries at most this many combinations.
const MAX_TRIES: usize = 2000;
const MAX_FACTOR: i128 = 256;

enum Premise {
    Branch(Id, bool),
    Fact(Form),
}

/// The premises are a stack, as blocks are visited down the dominator tree. Most proofs need none of
/// them, so they are worked out only when one does.
#[derive(Default)]
pub(crate) struct Facts {
    premises: Vec<Premise>,
    /// For each premise that has been worked out, where its facts start.
    starts: Vec<usize>,
    facts: Vec<Form>,
    by_atom: Map<Atom, Vec<usize>>,
    /// The first fact that cannot be true.
    absurd: Option<usize>,
    /// What a proof by cases assumes for the moment.
    pub assumed: Vec<Form>,
}

impl Facts {
    pub fn len(&self) -> usize {
        self.premises.len()
    }

    pub fn push_branch(&mut self, condition: Id, truth: bool) {
        self.premises.push(Premise::Branch(condition, truth));
    }

    pub fn push(&mut self, fact: Form) {
        self.premises.push(Premise::Fact(fact));
    }

    pub fn truncate(&mut self, len: usize, atoms: &Atoms) {
        self.premises.truncate(len);
        let Some(&start) = self.starts.get(len) else { return };
        self.starts.truncate(len);
        self.absurd = self.absurd.filter(|&absurd| absurd < start);
        for fact in self.facts.drain(start..) {
            for atom in keys(&fact, atoms) {
                self.by_atom.get_mut(&atom).and_then(Vec::pop);
            }
        }
    }

    fn work_out(&mut self, algebra: &mut Algebra<'_>) {
        while let Some(premise) = self.premises.get(self.starts.len()) {
            self.starts.push(self.facts.len());
            let facts: SmallVec<[Form; 5]> = match *premise {
                Premise::Branch(condition, truth) => {
                    let more = algebra.more_facts(condition, truth);
                    more.into_iter().chain(algebra.facts(condition, truth)).collect()
                }
                Premise::Fact(ref fact) => smallvec::smallvec![fact.clone()],
            };
            for fact in facts.into_iter().filter(|fact| !algebra.atoms.is_evident(fact)) {
                if algebra.atoms.is_evident(&denial(&fact)) {
                    self.absurd.get_or_insert(self.facts.len());
                }
                for atom in keys(&fact, &algebra.atoms) {
                    self.by_atom.entry(atom).or_default().push(self.facts.len());
                }
                self.facts.push(fact);
            }
        }
    }

    /// Whether one assumption, or none, shows that the goal is not negative.
    pub fn prove_quickly(&self, goal: &Form, atoms: &Atoms) -> bool {
        Search { facts: self, atoms, is_wide: false, tries: MAX_TRIES }.finds(goal, 1)
    }

    /// Whether the goal is known not to be negative.
    pub fn prove(&mut self, goal: &Form, algebra: &mut Algebra<'_>, effort: &Effort) -> bool {
        self.prove_in(MAX_STEPS, goal, algebra, effort)
    }

    /// The same, from at most this many facts.
    pub fn prove_in(
        &mut self,
        steps: usize,
        goal: &Form,
        algebra: &mut Algebra<'_>,
        effort: &Effort,
    ) -> bool {
        if self.prove_quickly(goal, &algebra.atoms) {
            return true;
        }
        self.work_out(algebra);
        let mut search =
            Search { facts: self, atoms: &algebra.atoms, is_wide: true, tries: MAX_TRIES };
        let is_proved = self.absurd.is_some() || (1..=steps).any(|steps| search.finds(goal, steps));
        effort.spend(1 + MAX_TRIES - search.tries).is_ok() && is_proved
    }

    /// Whether one of the assumptions from `first` on is known to be false. Most are not, so the
    /// search is short.
    pub fn refute(&mut self, first: usize, algebra: &mut Algebra<'_>, effort: &Effort) -> bool {
        (first..self.assumed.len())
            .any(|index| self.prove_in(1, &denial(&self.assumed[index]), algebra, effort))
    }

    /// The newest first.
    pub fn latest(&mut self, algebra: &mut Algebra<'_>) -> Vec<Form> {
        self.work_out(algebra);
        self.facts.iter().rev().take(2 * MAX_CANDIDATES).cloned().collect()
    }

    /// Whether what is known shows one of `some` to be false.
    pub fn contradict(
        &mut self,
        some: &[Form],
        algebra: &mut Algebra<'_>,
        effort: &Effort,
    ) -> bool {
        some.iter().any(|fact| self.prove(&denial(fact), algebra, effort)) || self.absurd.is_some()
    }
}

/// What holds if the fact does not.
fn denial(fact: &Form) -> Form {
    -fact.clone() + -1
}

/// The atoms under which a fact is listed. One that bounds a length from below bounds the extent too.
fn keys<'a>(fact: &'a Form, atoms: &'a Atoms) -> impl Iterator<Item = Atom> + 'a {
    let terms = fact.terms().iter();
    terms
        .flat_map(|&(atom, factor)| [Some(atom), atoms.extent(atom).filter(|_| factor > 0)])
        .flatten()
}

/// The sizes of two factors, without what they have in common, unless one is still too large.
fn multipliers(one: i128, other: i128) -> Option<(i128, i128)> {
    let (one, other) = (u64::try_from(one.abs()).ok()?, u64::try_from(other.abs()).ok()?);
    let (mut common, mut rest) = (one, other);
    while rest != 0 {
        (common, rest) = (rest, common % rest);
    }
    let (one, other) = (i128::from(one / common), i128::from(other / common));
    (one.max(other) <= MAX_FACTOR).then_some((one, other))
}

struct Search<'a> {
    facts: &'a Facts,
    atoms: &'a Atoms,
    /// Whether it goes beyond the assumptions.
    is_wide: bool,
    tries: usize,
}

impl Search<'_> {
    /// Takes multiples of facts away from the goal, each to be rid of one atom, until what is left is evident.
    fn finds(&mut self, goal: &Form, steps: usize) -> bool {
        if self.atoms.is_evident(goal) {
            return true;
        }
        let Facts { assumed, by_atom, facts, .. } = self.facts;
        for &(atom, factor) in goal.terms().iter().filter(|_| steps > 0) {
            let listed = by_atom.get(&atom).filter(|_| self.is_wide).map_or(&[][..], Vec::as_slice);
            let listed = listed.iter().rev().take(MAX_CANDIDATES).map(|&index| &facts[index]);
            for fact in assumed.iter().rev().chain(listed) {
                let stands_for = |&&(other, own): &&(Atom, i128)| {
                    (other == atom || own > 0 && self.atoms.extent(other) == Some(atom))
                        && own.signum() == factor.signum()
                };
                let Some(&(_, own)) = fact.terms().iter().find(stands_for) else { continue };
                let Some((own, factor)) = multipliers(own, factor) else { continue };
                let Some(tries) = self.tries.checked_sub(1) else { return false };
                self.tries = tries;
                if self.finds(&goal.combine(own, fact, -factor), steps - 1) {
                    return true;
                }
            }
        }
        false
    }
}
