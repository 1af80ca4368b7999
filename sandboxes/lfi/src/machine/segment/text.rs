//! A program's code segment.
//!
//! ```text
//! 0          60 KiB               64 KiB
//! │ unmapped │ the runtime's page │ the program's code, and at least one byte of filler │
//! ```

use std::io;
use std::sync::OnceLock;

use berth_native::abi::CODE;
use berth_native::x86::FILLER;
use rustix::mm::MprotectFlags;

use super::descriptor::{self, Descriptor};
use super::low::Low;
use super::switch::{self, PAGE_BYTES};
use crate::machine::STEP_BYTES;

pub(super) struct Text {
    low: Low,
    descriptor: Descriptor,
    /// It is executable up to here.
    done: usize,
}

/// Makes `len` bytes at `offset` executable, with `code` and then filler.
fn place(low: &mut Low, offset: usize, len: usize, code: &[u8]) -> io::Result<()> {
    low.protect(offset..offset + len, MprotectFlags::READ | MprotectFlags::WRITE)?;
    // SAFETY: the range is ours, and has just been made writable.
    let (start, rest) = unsafe { std::slice::from_raw_parts_mut(low.at(offset).cast(), len) }
        .split_at_mut(code.len());
    start.copy_from_slice(code);
    rest.fill(FILLER);
    low.protect(offset..offset + len, MprotectFlags::READ | MprotectFlags::EXEC)
}

/// The address of the process's one [landing](switch::landing).
fn landing() -> io::Result<u32> {
    static LANDING: OnceLock<Low> = OnceLock::new();
    let low = match LANDING.get() {
        Some(low) => low,
        None => {
            let mut low = Low::take(PAGE_BYTES)?;
            place(&mut low, 0, PAGE_BYTES, &switch::landing())?;
            LANDING.get_or_init(|| low)
        }
    };
    low.start().try_into().map_err(io::Error::other)
}

impl Text {
    /// With none of the program's code yet.
    pub fn new(code_bytes: usize) -> io::Result<Self> {
        let (mut descriptor, page) = (Descriptor::take()?, switch::page(landing()?));
        let mut low = Low::take(CODE + (code_bytes + 1).next_multiple_of(PAGE_BYTES))?;
        place(&mut low, CODE - PAGE_BYTES, PAGE_BYTES, &page)?;
        descriptor.set(descriptor::CODE, low.start(), low.len())?;
        Ok(Self { low, descriptor, done: CODE })
    }

    /// Copies a piece of `code` if any is left, and gives the selector once none is.
    pub fn fill(&mut self, code: &[u8]) -> io::Result<Option<u16>> {
        if let len @ 1.. = STEP_BYTES.min(self.low.len() - self.done) {
            let rest = &code[self.done - CODE..];
            place(&mut self.low, self.done, len, &rest[..len.min(rest.len())])?;
            self.done += len;
        }
        Ok((self.done == self.low.len()).then(|| self.descriptor.selector()))
    }
}
