//! Says what a guest did wrong.

use std::fmt;

use berth_native::abi::SLOT_BYTES;

/// Its addresses are offsets in the slot, so that the log shows none of the host's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fault {
    pub signal: i32,
    /// Of the instruction.
    pub at: usize,
    /// What it tried to reach, if the kernel says. In a neighbour's guard, it is negative or past the slot.
    pub address: Option<isize>,
    /// Whether that is just past the end of a stack.
    pub is_overflow: bool,
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.address.map(|address| address.cast_unsigned() % SLOT_BYTES);
        match (self.signal, address) {
            (libc::SIGILL, _) => write!(
                formatter,
                "the guest trapped, or used an instruction that this processor lacks"
            ),
            (libc::SIGFPE, _) => {
                write!(formatter, "the guest divided by zero, or overflowed in a division")
            }
            _ if self.is_overflow => write!(formatter, "the guest's call stack is exhausted"),
            (_, None) => write!(
                formatter,
                "the guest aborted, or made a memory access that is misaligned or out of bounds"
            ),
            (_, Some(address)) if address == self.at => {
                write!(formatter, "the guest jumped out of its code")
            }
            (_, Some(address)) => write!(formatter, "out of bounds memory access, to {address:#x}"),
        }?;
        write!(formatter, ", at {:#x} in its code", self.at)
    }
}
