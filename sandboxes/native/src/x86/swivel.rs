//! The guarded sequences of Swivel, as exact bytes. Besides what holds for `lfi`, they keep these true:
//!
//! - `r15` is within the stack of return addresses, or at its end. That stack is outside the slot and between
//!   guards, and `r15` moves only by one entry that has just been accessed.
//! - Every entry from `r15` up is the start of a step.
//!
//! No step relies on an earlier one for more than that, so each is safe wherever a prediction comes from.

use super::lfi::{self, MASK};
use super::step::Step;
use crate::abi::SWIVEL_TABLE;

/// `jmp r11`
const JUMP: &[u8] = &[0x41, 0xff, 0xe3];
/// `mov [r15 - 8], r11; lea r15, [r15 - 8]`
const PUSH: &[u8] = &[0x4d, 0x89, 0x5f, 0xf8, 0x4d, 0x8d, 0x7f, 0xf8];
/// `mov r11, [r15]; lea r15, [r15 + 8]`
const POP: &[u8] = &[0x4d, 0x8b, 0x1f, 0x4d, 0x8d, 0x7f, 0x08];
/// `mov r11d, r15d`, by which `longjmp` knows how many to pop.
const DEPTH: &[u8] = &[0x45, 0x89, 0xfb];
/// The length of a `lea` from `rip`.
const LEA: usize = 7;

/// The sequence that `code` starts with, if any.
pub(super) fn sequence(code: &[u8], may_repeat: bool) -> Option<Step> {
    match *code {
        [0x41, 0x83, ..] => code
            .strip_prefix(MASK)?
            .starts_with(JUMP)
            .then_some(Step::plain(MASK.len() + JUMP.len())),
        [0x4d, 0x8b, 0x1f, ..] => {
            let returns = code.strip_prefix(POP)?.starts_with(JUMP);
            Some(Step::plain(POP.len() + if returns { JUMP.len() } else { 0 }))
        }
        [0x45, 0x89, 0xfb, ..] => Some(Step::plain(DEPTH.len())),
        // `lea r11, [rip + distance]`
        [0x4c, 0x8d, 0x1d, a, b, c, d, ref rest @ ..] => {
            let (length, other) = use_of_address(rest)?;
            let own = target(LEA, [a, b, c, d]);
            Some(Step { targets: [Some(own), other], ..Step::plain(LEA + length) })
        }
        [0x89, 0xf6 | 0xff, ..] => lfi::string(code, may_repeat),
        _ => None,
    }
}

/// For what follows the address of a step in `r11`: its length, and any second target.
fn use_of_address(rest: &[u8]) -> Option<(usize, Option<isize>)> {
    match *rest {
        _ if rest.starts_with(PUSH) => Some((PUSH.len(), None)),
        // `jmp [address]`. The runtime goes on from `r11`.
        [0xff, 0x24, 0x25, a, b, c, d, ..] => {
            lfi::is_entry([a, b, c, d], SWIVEL_TABLE).then_some((7, None))
        }
        // `lea r12, [rip + distance]; cmovcc r11, r12; jmp r11`
        [0x4c, 0x8d, 0x25, a, b, c, d, 0x4d, 0x0f, 0x40..=0x4f, 0xdc, 0x41, 0xff, 0xe3, ..] => {
            Some((LEA + 4 + JUMP.len(), Some(target(2 * LEA, [a, b, c, d]))))
        }
        _ => None,
    }
}

/// Of a `lea` that ends `end` bytes into its step.
fn target(end: usize, distance: [u8; 4]) -> isize {
    end.cast_signed() + i32::from_le_bytes(distance) as isize
}
