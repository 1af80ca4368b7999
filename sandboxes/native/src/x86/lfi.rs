//! The guarded sequences of `lfi`, as exact bytes. They keep these true before each step:
//!
//! - `r14` and the base of `gs` are the slot's base.
//! - `rsp` is within the slot, or at its end.
//! - `rip` is at the start of a step, or where nothing is executable in the slot.

use iced_x86::{Code, Instruction, Mnemonic, Register};

use super::MAX_DISPLACEMENT;
use super::step::Step;
use crate::abi::{CALLS, TABLE};

/// `and r11d, -32; add r11, r14`
pub(super) const MASK: &[u8] = &[0x41, 0x83, 0xe3, 0xe0, 0x4d, 0x01, 0xf3];
/// `mov esi, esi; lea rsi, [r14 + rsi]`
const SOURCE: &[u8] = &[0x89, 0xf6, 0x49, 0x8d, 0x34, 0x36];
/// `mov edi, edi; lea rdi, [r14 + rdi]`
const DESTINATION: &[u8] = &[0x89, 0xff, 0x49, 0x8d, 0x3c, 0x3e];
/// `lea rsp, [rsp + r14]`
const REBASE: &[u8] = &[0x4a, 0x8d, 0x24, 0x34];

/// The sequence that `code` starts with, if any.
pub(super) fn sequence(code: &[u8]) -> Option<Step> {
    match *code {
        [0x41, 0x83, ..] => match code.strip_prefix(MASK)? {
            // `jmp r11` and `call r11`
            [0x41, 0xff, 0xe3, ..] => Some(Step::plain(MASK.len() + 3)),
            [0x41, 0xff, 0xd3, ..] => Some(Step::call(MASK.len() + 3)),
            // `push r11; ret`, which is predicted as a return. Nothing else runs in the slot, so nothing can
            // change the stack between the two.
            [0x41, 0x53, 0xc3, ..] => Some(Step::plain(MASK.len() + 3)),
            _ => None,
        },
        // `call [address]`
        [0xff, 0x14, 0x25, a, b, c, d, ..] => {
            is_entry([a, b, c, d], TABLE).then_some(Step::call(7))
        }
        [0x89, 0xf6 | 0xff, ..] => string(code, true),
        _ => None,
    }
}

pub(super) fn is_entry(address: [u8; 4], table: usize) -> bool {
    let entry = (u32::from_le_bytes(address) as usize).checked_sub(table);
    entry.is_some_and(|entry| entry.is_multiple_of(8) && entry / 8 < CALLS.len())
}

/// `stos` or `movs`, perhaps repeated. Nothing can set the direction flag, so it goes upwards, and faults
/// at the end of the memory.
pub(super) fn string(code: &[u8], may_repeat: bool) -> Option<Step> {
    let after_source = code.strip_prefix(SOURCE);
    let rest = after_source.unwrap_or(code).strip_prefix(DESTINATION)?;
    let rest = rest.strip_prefix(&[0xf3]).filter(|_| may_repeat).unwrap_or(rest);
    // A REX prefix that changes nothing would meet an erratum of Intel's, CVE-2023-23583.
    let length = match (rest, after_source) {
        ([0xaa | 0xab, ..], _) | ([0xa4 | 0xa5, ..], Some(_)) => 1,
        ([0x48, 0xab, ..], _) | ([0x48, 0xa5, ..], Some(_)) => 2,
        _ => return None,
    };
    Some(Step::plain(code.len() - rest.len() + length))
}

/// For an instruction that names the stack pointer: how many bytes of `rest` make it safe, if any do.
/// Unless `faults_guard`, a guard must also hold while the processor speculates past a fault.
pub(super) fn of_stack(
    instruction: &Instruction,
    rest: &[u8],
    faults_guard: bool,
) -> Option<usize> {
    use Mnemonic::{Add, And, Lea, Mov, Sub};
    match (instruction.mnemonic(), instruction.op0_register()) {
        // Each of these clears the top half.
        (Mov | Lea | Add | Sub | And, Register::ESP) => {
            rest.starts_with(REBASE).then_some(REBASE.len())
        }
        // A short move needs no guard before a `pop`, which faults unless it is still in the slot.
        (Add, Register::RSP) if faults_guard => {
            let is_constant =
                matches!(instruction.code(), Code::Add_rm64_imm8 | Code::Add_rm64_imm32);
            let distance = instruction.try_immediate(1).ok().filter(|_| is_constant)?;
            (distance <= MAX_DISPLACEMENT).then_some(())?;
            // Into any register but `rsp` and `r14`.
            match rest {
                [0x58..=0x5b | 0x5d..=0x5f, ..] => Some(1),
                [0x41, 0x58..=0x5d | 0x5f, ..] => Some(2),
                _ => None,
            }
        }
        _ => None,
    }
}
