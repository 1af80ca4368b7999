//! The instructions on general registers.

use iced_x86::{Code, Instruction, Mnemonic as M, OpKind, Register};

use super::operands::width;
use super::{Lifted, Lifter, UNKNOWN};
use crate::graph::{Arithmetic, Bytes, Duty, End, Id, Op, Test, low};

const MOVES_IF: [M; 16] = [
    M::Cmovo,
    M::Cmovno,
    M::Cmovb,
    M::Cmovae,
    M::Cmove,
    M::Cmovne,
    M::Cmovbe,
    M::Cmova,
    M::Cmovs,
    M::Cmovns,
    M::Cmovp,
    M::Cmovnp,
    M::Cmovl,
    M::Cmovge,
    M::Cmovle,
    M::Cmovg,
];
const SETS_IF: [M; 16] = [
    M::Seto,
    M::Setno,
    M::Setb,
    M::Setae,
    M::Sete,
    M::Setne,
    M::Setbe,
    M::Seta,
    M::Sets,
    M::Setns,
    M::Setp,
    M::Setnp,
    M::Setl,
    M::Setge,
    M::Setle,
    M::Setg,
];

impl Lifter<'_> {
    pub(super) fn integer(&mut self, instruction: &Instruction) -> Lifted {
        let bytes = width(instruction, 0);
        let value = match instruction.mnemonic() {
            M::Mov => self.read_operand(instruction, 1)?,
            M::Movzx => {
                let value = self.read_operand(instruction, 1)?;
                self.truncate(width(instruction, 1), value)
            }
            M::Movsx | M::Movsxd if width(instruction, 1) < bytes => {
                let value = self.read_operand(instruction, 1)?;
                self.graph.push(Op::Extend { from: width(instruction, 1), width: bytes, value })
            }
            M::Lea => self.lea(instruction, bytes)?,
            M::Add => self.arithmetic(instruction, Arithmetic::Add)?,
            M::Sub => self.arithmetic(instruction, Arithmetic::Subtract)?,
            M::And => self.arithmetic(instruction, Arithmetic::And)?,
            M::Or => self.arithmetic(instruction, Arithmetic::Or)?,
            M::Xor => self.arithmetic(instruction, Arithmetic::Xor)?,
            M::Imul if instruction.op_count() > 1 => {
                self.arithmetic(instruction, Arithmetic::Multiply)?
            }
            M::Cmp => return self.arithmetic(instruction, Arithmetic::Subtract).map(drop),
            M::Test => return self.arithmetic(instruction, Arithmetic::And).map(drop),
            M::Neg => {
                let value = self.read_operand(instruction, 0)?;
                self.flags = Some(Op::Compare(bytes, Id::ZERO, value));
                self.binary(Arithmetic::Subtract, bytes, Id::ZERO, value)
            }
            M::Not => {
                let value = self.read_operand(instruction, 0)?;
                self.not(bytes, value)
            }
            M::Andn => {
                let [left, right] = self.last_two(instruction)?;
                let left = self.not(bytes, left);
                self.clobber_flags(instruction, &[(left, low(bytes)), (right, low(bytes))]);
                self.binary(Arithmetic::And, bytes, left, right)
            }
            M::Shl | M::Shr | M::Sar | M::Rol | M::Ror | M::Shlx | M::Shrx | M::Sarx | M::Rorx => {
                self.shift(instruction, bytes)?
            }
            M::Bsf | M::Bsr if bytes >= 4 => return self.scan(instruction, bytes),
            M::Lzcnt | M::Tzcnt => {
                let value = self.read_operand(instruction, 1)?;
                let end = if instruction.mnemonic() == M::Tzcnt { End::Low } else { End::High };
                self.clobber_flags(instruction, &[(value, low(bytes))]);
                self.graph.push(Op::Zeros(end, bytes, value))
            }
            M::Blsi | M::Blsmsk | M::Blsr | M::Bzhi => self.other(instruction, 1)?,
            M::Popcnt | M::Bswap if bytes >= 4 => {
                let value = self.read_operand(instruction, instruction.op_count() - 1)?;
                self.clobber_flags(instruction, &[(value, low(bytes))]);
                self.graph.push(Op::Scramble { width: bytes, value, count: Id::ZERO })
            }
            M::Adc | M::Sbb | M::Shld => self.other(instruction, 0)?,
            // With a register for the bit's number, it would reach far beyond a memory operand.
            M::Bt
                if instruction.op0_kind() == OpKind::Register
                    || instruction.op1_kind() == OpKind::Immediate8 =>
            {
                return self.other(instruction, 0).map(drop);
            }
            M::Mul | M::Imul => return self.wide(instruction, bytes),
            M::Div | M::Idiv if bytes >= 4 => return self.wide(instruction, bytes),
            M::Mulx => return self.mulx(instruction, bytes),
            M::Cdq => return self.spread_sign(4, Register::EDX),
            M::Cqo => return self.spread_sign(8, Register::RDX),
            M::Push | M::Pop => return self.push_or_pop(instruction),
            M::Nop if instruction.op_count() <= 1 => return Ok(()),
            mnemonic if MOVES_IF.contains(&mnemonic) => {
                let [old, new] = self.last_two(instruction)?;
                let (condition, truth) = self.condition(instruction)?;
                let (then, otherwise) = if truth { (new, old) } else { (old, new) };
                self.graph.push(Op::Select { width: bytes, condition, then, otherwise })
            }
            mnemonic if SETS_IF.contains(&mnemonic) => match self.condition(instruction)? {
                (condition, true) => condition,
                (condition, false) => {
                    let one = self.constant(1);
                    self.binary(Arithmetic::Subtract, 1, one, condition)
                }
            },
            _ => return Err(UNKNOWN),
        };
        self.write_operand(instruction, value)
    }

    fn last_two(&mut self, instruction: &Instruction) -> Lifted<[Id; 2]> {
        let first = instruction.op_count().checked_sub(2).ok_or(UNKNOWN)?;
        Ok([self.read_operand(instruction, first)?, self.read_operand(instruction, first + 1)?])
    }

    fn not(&mut self, bytes: u8, value: Id) -> Id {
        let ones = self.constant(u64::MAX);
        self.binary(Arithmetic::Xor, bytes, value, ones)
    }

    fn lea(&mut self, instruction: &Instruction, bytes: u8) -> Lifted<Id> {
        let base = match instruction.memory_base() {
            Register::RIP => self.graph.push(Op::Start),
            _ => self.registers_of_address(instruction)?,
        };
        Ok(match instruction.memory_displacement64() {
            0 => base,
            offset => {
                let offset = self.constant(offset);
                self.binary(Arithmetic::Add, bytes, base, offset)
            }
        })
    }

    fn arithmetic(&mut self, instruction: &Instruction, how: Arithmetic) -> Lifted<Id> {
        let (bytes, [left, right]) = (width(instruction, 0), self.last_two(instruction)?);
        let value = match how {
            Arithmetic::Xor if left == right => Id::ZERO,
            Arithmetic::And if left == right => left,
            // Its result goes nowhere.
            _ if instruction.mnemonic() == M::Cmp => Id::UNDEFINED,
            _ => self.binary(how, bytes, left, right),
        };
        match how {
            Arithmetic::Subtract => self.flags = Some(Op::Compare(bytes, left, right)),
            // These clear the carry and the overflow, as a comparison with zero does.
            Arithmetic::And | Arithmetic::Or | Arithmetic::Xor => {
                self.flags = Some(Op::Compare(bytes, value, Id::ZERO));
            }
            _ => self.clobber_flags(instruction, &[(left, low(bytes)), (right, low(bytes))]),
        }
        Ok(value)
    }

    fn shift(&mut self, instruction: &Instruction, bytes: u8) -> Lifted<Id> {
        let [value, count] = self.last_two(instruction)?;
        // A count of zero leaves the flags as they were.
        if matches!(instruction.mnemonic(), M::Shl | M::Shr | M::Sar | M::Rol | M::Ror) {
            self.flags = Some(Op::Undefined);
        }
        Ok(match instruction.mnemonic() {
            M::Shl | M::Shlx => self.binary(Arithmetic::ShiftLeft, bytes, value, count),
            M::Shr | M::Shrx => self.binary(Arithmetic::ShiftRight, bytes, value, count),
            _ => self.graph.push(Op::Scramble { width: bytes, value, count }),
        })
    }

    /// For a source of zero, the destination keeps what it had.
    fn scan(&mut self, instruction: &Instruction, bytes: u8) -> Lifted {
        let [old, source] = self.last_two(instruction)?;
        self.flags = Some(Op::ZeroTest(bytes, source));
        let condition = self.test(Test::Equal);
        let found = if instruction.mnemonic() == M::Bsf {
            self.graph.push(Op::Zeros(End::Low, bytes, source))
        } else {
            let top = self.constant(8 * u64::from(bytes) - 1);
            let zeros = self.graph.push(Op::Zeros(End::High, bytes, source));
            self.binary(Arithmetic::Subtract, bytes, top, zeros)
        };
        let (then, otherwise) = (self.opaque(&[(old, low(8))]), found);
        // Its top half may be kept too, so the whole register is written.
        let whole = self.graph.push(Op::Select { width: 8, condition, then, otherwise });
        self.write_register(instruction.op0_register().full_register(), whole)
    }

    /// Any function of the operands from `first` on, and of the carry if it is read.
    fn other(&mut self, instruction: &Instruction, first: u32) -> Lifted<Id> {
        let mut inputs = smallvec::SmallVec::<[(Id, Bytes); 4]>::new();
        for operand in first..instruction.op_count() {
            let is_register = instruction.op_kind(operand) == OpKind::Register;
            let bytes = match (instruction.mnemonic(), operand) {
                // A bit's number.
                (M::Bt, 1) | (M::Bzhi, 2) => 1,
                _ if is_register => width(instruction, operand),
                _ => 8,
            };
            inputs.push((self.read_operand(instruction, operand)?, low(bytes)));
        }
        if matches!(instruction.mnemonic(), M::Adc | M::Sbb) {
            let carry = self.test(Test::Below);
            if instruction.mnemonic() == M::Sbb
                && matches!(inputs[..], [one, other] if one == other)
            {
                self.clobber_flags(instruction, &[(carry, low(1))]);
                return Ok(self.binary(
                    Arithmetic::Subtract,
                    width(instruction, 0),
                    Id::ZERO,
                    carry,
                ));
            }
            inputs.push((carry, low(1)));
        }
        match instruction.mnemonic() {
            M::Shld => self.flags = Some(Op::Undefined),
            _ => self.clobber_flags(instruction, &inputs),
        }
        Ok(self.opaque(&inputs))
    }

    /// Multiplies into, or divides, `rdx` and `rax` together.
    fn wide(&mut self, instruction: &Instruction, bytes: u8) -> Lifted {
        let [lower, upper] = match bytes {
            // A product of bytes is all in `ax`.
            1 => [Register::AX; 2],
            2 => [Register::AX, Register::DX],
            4 => [Register::EAX, Register::EDX],
            _ => [Register::RAX, Register::RDX],
        };
        let [operand, accumulator] =
            [self.read_operand(instruction, 0)?, self.read_register(lower)?];
        let mut inputs = vec![(operand, low(bytes)), (accumulator, low(bytes))];
        if matches!(instruction.mnemonic(), M::Div | M::Idiv) {
            inputs.push((self.read_register(upper)?, low(bytes)));
            // Whether it traps shows something of them.
            for &(value, bytes) in &inputs {
                self.require(Duty::Initialised(value, bytes));
            }
            self.may_trap();
        }
        self.clobber_flags(instruction, &inputs);
        [lower, upper].into_iter().try_for_each(|register| {
            let value = self.opaque(&inputs);
            self.write_register(register, value)
        })
    }

    fn mulx(&mut self, instruction: &Instruction, bytes: u8) -> Lifted {
        let inputs = [self.read_operand(instruction, 2)?, self.read_register(Register::RDX)?];
        [instruction.op1_register(), instruction.op0_register()].into_iter().try_for_each(
            |register| {
                let value = self.opaque(&inputs.map(|input| (input, low(bytes))));
                self.write_register(register, value)
            },
        )
    }

    fn spread_sign(&mut self, bytes: u8, into: Register) -> Lifted {
        let source = self.read_register(Register::RAX)?;
        let value = self.opaque(&[(source, low(bytes))]);
        self.write_register(into, value)
    }

    fn push_or_pop(&mut self, instruction: &Instruction) -> Lifted {
        let (register, stack) = (instruction.op0_register(), self.frame.stack);
        match instruction.code() {
            Code::Push_r64 => {
                let value = self.read_register(register)?;
                self.move_stack(stack - 8)?;
                self.store_stack(stack - 8, 8, value);
                Ok(())
            }
            Code::Pop_r64 => {
                let value = self.load_stack(stack, 8);
                self.move_stack(stack + 8)?;
                self.write_register(register, value)
            }
            _ => Err(UNKNOWN),
        }
    }

    /// If it changes any flag, then those that it does not define count as uninitialised.
    pub(super) fn clobber_flags(&mut self, instruction: &Instruction, inputs: &[(Id, Bytes)]) {
        if instruction.rflags_modified() != 0 {
            let defined = instruction.rflags_modified() & !instruction.rflags_undefined();
            self.flags = Some(self.opaque_op(inputs, Bytes::try_from(defined).unwrap_or(0)));
        }
    }
}
