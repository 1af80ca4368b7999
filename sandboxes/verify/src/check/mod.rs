//! Judges each duty, going down the dominator tree with what the branches on the way have shown.

mod accesses;
mod bounds;
mod calls;
mod counted;
mod pinned;
mod preemption;
mod stack;

use crate::algebra::{Algebra, Facts};
use crate::artifact::{Artifact, Class, Function, Instance, Region};
use crate::callees::{Callee, premise};
use crate::effort::Effort;
use crate::flow::Flow;
use crate::graph::{Bytes, Duty, Graph, Id, Op, low};
use crate::hashed::Map;
use crate::rejection::{Breach, Fault, Rule};
use crate::values::{Kind, Values};

/// A function, and all that is known of it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub artifact: &'a Artifact<'a>,
    pub function: &'a Function<'a>,
    pub flow: &'a Flow,
    pub graph: &'a Graph,
    pub values: &'a Values,
}

impl<'a> Subject<'a> {
    pub fn instance(self) -> &'a Instance {
        &self.artifact.instances[self.function.module]
    }

    fn is_start_up(self) -> bool {
        self.function.index.is_none()
    }

    /// The least and the most that a region holds in an era.
    pub fn lengths(self, region: Region, era: Id) -> (u64, u64) {
        let (least, most) = self.instance().lengths(region).unwrap_or_default();
        match region {
            Region::Code => (self.function.code.len() as u64, self.function.code.len() as u64),
            // Nothing has run that could have dropped it.
            Region::Elements(_) if self.is_start_up() && era == Id::FIRST_ERA => (most, most),
            _ => (least, most),
        }
    }
}

/// What holds from the end of a block on, in all that it dominates.
#[derive(Clone, Copy, Default)]
struct Standing {
    premises: usize,
    /// Control never gets there.
    is_dead: bool,
    /// The stack down to here is above its limit.
    floor: Option<i64>,
}

type Verdict = Result<(), Breach>;

struct Checker<'a> {
    subject: Subject<'a>,
    callees: &'a [Option<Callee<'a>>],
    effort: &'a Effort,
    algebra: Algebra<'a>,
    facts: Facts,
    standing: Standing,
    block: usize,
    at: u32,
    /// The places in the area for results that this block has filled.
    filled: Vec<i32>,
    /// For each function's record, the blocks that have shown that it is not null.
    not_null: Map<Id, Vec<usize>>,
    faults: Vec<Fault>,
}

/// The first fault under each rule.
pub(crate) fn check<'a>(
    subject: Subject<'a>,
    callees: &'a [Option<Callee<'a>>],
    effort: &'a Effort,
) -> Result<Vec<Fault>, Fault> {
    let Subject { flow, graph, .. } = subject;
    let mut checker = Checker {
        subject,
        callees,
        effort,
        algebra: Algebra::new(subject),
        facts: Facts::default(),
        standing: Standing::default(),
        block: 0,
        at: 0,
        not_null: Map::default(),
        filled: Vec::new(),
        faults: Vec::new(),
    };
    let mut standings = vec![Standing::default(); flow.blocks.len()];
    let mut is_counted = vec![false; flow.blocks.len()];
    for &block in &flow.dominators.preorder {
        checker.standing = standings[flow.dominators.parent(block)];
        checker.facts.truncate(checker.standing.premises, &checker.algebra.atoms);
        checker.block = block;
        checker.filled.clear();
        if let Some((condition, truth)) = premise(flow, graph, block) {
            checker.facts.push_branch(condition, truth);
            checker.lower_floor(condition, truth);
        }
        is_counted[block] = flow.is_loop_head(block) && checker.count_turns(block);
        for &(at, duty) in &graph.duties[graph.blocks[block].duties.clone()] {
            if !checker.standing.is_dead {
                checker.at = at;
                let verdict = checker.judge(duty);
                checker.note(verdict);
                effort.spend(0)?;
            }
        }
        standings[block] = Standing { premises: checker.facts.len(), ..checker.standing };
        effort.spend(0)?;
    }
    let is_dead: Vec<_> = standings.iter().map(|standing| standing.is_dead).collect();
    checker.faults.extend(preemption::check(subject, &is_dead, &is_counted).err());
    Ok(checker.faults)
}

impl Checker<'_> {
    fn judge(&mut self, duty: Duty) -> Verdict {
        let graph = self.subject.graph;
        match duty {
            Duty::Broken(breach) => Err(breach),
            Duty::Initialised(value, bytes) => self.initialised(graph.first(value), bytes),
            Duty::Is(value, heirloom, breach) => {
                require(graph.op(graph.first(value)) == Op::Inherited(heirloom), breach)
            }
            Duty::Access(access) => self.access(access),
            Duty::Descend(depth) => self.descend(depth),
            Duty::Below(index, entries) => {
                let reason = "the index may be past the end of the jump table";
                require(self.is_below(graph.first(index), entries), (Rule::ControlFlow, reason))
            }
            Duty::Call(index) => self.call(&graph.calls[index], self.callees[index]),
            Duty::Result(value, class) => self.conforms(graph.first(value), class),
            Duty::Return => self.results_are_stored(),
        }
    }

    /// The compiler leaves code in that no input can reach, and it need obey no rule.
    fn note(&mut self, verdict: Verdict) {
        let Err(breach) = verdict else { return };
        if self.standing.is_dead || self.faults.iter().any(|fault| fault.rule == breach.0) {
            return;
        }
        if self.is_unreachable() {
            self.standing.is_dead = true;
        } else {
            self.faults.push(Fault::new(self.at, breach));
        }
    }

    fn kind(&self, value: Id) -> Kind {
        self.subject.values.kind(value)
    }

    fn initialised(&self, value: Id, bytes: Bytes) -> Verdict {
        let reason = "a register or stack slot is used before it is given a value";
        require(
            self.subject.values.initialised(value) & bytes == bytes,
            (Rule::Initialised, reason),
        )
    }

    /// Whether a value may leave the function as one of this class.
    fn conforms(&self, value: Id, class: Class) -> Verdict {
        self.initialised(value, low(class.bytes()))?;
        let reason = "what is passed on as a reference to a function may not be one";
        let is_forged = class == Class::Reference && !self.kind(value).implies(Kind::Reference);
        require(!is_forged, (Rule::TypedCall, reason))
    }
}

fn require(holds: bool, breach: Breach) -> Verdict {
    if holds { Ok(()) } else { Err(breach) }
}
