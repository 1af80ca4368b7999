//! Turns each block's instructions into values and duties. An instruction that is not described here
//! is rejected.

mod frame;
mod integer;
mod operands;
mod shapes;
mod transfer;
mod vector;

use iced_x86::{Instruction, Mnemonic};

use self::frame::Frame;
use crate::artifact::{Artifact, Function, Signature, Spot};
use crate::callees::Expected;
use crate::effort::Effort;
use crate::flow::{self, Flow, Next, Role, Step};
use crate::graph::{Block, Duty, Graph, Heirloom, Id, Op, Pattern, Variable};
use crate::hashed::Map;
use crate::rejection::{Breach, Fault, Rule};

const UNKNOWN: Breach = (Rule::Instruction, "the instruction is not on the allowlist");

type Lifted<T = ()> = Result<T, Breach>;

/// What the current block knows of a variable.
#[derive(Clone, Copy)]
struct Local {
    /// The block for which the rest holds.
    block: usize,
    value: Id,
    is_written: bool,
}

struct Lifter<'a> {
    artifact: &'a Artifact<'a>,
    function: &'a Function<'a>,
    signature: &'a Signature,
    expected: &'a Expected,
    graph: Graph,
    block: usize,
    at: u32,
    frame: Frame,
    /// Whether this block has shown that a backtrace could pass the frame as it is now.
    is_traceable: bool,
    /// The place of each in the graph's list.
    patterns: Map<Pattern, u32>,
    locals: Vec<Local>,
    written: Vec<Variable>,
    /// The flags, if they are not a value yet. Most are never read.
    flags: Option<Op>,
    /// Variables read and written since the effort was last paid.
    work: usize,
}

pub(crate) fn lift(
    artifact: &Artifact<'_>,
    function: &Function<'_>,
    flow: &Flow,
    expected: &Expected,
    effort: &Effort,
) -> Result<Graph, Fault> {
    let mut graph = Graph::default();
    graph.ops.reserve(2 * flow.steps.len());
    graph.ops.extend([Op::Undefined, Op::Era, Op::Constant(0)]);
    let mut lifter = Lifter {
        artifact,
        function,
        signature: &artifact.signatures[function.signature],
        expected,
        graph,
        block: 0,
        at: 0,
        frame: Frame::ENTRY,
        is_traceable: false,
        patterns: Map::default(),
        locals: Vec::new(),
        written: Vec::new(),
        flags: None,
        work: 0,
    };
    lifter.enter();
    let mut frames = vec![None; flow.blocks.len()];
    for (index, block) in flow.blocks.iter().enumerate() {
        (lifter.block, lifter.is_traceable) = (index, false);
        lifter.frame = frames[index].unwrap_or(Frame::ENTRY);
        lifter.lift_block(&flow.steps[block.steps.clone()], effort)?;
        for &next in &block.successors {
            if *frames[next].get_or_insert(lifter.frame) != lifter.frame {
                let reason = "paths meet with different stack or frame pointers";
                return Err(Fault::new(lifter.at, (Rule::ControlFlow, reason)));
            }
        }
    }
    lifter.graph.variables = lifter.locals.len();
    Ok(lifter.graph)
}

impl Lifter<'_> {
    fn enter(&mut self) {
        self.write(Variable::ERA, Id::FIRST_ERA);
        for register in Variable::CALLEE_SAVED {
            self.set(register, Op::Inherited(Heirloom::Register(register)));
        }
        self.set(self.cell(0), Op::Inherited(Heirloom::ReturnAddress));
        for slot in &self.signature.params {
            let variable = match slot.spot {
                Spot::Register(register) => register,
                Spot::Stack(offset) => self.cell(8 + offset),
            };
            self.set(variable, Op::Parameter(slot.class));
        }
    }

    fn lift_block(&mut self, steps: &[Step], effort: &Effort) -> Result<(), Fault> {
        let mut branch = None;
        for (index, step) in steps.iter().enumerate() {
            self.at = flow::offset(&step.instruction);
            let next = steps.get(index + 1).map(|next| &next.instruction);
            let lifted = match step.role {
                Role::Single(Next::Branch) => {
                    self.branch(&step.instruction).map(|condition| branch = Some(condition))
                }
                _ => self.step(step, next),
            };
            lifted.map_err(|breach| Fault::new(self.at, breach))?;
            effort.hold(std::mem::take(&mut self.work) * size_of::<Local>())?;
        }
        self.settle_flags();
        let graph = &mut self.graph;
        let writes = self.written.drain(..);
        graph.writes.extend(writes.map(|variable| (variable, self.locals[variable.index()].value)));
        let (values, writes, duties) = graph
            .blocks
            .last()
            .map_or((0, 0, 0), |last| (last.values.end, last.writes.end, last.duties.end));
        let block = Block {
            merges: 0..0,
            values: values..graph.len(),
            writes: writes..graph.writes.len(),
            duties: duties..graph.duties.len(),
            branch,
        };
        graph.blocks.push(block);
        Ok(())
    }

    fn step(&mut self, step: &Step, next: Option<&Instruction>) -> Lifted {
        let instruction = &step.instruction;
        if !self.artifact.extensions.cover(instruction) {
            return Err((
                Rule::Instruction,
                "the instruction needs an extension that the file does not ask for",
            ));
        }
        match step.role {
            Role::Switch { index, scratch, entries } => {
                self.switch(instruction.op0_register(), index, scratch, entries)
            }
            Role::Probe { bytes } => self.probe(instruction.op0_register(), bytes),
            Role::Single(Next::Jump | Next::Branch) => Ok(()),
            Role::Single(Next::TailCall) => self.tail_call(instruction),
            Role::Single(Next::Return) => self.ret(instruction),
            Role::Single(Next::Trap) => {
                self.may_trap();
                Ok(())
            }
            Role::Single(Next::Onward) if instruction.mnemonic() == Mnemonic::Call => {
                self.call(instruction, next)
            }
            Role::Single(Next::Onward) => match shapes::of(instruction.mnemonic()) {
                Some(shape) => self.vector(instruction, shape),
                None => self.integer(instruction),
            },
        }
    }

    fn local(&mut self, variable: Variable) -> &mut Local {
        if variable.index() >= self.locals.len() {
            let unseen = Local { block: usize::MAX, value: Id::UNDEFINED, is_written: false };
            self.work += variable.index() - self.locals.len();
            self.locals.resize(variable.index() + 1, unseen);
        }
        self.work += 1;
        &mut self.locals[variable.index()]
    }

    fn read(&mut self, variable: Variable) -> Id {
        let block = self.block;
        if self.local(variable).block != block {
            let value = self.graph.push(Op::Read(variable));
            self.locals[variable.index()] = Local { block, value, is_written: false };
        }
        // Two reads give one value only if the bits are the same, which `xor` relies on.
        let local = &mut self.locals[variable.index()];
        if local.value == Id::UNDEFINED {
            local.value = self.graph.push(Op::Undefined);
        }
        local.value
    }

    fn write(&mut self, variable: Variable, value: Id) {
        let block = self.block;
        let old = std::mem::replace(self.local(variable), Local { block, value, is_written: true });
        if old.block != block || !old.is_written {
            self.written.push(variable);
        }
    }

    fn set(&mut self, variable: Variable, op: Op) {
        let value = self.graph.push(op);
        self.write(variable, value);
    }

    fn settle_flags(&mut self) {
        if let Some(op) = self.flags.take() {
            self.set(Variable::FLAGS, op);
        }
    }

    fn require(&mut self, duty: Duty) {
        self.graph.duties.push((self.at, duty));
    }

    /// For an instruction that is meant to fault at times.
    fn may_trap(&mut self) {
        self.require_traceable();
        if !self.artifact.expects_fault(self.function, self.at) {
            let reason = "the instruction can fault, and is not listed as a trap";
            self.require(Duty::Broken((Rule::Trap, reason)));
        }
    }
}
