//! The instructions on vector registers. Of their results, all that matters is which bytes are initialised,
//! and which are equal.

use iced_x86::{EncodingKind, Instruction, OpKind, Register};
use smallvec::SmallVec;

use super::shapes::Shape;
use super::{Lifted, Lifter, UNKNOWN};
use crate::graph::{Bytes, Id, Name, Op, ZERO, low};

impl Lifter<'_> {
    pub(super) fn vector(&mut self, instruction: &Instruction, shape: Shape) -> Lifted {
        if instruction.has_op_mask() || instruction.is_broadcast() {
            return Err(UNKNOWN);
        }
        let is_legacy = instruction.encoding() == EncodingKind::Legacy;
        let is_data = |&operand: &u32| instruction.op_kind(operand) != OpKind::Immediate8;
        let count = (0..instruction.op_count()).filter(is_data).fold(0, |count, _| count + 1);
        let to_memory = instruction.op0_kind() != OpKind::Register;
        let keeps_rest = instruction.op0_register().is_xmm() && instruction.op1_register().is_xmm();
        let reads_first = match shape {
            Shape::Accumulate | Shape::Flags => true,
            Shape::MoveLow(_) => is_legacy && keeps_rest && !is_integer_move(instruction),
            Shape::Copy
            | Shape::Unary
            | Shape::Broadcast(_)
            | Shape::Extract(_)
            | Shape::ShuffleLowWords
            | Shape::ShuffleIntegers => false,
            _ => is_legacy,
        };
        if to_memory && !matches!(shape, Shape::Copy | Shape::MoveLow(_) | Shape::Extract(_)) {
            return Err(UNKNOWN);
        }
        let mut sources = SmallVec::<[Id; 4]>::new();
        for operand in u32::from(!reads_first)..count {
            sources.push(self.read_operand(instruction, operand)?);
        }
        if shape == Shape::Blend && is_legacy {
            sources.push(self.read_register(Register::XMM0)?);
        }
        if let (Shape::Flags, &[left, right]) = (shape, &sources[..]) {
            // These define every flag that a condition reads.
            self.flags = Some(named(instruction, [left, right], last_bytes(instruction)));
            return Ok(());
        }
        let value = self.shaped(instruction, shape, &sources)?;
        self.write_operand(instruction, value)
    }

    fn shaped(&mut self, instruction: &Instruction, shape: Shape, sources: &[Id]) -> Lifted<Id> {
        let (&first, &last) = sources.first().zip(sources.last()).ok_or(UNKNOWN)?;
        let whole: SmallVec<[(Id, Bytes); 4]> =
            sources.iter().map(|&source| (source, low(16))).collect();
        let control = instruction.immediate8();
        // The lane that two bits of the constant pick for a lane of the result.
        let picked = |byte: u8, lane: u8| (control >> (2 * (byte / lane)) & 3) * lane + byte % lane;
        Ok(match shape {
            Shape::Copy => last,
            Shape::MoveLow(bytes) if sources.len() == 1 => self.extract(last, 0, bytes),
            Shape::MoveLow(bytes) => self.insert(first, 0, bytes, last),
            Shape::Unary => self.graph.push(named(instruction, [last; 2], last_bytes(instruction))),
            Shape::Broadcast(bytes) => self.opaque(&[(last, low(bytes))]),
            Shape::Xor if first == last => Id::ZERO,
            Shape::Equal if first == last => self.opaque(&[]),
            Shape::Bytewise | Shape::Xor => {
                self.graph.push(Op::Bytewise(name(instruction), first, last))
            }
            Shape::ScalarUnary(bytes) | Shape::ScalarBinary(bytes) => {
                let needs = if shape == Shape::ScalarBinary(bytes) { low(bytes) } else { 0 };
                let lane = self.opaque(&[(first, needs), (last, low(last_bytes(instruction)))]);
                self.insert(first, 0, bytes, lane)
            }
            Shape::Extract(bytes) => self.extract(last, control % (16 / bytes) * bytes, bytes),
            Shape::Insert(bytes) => self.insert(first, control % (16 / bytes) * bytes, bytes, last),
            Shape::InterleaveLow(lane) => self.gather([first, last], |byte| {
                byte / lane % 2 * 16 + byte / (2 * lane) * lane + byte % lane
            }),
            Shape::InsertFloat => {
                let from = if is_of_registers(instruction) { control >> 6 } else { 0 };
                self.gather([first, last], |byte| match byte / 4 {
                    lane if control >> lane & 1 == 1 => ZERO,
                    lane if lane == control >> 4 & 3 => 16 + from * 4 + byte % 4,
                    _ => byte,
                })
            }
            Shape::ShuffleBytes if last == Id::ZERO => self.opaque(&[(first, low(1))]),
            Shape::ShuffleLowWords => {
                self.gather([last; 2], |byte| if byte < 8 { picked(byte, 2) } else { byte })
            }
            Shape::ShuffleIntegers => self.gather([last; 2], |byte| picked(byte, 4)),
            Shape::ShuffleFloats => {
                self.gather([first, last], |byte| byte / 8 * 16 + picked(byte, 4))
            }
            Shape::Binary | Shape::Equal if sources.len() <= 2 => {
                self.graph.push(named(instruction, [first, last], 16))
            }
            Shape::Binary
            | Shape::Equal
            | Shape::Blend
            | Shape::Accumulate
            | Shape::ShuffleBytes
            | Shape::Flags => self.opaque(&whole),
        })
    }
}

fn name(instruction: &Instruction) -> Name {
    let has_constant = instruction.op_kinds().any(|kind| kind == OpKind::Immediate8);
    (instruction.code(), if has_constant { instruction.immediate8() } else { 0 })
}

/// The result, from this many bytes of each input.
fn named(instruction: &Instruction, inputs: [Id; 2], bytes: u8) -> Op {
    Op::Named { name: name(instruction), inputs, needs: low(bytes) }
}

/// How much of its last source an instruction reads: as much as it would from memory, or else all.
fn last_bytes(instruction: &Instruction) -> u8 {
    u8::try_from(instruction.memory_size().size()).ok().filter(|&bytes| bytes > 0).unwrap_or(16)
}

fn is_of_registers(instruction: &Instruction) -> bool {
    instruction.op_kinds().all(|kind| kind != OpKind::Memory)
}

/// Unlike `movss` and `movsd`, this clears the rest of its destination.
fn is_integer_move(instruction: &Instruction) -> bool {
    instruction.mnemonic() == iced_x86::Mnemonic::Movq
}
