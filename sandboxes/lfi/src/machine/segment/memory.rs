//! A 32-bit guest's data segment. It takes little of the low 4 GiB at first, and moves when it outgrows that.
//!
//! ```text
//! 0        64 KiB                     the limit
//! │ guard  │ stack, data, heap        │ mapped, and out of the segment │
//! ```

use std::io;

use berth_native::abi::PAGE_BYTES;
use berth_native::abi::seg32::{DATA, MAX_DATA_BYTES};
use rustix::mm::MprotectFlags;

use super::descriptor::{self, Descriptor};
use super::low::Low;

const READ_WRITE: MprotectFlags = MprotectFlags::READ.union(MprotectFlags::WRITE);
/// The kernel frees this much well within a slice.
const FREED_BYTES: usize = 4 << 20;

pub(super) struct Memory {
    low: Low,
    descriptor: Descriptor,
    len: usize,
    /// The end of each part that was opened at once, and so is within one mapping.
    ends: Vec<usize>,
    /// Whether a failure has left it so that no guest may run in it.
    is_broken: bool,
}

/// With half as much again to grow into.
fn roomy(len: usize) -> usize {
    DATA + (len + len / 2).next_multiple_of(PAGE_BYTES).min(MAX_DATA_BYTES)
}

impl Memory {
    /// Of zeros.
    pub fn new(len: usize) -> io::Result<Self> {
        let low = Low::take(roomy(len)).or_else(|_| Low::take(DATA + len))?;
        let mut memory = Self {
            low,
            descriptor: Descriptor::take()?,
            len: 0,
            ends: vec![DATA],
            is_broken: false,
        };
        memory.open(len).map(|()| memory)
    }

    /// `None` if it cannot be used.
    pub fn selector(&self) -> Option<u16> {
        (!self.is_broken).then(|| self.descriptor.selector())
    }

    /// The host's address of the guest's address zero.
    pub fn base(&self) -> usize {
        self.low.start()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: that much is ours and accessible. The guest cannot run while `self` is borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.low.at(DATA).cast(), self.len) }
    }

    pub fn grow(&mut self, len: usize) -> io::Result<()> {
        if self.is_broken || len > MAX_DATA_BYTES {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        if DATA + len > self.low.len() {
            let mut make_room = |size| self.low.extend(size).or_else(|_| self.relocate(size));
            make_room(roomy(len)).or_else(|_| make_room(DATA + len))?;
        }
        self.open(len.max(self.len))
    }

    /// Makes all its room accessible, and `len` of that the guest's.
    fn open(&mut self, len: usize) -> io::Result<()> {
        if self.is_broken {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        if let Some(&opened) = self.ends.last().filter(|&&end| end < self.low.len()) {
            self.low.protect(opened..self.low.len(), READ_WRITE)?;
            self.ends.push(self.low.len());
        }
        self.descriptor.set(descriptor::DATA, self.low.start(), DATA + len)?;
        self.len = len;
        Ok(())
    }

    fn relocate(&mut self, size: usize) -> io::Result<()> {
        if self.is_broken {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let mut new = Low::take(size)?;
        // Until it has all moved and the segment has followed, it has holes, and so nothing may be used.
        let len = std::mem::take(&mut self.len);
        self.is_broken = true;
        self.ends.windows(2).try_for_each(|part| self.low.move_to(&mut new, part[0]..part[1]))?;
        self.low = new;
        self.descriptor.set(descriptor::DATA, self.low.start(), DATA + len)?;
        (self.len, self.is_broken) = (len, false);
        Ok(())
    }

    /// Frees a part of it for good, and says whether that was the last.
    pub fn free_some(&mut self) -> bool {
        let kept = (DATA + self.len).min(self.low.len()).saturating_sub(FREED_BYTES);
        (self.len, self.is_broken) = (kept.saturating_sub(DATA), true);
        self.low.truncate(kept);
        kept == 0
    }
}
