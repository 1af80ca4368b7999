//! The guarded sequences of `seg32`, as exact bytes. The processor confines every access and every jump to the
//! guest's segments. So all that must hold is that no step loads a segment, and that `eip` is at a step's start.

use super::step::Step;

/// The sequence that `code` starts with, if any.
pub(super) fn sequence(code: &[u8]) -> Option<Step> {
    match *code {
        // `and register, -32`, and then `jmp` or `call` to the same.
        [0x83, masked @ 0xe0..=0xe7, 0xe0, 0xff, how, ..] if how == masked => Some(Step::plain(5)),
        [0x83, masked @ 0xe0..=0xe7, 0xe0, 0xff, how, ..] if how == masked - 0x10 => {
            Some(Step::call(5))
        }
        // `and dword [esp], -32; ret`. Nothing else runs in the segment, so nothing can come between the two.
        [0x83, 0x24, 0x24, 0xe0, 0xc3, ..] => Some(Step::plain(5)),
        [0x83, 0x24, 0x24, 0xe0, 0xc2, _, _, ..] => Some(Step::plain(7)),
        // `movs` and `stos`, perhaps repeated. `es` is the same segment as `ds`.
        [0xa4 | 0xa5 | 0xaa | 0xab, ..] => Some(Step::plain(1)),
        [0xf3, 0xa4 | 0xa5 | 0xaa | 0xab, ..] | [0x66, 0xa5 | 0xab, ..] => Some(Step::plain(2)),
        _ => None,
    }
}
