//! What an allowed instruction's prefixes and operands may be. This need not know which operands are written.

use iced_x86::{Decoder, DecoderOptions, EncodingKind, Instruction, Mnemonic, OpKind, Register};

use crate::abi::{GUARD_BYTES, SLOT_BYTES};
use crate::rejection::Breach;
use crate::{Rule, Scheme};

/// How far from the stack pointer an access may start. It leaves room in a guard for the access itself.
pub const MAX_DISPLACEMENT: u64 = GUARD_BYTES as u64 / 2;

const PREFIX: Breach = (Rule::Instruction, "the instruction has a prefix that is not allowed");
const UNCONFINED: Breach = (
    Rule::Memory,
    "the address is not 32 bits from gs, near the stack pointer, or fixed within the slot",
);

/// Says whether the instruction leaves the stack pointer to `push` and `pop`. If not, it needs a guard.
pub(super) fn check(
    scheme: Scheme,
    instruction: &Instruction,
    bytes: &[u8],
) -> Result<bool, Breach> {
    let is_in_gs = prefixes(scheme, instruction, bytes)?;
    let (mut accesses, mut names_stack) = (false, false);
    for operand in 0..instruction.op_count() {
        match instruction.op_kind(operand) {
            OpKind::Register => match instruction.op_register(operand) {
                Register::R14 | Register::R14D | Register::R14W | Register::R14L => {
                    return Err((
                        Rule::Register,
                        "r14 holds the slot's base, and is only for guards",
                    ));
                }
                Register::R15 | Register::R15D | Register::R15W | Register::R15L
                    if scheme.is_swivel() =>
                {
                    return Err((
                        Rule::ReturnStack,
                        "r15 points to the return addresses, and is only for calls and returns; build it for this backend",
                    ));
                }
                // Its segment keeps the stack in.
                Register::ESP | Register::SP if scheme == Scheme::Seg32 => {}
                Register::ESP if operand == 1 && instruction.mnemonic() == Mnemonic::Mov => {}
                Register::RSP | Register::ESP | Register::SP | Register::SPL => names_stack = true,
                register if register.is_gpr() || register.is_xmm() => {}
                register if register.is_ymm() || register.is_st() => {}
                _ => return Err((Rule::Register, "the register is not one that code may use")),
            },
            OpKind::Memory => accesses = instruction.mnemonic() != Mnemonic::Lea,
            OpKind::Immediate8
            | OpKind::Immediate16
            | OpKind::Immediate32
            | OpKind::Immediate64
            | OpKind::Immediate8to16
            | OpKind::Immediate8to32
            | OpKind::Immediate8to64
            | OpKind::Immediate32to64 => {}
            _ => return Err(UNCONFINED),
        }
    }
    match (accesses, is_in_gs) {
        (true, _) => access(scheme, instruction, is_in_gs)?,
        (false, true) => return Err(PREFIX),
        (false, false) => {}
    }
    Ok(!names_stack)
}

/// Says whether it has both `gs` and a 32-bit address. Either alone is refused.
fn prefixes(scheme: Scheme, instruction: &Instruction, bytes: &[u8]) -> Result<bool, Breach> {
    let [segment, address, operand, repeat, rex] = [1, 2, 4, 8, 16];
    let mut seen = 0;
    for byte in bytes {
        let prefix = match byte {
            0x65 | 0x67 if scheme == Scheme::Seg32 => return Err(PREFIX),
            0x65 => segment,
            0x67 => address,
            0x66 => operand,
            0xf2 | 0xf3 => repeat,
            0x40..=0x4f if scheme != Scheme::Seg32 => rex,
            0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0xf0 => return Err(PREFIX),
            _ => break,
        };
        if seen & (prefix | rex) != 0 {
            return Err(PREFIX);
        }
        seen |= prefix;
    }
    // The decoder reports only a repeat that is no part of the opcode, which a later processor may make one.
    let is_plain = !instruction.has_rep_prefix() && !instruction.has_repne_prefix();
    if !is_plain || !matches!(instruction.encoding(), EncodingKind::Legacy | EncodingKind::VEX) {
        return Err(PREFIX);
    }
    if scheme == Scheme::Seg32 && has_idle_width(instruction, bytes) {
        return Err(PREFIX);
    }
    match (seen & segment != 0, seen & address != 0) {
        (true, true) => Ok(true),
        (false, false) => Ok(false),
        _ => Err(UNCONFINED),
    }
}

/// Whether it has a VEX prefix whose bit for 64-bit operands is set to no effect. Decoders disagree on those.
fn has_idle_width(instruction: &Instruction, bytes: &[u8]) -> bool {
    let [0xc4, map, width @ 0x80..=0xff, rest @ ..] = bytes else { return false };
    let narrow = [&[0xc4, *map, width & 0x7f], rest].concat();
    Decoder::new(32, &narrow, DecoderOptions::NONE).decode().code() == instruction.code()
}

fn access(scheme: Scheme, instruction: &Instruction, is_in_gs: bool) -> Result<(), Breach> {
    use Mnemonic::{Bt, Btc, Btr, Bts, Xchg};
    match instruction.mnemonic() {
        Bt | Btc | Btr | Bts if instruction.op1_kind() == OpKind::Register => {
            return Err((Rule::Memory, "a bit's number in a register reaches beyond the operand"));
        }
        // Across two cache lines, its lock would stall every core.
        Xchg => return Err((Rule::Instruction, "an exchange with memory takes a lock")),
        _ => {}
    }
    let displacement = instruction.memory_displacement64();
    let is_confined = is_in_gs
        || scheme == Scheme::Seg32
        || match (instruction.memory_base(), instruction.memory_index()) {
            (Register::RSP, Register::None) => {
                displacement.cast_signed().unsigned_abs() <= MAX_DISPLACEMENT
            }
            (Register::RIP, _) if scheme == Scheme::SwivelAslr => {
                return Err((
                    Rule::Placement,
                    "the address depends on where the code is placed; build it for this backend",
                ));
            }
            // The decoder has added the instruction's address in the slot.
            (Register::RIP, _) => displacement < SLOT_BYTES as u64,
            _ => false,
        };
    if is_confined { Ok(()) } else { Err(UNCONFINED) }
}
