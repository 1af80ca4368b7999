//! Jumps, calls and returns.

use iced_x86::{Code, Instruction, Mnemonic, Register};

use super::{Lifted, Lifter, UNKNOWN};
use crate::artifact::{Builtin, Entry, Signature, Spot};
use crate::graph::{Call, Duty, Heirloom, Id, Op, Target, Variable, low};
use crate::rejection::{Breach, Rule};

/// The general and vector registers are the variables below this.
const REGISTERS: u32 = Variable::FLAGS.0;
const RSP: Variable = Variable(4);

const NO_FUNCTION: Breach = (Rule::TypedCall, "the target is not the start of a known function");

impl<'a> Lifter<'a> {
    pub(super) fn branch(&mut self, instruction: &Instruction) -> Lifted<(Id, bool)> {
        let (condition, truth) = self.condition(instruction)?;
        self.require(Duty::Initialised(condition, low(1)));
        Ok((condition, truth))
    }

    pub(super) fn switch(
        &mut self,
        table: Register,
        index: Register,
        scratch: Register,
        entries: u32,
    ) -> Lifted {
        let index = self.read_register(index)?;
        self.require(Duty::Initialised(index, low(8)));
        self.require(Duty::Below(index, entries));
        self.flags = Some(Op::Undefined);
        self.write_register(table, Id::UNDEFINED)?;
        self.write_register(scratch, Id::UNDEFINED)
    }

    /// The callee, and its type if the instruction alone shows that.
    fn target(&mut self, instruction: &Instruction) -> Lifted<(Target, Option<&'a Signature>)> {
        let entry = match instruction.code() {
            Code::Call_rm64 | Code::Jmp_rm64 => {
                return Ok((Target::Pointer(self.read_operand(instruction, 0)?), None));
            }
            Code::Call_rel32_64 | Code::Jmp_rel32_64 => {
                self.artifact.entry(self.function, instruction.near_branch_target())
            }
            _ => return Err(UNKNOWN),
        };
        let entry = entry.ok_or(NO_FUNCTION)?;
        let signature = match entry {
            Entry::Function { module, index } => self.artifact.signature(module, index),
            Entry::Builtin(builtin) => builtin.signature(),
            Entry::Intrinsic(_) => None,
        };
        Ok((Target::Entry(entry), signature))
    }

    /// Those on the stack start at `start`.
    fn arguments(&mut self, known: Option<&Signature>, start: i32, bytes: i32) -> Vec<(Spot, Id)> {
        let mut spots: Vec<_> = match known {
            Some(signature) => signature.params.iter().map(|slot| slot.spot).collect(),
            None => (Variable::ARGUMENTS.into_iter().chain(Variable::vector_arguments()))
                .map(Spot::Register)
                .chain((0..bytes).step_by(8).map(Spot::Stack))
                .collect(),
        };
        spots.sort_unstable();
        self.work += spots.len();
        let mut read = |spot| match spot {
            Spot::Register(register) => self.read(register),
            Spot::Stack(offset) if offset < bytes => self.read(self.cell(start + offset)),
            Spot::Stack(_) => Id::UNDEFINED,
        };
        spots.into_iter().map(|spot| (spot, read(spot))).collect()
    }

    fn record(&mut self, call: Call) {
        self.require(Duty::Call(self.graph.calls.len()));
        self.graph.calls.push(call);
    }

    pub(super) fn call(&mut self, instruction: &Instruction, next: Option<&Instruction>) -> Lifted {
        let (target, known) = self.target(instruction)?;
        let (stack_bytes, area_bytes) = match known {
            Some(signature) => (signature.stack_bytes, signature.area_bytes),
            None => (next.and_then(lowering).unwrap_or(0), self.expected.area_bytes(self.at)),
        };
        let depth = self.frame.stack;
        let area = depth + stack_bytes;
        self.require_traceable();
        if Some(area + area_bytes) > self.frame.base || area + area_bytes >= self.top() {
            return Err((Rule::Frame, "the call's arguments or results overlap the frame pointer"));
        }
        if (depth + 8) % 16 != 0 {
            self.require(Duty::Broken((Rule::Frame, "the stack is not aligned for a call")));
        }
        let call = u32::try_from(self.graph.calls.len()).map_err(|_| UNKNOWN)?;
        let (arguments, era) =
            (self.arguments(known, depth, stack_bytes), self.read(Variable::ERA));
        let (at, block, is_tail) = (self.at, self.block, false);
        self.record(Call {
            at,
            block,
            target,
            is_tail,
            arguments,
            depth,
            stack_bytes,
            area_bytes,
            era,
        });

        self.flags = Some(Op::Undefined);
        for register in (0..REGISTERS).map(Variable) {
            if register != RSP && !Variable::CALLEE_SAVED.contains(&register) {
                self.write(register, Id::UNDEFINED);
            }
        }
        for register in Variable::RESULTS.into_iter().chain(Variable::vector_arguments()) {
            let spot = Spot::Register(register);
            if known.is_none_or(|signature| signature.result(spot).is_some()) {
                self.set(register, Op::Result { call, spot });
            }
        }
        for offset in (0..area_bytes).step_by(8) {
            self.set(self.cell(area + offset), Op::Result { call, spot: Spot::Stack(offset) });
        }
        let moves_nothing = match target {
            // Nothing else runs in a store while an instance is being made in it.
            Target::Entry(Entry::Builtin(Builtin::NewEpoch)) => self.function.index.is_none(),
            Target::Entry(Entry::Builtin(builtin)) => builtin.moves_nothing(),
            _ => false,
        };
        if !moves_nothing {
            self.set(Variable::ERA, Op::Era);
        }
        self.move_stack(area)
    }

    pub(super) fn tail_call(&mut self, instruction: &Instruction) -> Lifted {
        let (target, known) = self.target(instruction)?;
        let depth = self.frame.stack;
        let stack_bytes = self.top() - 8 - depth;
        let arguments = self.arguments(known, depth + 8, stack_bytes);
        let (at, block, is_tail, era) = (self.at, self.block, true, self.read(Variable::ERA));
        self.leave();
        self.record(Call {
            at,
            block,
            target,
            is_tail,
            arguments,
            depth,
            stack_bytes,
            area_bytes: 0,
            era,
        });
        Ok(())
    }

    pub(super) fn ret(&mut self, instruction: &Instruction) -> Lifted {
        let popped = instruction.try_immediate(0).map_or(0, |_| instruction.immediate16());
        if self.frame.stack + 8 + i32::from(popped) != self.top() {
            let reason = "the return does not leave the stack pointer where the caller expects it";
            self.require(Duty::Broken((Rule::ControlFlow, reason)));
        }
        self.leave();
        for slot in &self.signature.results {
            if let Spot::Register(register) = slot.spot {
                let value = self.read(register);
                self.require(Duty::Result(value, slot.class));
            }
        }
        self.require(Duty::Return);
        Ok(())
    }

    fn leave(&mut self) {
        let address = self.read(self.cell(self.frame.stack));
        let astray = (Rule::ControlFlow, "the address to return to is not the caller's");
        self.require(Duty::Is(address, Heirloom::ReturnAddress, astray));
        for register in Variable::CALLEE_SAVED {
            let value = self.read(register);
            let lost = (Rule::CalleeSaved, "a register of the caller's is not restored");
            self.require(Duty::Is(value, Heirloom::Register(register), lost));
        }
    }
}

/// A caller takes back the room for arguments straight after the callee has popped them.
fn lowering(instruction: &Instruction) -> Option<i32> {
    let lowers =
        instruction.mnemonic() == Mnemonic::Sub && instruction.op0_register() == Register::RSP;
    let bytes = u16::try_from(instruction.try_immediate(1).ok().filter(|_| lowers)?).ok()?;
    (bytes % 16 == 0).then_some(bytes.into())
}
