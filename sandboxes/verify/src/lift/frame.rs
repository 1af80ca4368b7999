//! The stack pointer, and the stack as variables of eight bytes each.
//!
//! ```text
//!   8 + n  ──────────────────  the top: the caller's from here on
//!          arguments
//!   0      return address      the stack pointer on entry
//!   -8     caller's rbp        the frame pointer
//!          saved registers, spills, results of calls, arguments of calls
//!          ──────────────────  the stack pointer
//! ```
//!
//! A function that passes more to a tail call than it was given first moves the middle two down.

use iced_x86::Register;

use super::{Lifted, Lifter};
use crate::graph::{Duty, Heirloom, Id, Op, Pattern, Variable};
use crate::rejection::{Breach, Rule};

/// Far more than any stack holds.
const MAX_DEPTH: i32 = 16 << 20;

const OUTSIDE: Breach = (Rule::Frame, "the access is outside the frame, or straddles its slots");
const RECORD: Breach =
    (Rule::Frame, "the return address or the saved frame pointer is overwritten");
const UNTRACEABLE: Breach = (Rule::Frame, "the frame pointer does not lead to the caller's frame");

/// Offsets from the stack pointer on entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Frame {
    pub stack: i32,
    pub base: Option<i32>,
}

impl Frame {
    pub const ENTRY: Self = Self { stack: 0, base: None };
}

impl Lifter<'_> {
    pub(super) fn top(&self) -> i32 {
        8 + self.signature.stack_bytes
    }

    /// The offset must be a multiple of eight, and below the top.
    pub(super) fn cell(&self, offset: i32) -> Variable {
        Variable(Variable::FIRST_CELL + (self.top() - 8).abs_diff(offset) / 8)
    }

    pub(super) fn move_stack(&mut self, to: i32) -> Lifted {
        if to % 8 != 0 || !(-MAX_DEPTH..self.top()).contains(&to) {
            return Err((Rule::Frame, "the stack pointer leaves the frame"));
        }
        if to < self.frame.stack {
            self.require(Duty::Descend(to));
            // Calls and signal handlers have had the use of these.
            for offset in (to..self.frame.stack).step_by(8) {
                self.write(self.cell(offset), Id::UNDEFINED);
            }
        }
        self.is_traceable &= self.frame.base >= Some(to);
        self.frame.stack = to;
        Ok(())
    }

    pub(super) fn probe(&mut self, scratch: Register, bytes: i32) -> Lifted {
        self.require(Duty::Descend(self.frame.stack.saturating_sub(bytes)));
        self.flags = Some(Op::Undefined);
        self.write_register(scratch, Id::UNDEFINED)
    }

    /// The runtime follows frame pointers at a trap, and in the host's functions. It asserts that
    /// they are aligned.
    pub(super) fn require_traceable(&mut self) {
        if std::mem::replace(&mut self.is_traceable, true) {
            return;
        }
        let is_aligned = |base: &i32| base.rem_euclid(16) == 8;
        let Some(base) = self.frame.base.filter(is_aligned).filter(|&base| self.holds(base, 16))
        else {
            return self.require(Duty::Broken(UNTRACEABLE));
        };
        for offset in [base, base + 8] {
            let value = self.read(self.cell(offset));
            if let Some(heirloom) = self.record_at(offset) {
                self.require(Duty::Is(value, heirloom, UNTRACEABLE));
            }
        }
    }

    fn record_at(&self, offset: i32) -> Option<Heirloom> {
        match offset.checked_sub(self.frame.base?)? {
            0 => Some(Heirloom::Register(Variable::RBP)),
            8 => Some(Heirloom::ReturnAddress),
            _ => None,
        }
    }

    /// Whether these bytes are in the frame, and are whole slots or lie within one.
    fn holds(&self, offset: i32, bytes: u8) -> bool {
        let (within, bytes) = (offset.rem_euclid(8), i32::from(bytes));
        (self.frame.stack..=self.top() - bytes).contains(&offset)
            && (within + bytes <= 8 || (within == 0 && bytes == 16))
    }

    pub(super) fn load_stack(&mut self, offset: i32, bytes: u8) -> Id {
        if !self.holds(offset, bytes) {
            self.require(Duty::Broken(OUTSIDE));
            return self.opaque(&[]);
        }
        let (cell, within) = split(offset);
        let value = self.read(self.cell(cell));
        match (within, bytes) {
            (0, 8) => value,
            (0, 16) => {
                let high = self.read(self.cell(cell + 8));
                if self.is_high_half(high, value) {
                    return value;
                }
                self.gather([value, high], |byte| if byte < 8 { byte } else { byte + 8 })
            }
            (0, _) => self.graph.push(Op::Low(bytes, value)),
            _ => {
                let part = self.extract(value, within, bytes);
                self.graph.push(Op::Low(bytes, part))
            }
        }
    }

    fn is_high_half(&self, high: Id, whole: Id) -> bool {
        let Op::Gather { inputs, pattern } = self.graph.op(high) else { return false };
        inputs[0] == whole
            && self.graph.patterns[pattern as usize][..8] == [8, 9, 10, 11, 12, 13, 14, 15]
    }

    pub(super) fn store_stack(&mut self, offset: i32, bytes: u8, value: Id) {
        if !self.holds(offset, bytes) {
            return self.require(Duty::Broken(OUTSIDE));
        }
        let (cell, within) = split(offset);
        if bytes == 16 {
            let high = self.extract(value, 8, 8);
            self.store_cell(cell + 8, high);
        }
        let whole = if bytes >= 8 {
            value
        } else {
            let old = self.read(self.cell(cell));
            match within {
                0 => self.graph.push(Op::Splice { bytes, new: value, old }),
                _ => self.insert(old, within, bytes, value),
            }
        };
        self.store_cell(cell, whole);
    }

    fn store_cell(&mut self, offset: i32, value: Id) {
        let cell = self.cell(offset);
        match self.record_at(offset) {
            Some(heirloom) => {
                self.require(Duty::Is(value, heirloom, RECORD));
                self.set(cell, Op::Inherited(heirloom));
            }
            None => self.write(cell, value),
        }
    }

    pub(super) fn gather(&mut self, inputs: [Id; 2], source: impl Fn(u8) -> u8) -> Id {
        let mut pattern: Pattern = [0; 16];
        (0..).zip(&mut pattern).for_each(|(byte, from)| *from = source(byte));
        let index = *self.patterns.entry(pattern).or_insert_with(|| {
            self.graph.patterns.push(pattern);
            u32::try_from(self.graph.patterns.len() - 1).unwrap_or(u32::MAX)
        });
        self.graph.push(Op::Gather { inputs, pattern: index })
    }
}

/// The slot's offset, and the offset within it.
fn split(offset: i32) -> (i32, u8) {
    (offset & !7, offset.to_le_bytes()[0] & 7)
}
