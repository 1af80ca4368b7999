//! Reads and writes an instruction's operands.

use iced_x86::{ConditionCode, Instruction, OpKind, Register};

use super::{Lifted, Lifter, UNKNOWN};
use crate::graph::{Access, Arithmetic, Bytes, Duty, Id, Op, Test, Variable, ZERO, low, ones};
use crate::rejection::Rule;

enum Address {
    Stack(i32),
    /// An offset in the function.
    Code(u64),
    Other {
        base: Id,
        offset: i32,
    },
}

/// The size of an operand that is a register or in memory.
pub(super) fn width(instruction: &Instruction, operand: u32) -> u8 {
    let bytes = match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).size(),
        _ => instruction.memory_size().size(),
    };
    u8::try_from(bytes).unwrap_or(u8::MAX)
}

fn variable(register: Register) -> Lifted<Variable> {
    let number = |register: Register| u32::try_from(register.number()).map_err(|_| UNKNOWN);
    if register.is_gpr() && !(Register::AH..=Register::BH).contains(&register) {
        number(register.full_register()).map(Variable)
    } else if (Register::XMM0..=Register::XMM15).contains(&register) {
        number(register).map(|number| Variable(Variable::XMM0.0 + number))
    } else {
        Err((Rule::Instruction, "the instruction uses a register that is not allowed"))
    }
}

impl Lifter<'_> {
    /// All of the register, whatever part of it is named.
    pub(super) fn read_register(&mut self, register: Register) -> Lifted<Id> {
        let variable = variable(register)?;
        Ok(match (register.full_register(), self.frame.base) {
            (Register::RSP, _) => self.graph.push(Op::Stack(self.frame.stack)),
            (Register::RBP, Some(base)) => self.graph.push(Op::Stack(base)),
            _ => self.read(variable),
        })
    }

    pub(super) fn write_register(&mut self, register: Register, value: Id) -> Lifted {
        let variable = variable(register)?;
        let value = match register.size() {
            1 | 2 => {
                let (bytes, old) = (if register.size() == 1 { 1 } else { 2 }, self.read(variable));
                self.graph.push(Op::Splice { bytes, new: value, old })
            }
            4 => self.truncate(4, value),
            _ => value,
        };
        let address =
            if let Op::Stack(offset) = self.graph.op(value) { Some(offset) } else { None };
        match register.full_register() {
            Register::RSP => {
                let lost = (Rule::Frame, "the stack pointer gets a value that is not known");
                return self.move_stack(address.ok_or(lost)?);
            }
            Register::RBP => (self.frame.base, self.is_traceable) = (address, false),
            _ => {}
        }
        self.write(variable, value);
        Ok(())
    }

    /// What is above a memory operand is zero. What is above a register operand is still there.
    pub(super) fn read_operand(&mut self, instruction: &Instruction, operand: u32) -> Lifted<Id> {
        match instruction.op_kind(operand) {
            OpKind::Register => self.read_register(instruction.op_register(operand)),
            OpKind::Memory => {
                let (address, bytes) = self.address(instruction, operand)?;
                Ok(self.load(address, bytes))
            }
            _ => {
                let constant = instruction.try_immediate(operand).map_err(|_| UNKNOWN)?;
                Ok(self.constant(constant))
            }
        }
    }

    pub(super) fn write_operand(&mut self, instruction: &Instruction, value: Id) -> Lifted {
        if instruction.op0_kind() == OpKind::Register {
            return self.write_register(instruction.op0_register(), value);
        }
        match self.address(instruction, 0)? {
            (Address::Stack(offset), bytes) => self.store_stack(offset, bytes, value),
            (Address::Code(_), _) => {
                self.require(Duty::Broken((Rule::Memory, "the store is to code")));
            }
            (Address::Other { base, offset }, bytes) => {
                self.access(base, offset, bytes, Some(value));
            }
        }
        Ok(())
    }

    fn load(&mut self, address: Address, bytes: u8) -> Id {
        match address {
            Address::Stack(offset) => self.load_stack(offset, bytes),
            Address::Code(offset) => {
                let rest = usize::try_from(offset).ok().and_then(|at| self.function.code.get(at..));
                let data = rest.and_then(|rest| rest.get(..bytes.into()));
                if data.is_none() {
                    let reason = "the constant is outside the function";
                    self.require(Duty::Broken((Rule::Memory, reason)));
                }
                let join = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
                match data.filter(|data| data.len() <= 8) {
                    Some(data) => self.constant(data.iter().rev().fold(0, join)),
                    None => self.opaque(&[]),
                }
            }
            Address::Other { base, offset } => {
                let era = self.access(base, offset, bytes, None);
                self.graph.push(Op::Load { bytes, base, offset, era })
            }
        }
    }

    /// Gives the era.
    fn access(&mut self, base: Id, offset: i32, bytes: u8, stored: Option<Id>) -> Id {
        self.require_traceable();
        let era = self.read(Variable::ERA);
        self.require(Duty::Access(Access { base, offset, bytes, era, stored }));
        era
    }

    fn address(&mut self, instruction: &Instruction, operand: u32) -> Lifted<(Address, u8)> {
        let bytes = width(instruction, operand);
        if instruction.op_kind(operand) != OpKind::Memory || ![1, 2, 4, 8, 16].contains(&bytes) {
            return Err(UNKNOWN);
        }
        if instruction.memory_base() == Register::RIP {
            return Ok((Address::Code(instruction.ip_rel_memory_address()), bytes));
        }
        let offset = instruction.memory_displacement64().cast_signed();
        let offset = i32::try_from(offset).map_err(|_| UNKNOWN)?;
        let known = match (instruction.memory_base(), instruction.memory_index()) {
            (Register::RSP, Register::None) => Some(self.frame.stack),
            (Register::RBP, Register::None) => self.frame.base,
            _ => None,
        };
        if let Some(start) = known {
            return Ok((Address::Stack(start.saturating_add(offset)), bytes));
        }
        let base = self.registers_of_address(instruction)?;
        Ok(match self.graph.op(base) {
            Op::Stack(start) => (Address::Stack(start.saturating_add(offset)), bytes),
            _ => (Address::Other { base, offset }, bytes),
        })
    }

    /// The address without its displacement.
    pub(super) fn registers_of_address(&mut self, instruction: &Instruction) -> Lifted<Id> {
        let mut part = |register: Register| match register {
            Register::None => Ok(None),
            _ if register.is_gpr64() => self.read_register(register).map(Some),
            _ => Err(UNKNOWN),
        };
        let (base, index) = (part(instruction.memory_base())?, part(instruction.memory_index())?);
        let index = index.map(|index| match instruction.memory_index_scale() {
            1 => index,
            scale => {
                let scale = self.constant(scale.into());
                self.binary(Arithmetic::Multiply, 8, index, scale)
            }
        });
        match (base, index) {
            (Some(base), Some(index)) => Ok(self.binary(Arithmetic::Add, 8, base, index)),
            // With no register, nothing shows that the address has all its 64 bits.
            _ => base.or(index).ok_or(UNKNOWN),
        }
    }

    pub(super) fn constant(&mut self, constant: u64) -> Id {
        if constant == 0 { Id::ZERO } else { self.graph.push(Op::Constant(constant)) }
    }

    pub(super) fn truncate(&mut self, width: u8, value: Id) -> Id {
        match self.graph.op(value) {
            Op::Constant(constant) if constant <= ones(width) => value,
            Op::Constant(constant) => self.constant(constant & ones(width)),
            op if op.width() <= width => value,
            _ => self.graph.push(Op::Low(width, value)),
        }
    }

    pub(super) fn binary(&mut self, how: Arithmetic, width: u8, left: Id, right: Id) -> Id {
        let moved = || {
            let (Op::Stack(start), 8) = (self.graph.op(left), width) else { return None };
            let distance = i32::try_from(self.graph.constant(right)?.cast_signed()).ok()?;
            match how {
                Arithmetic::Add => start.checked_add(distance),
                Arithmetic::Subtract => start.checked_sub(distance),
                _ => None,
            }
        };
        self.graph.push(moved().map_or(Op::Binary(how, width, left, right), Op::Stack))
    }

    /// A value of which nothing is known, except that it depends on these bytes of these values alone.
    pub(super) fn opaque(&mut self, inputs: &[(Id, Bytes)]) -> Id {
        let op = self.opaque_op(inputs, Bytes::MAX);
        self.graph.push(op)
    }

    pub(super) fn opaque_op(&mut self, inputs: &[(Id, Bytes)], gives: Bytes) -> Op {
        let nothing = (Id::ZERO, 0);
        let (one, other) = match *inputs {
            [] => (nothing, nothing),
            [one] => (one, nothing),
            [one, other] => (one, other),
            [one, ref rest @ ..] => (one, (self.opaque(rest), low(16))),
        };
        Op::Opaque { inputs: [one.0, other.0], needs: [one.1, other.1], gives }
    }

    /// Some bytes of a value, moved down to its start.
    pub(super) fn extract(&mut self, value: Id, start: u8, bytes: u8) -> Id {
        self.gather([value; 2], |byte| if byte < bytes { start + byte } else { ZERO })
    }

    /// `old` with the first bytes of `new` put in at `start`.
    pub(super) fn insert(&mut self, old: Id, start: u8, bytes: u8, new: Id) -> Id {
        let is_new = |byte| (start..start + bytes).contains(&byte);
        self.gather([old, new], |byte| if is_new(byte) { 16 + byte - start } else { byte })
    }

    pub(super) fn test(&mut self, test: Test) -> Id {
        self.settle_flags();
        let flags = self.read(Variable::FLAGS);
        self.graph.push(Op::Condition(test, flags))
    }

    /// The condition that the instruction looks at, and the truth on which it acts.
    pub(super) fn condition(&mut self, instruction: &Instruction) -> Lifted<(Id, bool)> {
        use ConditionCode as Code;
        let code = instruction.condition_code();
        let (test, positive) = match code {
            Code::o | Code::no => (Test::Overflow, Code::o),
            Code::b | Code::ae => (Test::Below, Code::b),
            Code::e | Code::ne => (Test::Equal, Code::e),
            Code::be | Code::a => (Test::BelowOrEqual, Code::be),
            Code::s | Code::ns => (Test::Sign, Code::s),
            Code::p | Code::np => (Test::Parity, Code::p),
            Code::l | Code::ge => (Test::Less, Code::l),
            Code::le | Code::g => (Test::LessOrEqual, Code::le),
            Code::None => return Err(UNKNOWN),
        };
        Ok((self.test(test), code == positive))
    }
}
