//! What the verifier takes at a time: one instruction, or a guarded sequence, within which no jump can land.

/// The only encodings of `nop`, by their lengths from 1.
pub const NOPS: [&[u8]; 11] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0x00],
    &[0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
    &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    &[0x66, 0x2e, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    &[0x66, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
];

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub length: usize,
    /// Whether it pushes the address of its end, which must then be that of a bundle.
    pub is_call: bool,
    /// Where it can lead with no mask, as distances from its start. Each must be the start of a step.
    pub targets: [Option<isize>; 2],
}

impl Step {
    pub fn plain(length: usize) -> Self {
        Self { length, is_call: false, targets: [None; 2] }
    }

    pub fn call(length: usize) -> Self {
        Self { is_call: true, ..Self::plain(length) }
    }

    /// The `nop` that `code` starts with, if any.
    pub fn nop(code: &[u8]) -> Option<Self> {
        match *code {
            [0x90, ..]
            | [0x66, 0x90 | 0x2e | 0x66, ..]
            | [0x0f, 0x1f, ..]
            | [0x66, 0x0f, 0x1f, ..] => {
                NOPS.iter().find(|nop| code.starts_with(nop)).map(|nop| Self::plain(nop.len()))
            }
            _ => None,
        }
    }
}
