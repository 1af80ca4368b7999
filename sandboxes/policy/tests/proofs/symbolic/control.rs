//! Follows every branch of a function at once, and merges states where they meet.
//!
//! States wait in order of the backward jumps that they have made, then of their place in the code.
//! Every step moves a state later in that order, so all that can meet have met before any goes on.

use std::collections::BTreeMap;

use wasmparser::{BlockType, MemArg, Operator, ValType};

use super::Unsupported;
use super::arithmetic::{apply, resize};
use super::formula::{Formula, Term};
use super::memory::Memory;
use super::module::{Function, Module};
use crate::signature::PATH_BYTES;

/// Enough for one jump back for each byte of a path. The solver must show that no run needs more.
const MAX_TURNS: u32 = PATH_BYTES;
const MAX_CALL_DEPTH: u32 = 8;

#[derive(Clone, Copy)]
struct Label {
    target: usize,
    height: usize,
    carries: usize,
}

#[derive(Clone)]
struct State {
    /// True of just the inputs that lead here. No input leads to two waiting states.
    reached: Term,
    turns: u32,
    place: usize,
    stack_pointer: Term,
    locals: Vec<Term>,
    stack: Vec<Term>,
    labels: Vec<Label>,
}

pub struct Machine<'a> {
    module: &'a Module<'a>,
    memory: Memory,
    depth: u32,
    pub formula: Formula,
    pub traps: Term,
    pub unfinished: Term,
}

impl State {
    fn pop(&mut self) -> Term {
        self.stack.pop().unwrap()
    }

    /// The state that has branched to the label `depth` out, for the inputs of which `when` is true.
    fn branch(&self, depth: u32, when: Term) -> Self {
        let mut state = Self { reached: when, ..self.clone() };
        state.labels.truncate(self.labels.len() - depth as usize);
        let Label { target, height, carries } = state.labels.pop().unwrap();
        state.stack.drain(height..self.stack.len() - carries);
        state.turns += u32::from(target < self.place);
        Self { place: target, ..state }
    }

    fn merge(mut self, other: Option<Self>, formula: &mut Formula) -> Self {
        let Some(other) = other else { return self };
        let ours = self.locals.iter_mut().chain(&mut self.stack).chain([&mut self.stack_pointer]);
        let theirs = other.locals.iter().chain(&other.stack).chain([&other.stack_pointer]);
        for (ours, theirs) in ours.zip(theirs) {
            *ours = formula.choose(other.reached, *theirs, *ours);
        }
        Self { reached: formula.either(self.reached, other.reached), ..self }
    }
}

impl<'a> Machine<'a> {
    pub fn new(module: &'a Module<'a>, formula: Formula, memory: Memory) -> Self {
        let never = Term::Truth(false);
        Self { module, memory, depth: 0, formula, traps: never, unfinished: never }
    }

    /// What the entry returns, on the inputs for which it neither traps nor is unfinished.
    pub fn run(&mut self, arguments: Vec<Term>) -> Result<Term, Unsupported> {
        let caller = State {
            reached: Term::Truth(true),
            turns: 0,
            place: 0,
            stack_pointer: Term::Constant(self.module.stack_top.into(), 32),
            locals: Vec::new(),
            stack: arguments,
            labels: Vec::new(),
        };
        let returned = self.call(self.module.entry, caller)?;
        Ok(returned.map_or(Term::Constant(0, 32), |mut state| state.pop()))
    }

    /// The caller's state afterwards, unless the function cannot return.
    fn call(&mut self, index: u32, mut caller: State) -> Result<Option<State>, Unsupported> {
        if self.depth == MAX_CALL_DEPTH {
            return Err(Unsupported("calls nested too deeply".into()));
        }
        let function = &self.module.functions[index as usize];
        let mut locals = caller.stack.split_off(caller.stack.len() - function.parameters);
        for kind in &function.locals {
            locals.push(match kind {
                ValType::I32 => Term::Constant(0, 32),
                ValType::I64 => Term::Constant(0, 64),
                other => return Err(Unsupported(format!("a local of type {other}"))),
            });
        }
        let labels =
            vec![Label { target: function.code.len(), height: 0, carries: function.results }];
        let start = State { turns: 0, place: 0, locals, stack: Vec::new(), labels, ..caller };
        self.depth += 1;
        let returned = self.explore(function, start)?;
        self.depth -= 1;
        Ok(returned.map(|State { reached, stack_pointer, stack, .. }| {
            caller.stack.extend(stack);
            State { reached, stack_pointer, ..caller }
        }))
    }

    fn explore(&mut self, function: &Function, start: State) -> Result<Option<State>, Unsupported> {
        let (mut waiting, mut returned) = (BTreeMap::from([((0, 0), start)]), None);
        while let Some((_, state)) = waiting.pop_first() {
            for next in self.step(function, state)? {
                let order = (next.turns, next.place);
                if next.place == function.code.len() {
                    returned = Some(next.merge(returned, &mut self.formula));
                } else if next.turns > MAX_TURNS {
                    self.unfinished = self.formula.either(self.unfinished, next.reached);
                } else {
                    let merged = next.merge(waiting.remove(&order), &mut self.formula);
                    waiting.insert(order, merged);
                }
            }
        }
        Ok(returned)
    }

    /// The states that one instruction leads to.
    fn step(&mut self, function: &Function, mut state: State) -> Result<Vec<State>, Unsupported> {
        let (here, height) = (state.place, state.stack.len());
        state.place += 1;
        match &function.code[here] {
            Operator::Block { blockty: kind @ (BlockType::Empty | BlockType::Type(_)) } => {
                let carries = usize::from(*kind != BlockType::Empty);
                state.labels.push(Label { target: function.end_of(here) + 1, height, carries });
            }
            Operator::Loop { blockty: BlockType::Empty | BlockType::Type(_) } => {
                state.labels.push(Label { target: here, height, carries: 0 });
            }
            Operator::End => state.labels.truncate(state.labels.len() - 1),
            Operator::Br { relative_depth } => state = state.branch(*relative_depth, state.reached),
            Operator::Return => {
                state = state.branch(u32::try_from(state.labels.len() - 1).unwrap(), state.reached);
            }
            Operator::BrIf { relative_depth } => {
                let is_zero = self.formula.is_zero(state.pop());
                let (stays, jumps) = self.formula.split(state.reached, is_zero);
                let jumped = state.branch(*relative_depth, jumps);
                return Ok(vec![jumped, State { reached: stays, ..state }]);
            }
            Operator::BrTable { targets } => {
                let (index, mut rest, mut next) = (state.pop(), state.reached, Vec::new());
                for (case, depth) in targets.targets().enumerate() {
                    let matches = self.formula.condition(format!("(= {index} (_ bv{case} 32))"));
                    let jumps;
                    (jumps, rest) = self.formula.split(rest, matches);
                    next.push(state.branch(depth?, jumps));
                }
                next.push(state.branch(targets.default(), rest));
                return Ok(next);
            }
            // A panic. Whatever the callee does, this run cannot end well, so it need not be followed.
            Operator::Call { .. } if function.code[here + 1] == Operator::Unreachable => {}
            Operator::Call { function_index } => {
                return Ok(Vec::from_iter(self.call(*function_index, state)?));
            }
            Operator::Unreachable => {
                self.trap(&state, Term::Truth(true));
                return Ok(Vec::new());
            }
            other => self.access(other, &mut state)?,
        }
        Ok(vec![state])
    }

    /// The instructions that go on to the next.
    fn access(&mut self, operator: &Operator, state: &mut State) -> Result<(), Unsupported> {
        match *operator {
            Operator::Drop => _ = state.pop(),
            Operator::LocalGet { local_index: at } => state.stack.push(state.locals[at as usize]),
            Operator::LocalSet { local_index: at } => state.locals[at as usize] = state.pop(),
            Operator::LocalTee { local_index: at } => {
                state.locals[at as usize] = *state.stack.last().unwrap();
            }
            Operator::GlobalGet { global_index: 0 } => state.stack.push(state.stack_pointer),
            Operator::GlobalSet { global_index: 0 } => state.stack_pointer = state.pop(),
            Operator::I32Load8U { memarg } => self.load(state, memarg, 1, 32),
            Operator::I32Load { memarg } => self.load(state, memarg, 4, 32),
            Operator::I64Load { memarg } => self.load(state, memarg, 8, 64),
            Operator::I32Store8 { memarg } => self.store(state, memarg, 8),
            Operator::I32Store16 { memarg } => self.store(state, memarg, 16),
            Operator::I32Store { memarg } => self.store(state, memarg, 32),
            Operator::I64Store { memarg } => self.store(state, memarg, 64),
            _ => apply(operator, &mut state.stack, &mut self.formula)?,
        }
        Ok(())
    }

    fn load(&mut self, state: &mut State, at: MemArg, bytes: u32, bits: u32) {
        let (value, traps) = self.memory.load(&mut self.formula, state.pop(), at.offset, bytes);
        state.stack.push(resize(&mut self.formula, value, 8 * bytes, "zero_extend", bits));
        self.trap(state, traps);
    }

    fn store(&mut self, state: &mut State, at: MemArg, bits: u32) {
        let value = resize(&mut self.formula, state.pop(), bits, "zero_extend", bits);
        let place = (state.pop(), at.offset);
        let traps = self.memory.store(&mut self.formula, state.reached, place, value);
        self.trap(state, traps);
    }

    fn trap(&mut self, State { reached, .. }: &State, when: Term) {
        self.traps = self.formula.condition(format!("(or {} (and {reached} {when}))", self.traps));
    }
}
