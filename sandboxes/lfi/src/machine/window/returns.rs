//! Swivel's stacks of return addresses. Each is outside every slot, and between guards.
//!
//! One needs no cleaning, since a guest can read only the entries that it has pushed itself.

use std::ops::Range;
use std::{io, ptr};

use berth_native::abi::GUARD_BYTES;
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

/// An entry for every 16 bytes of the stack that `berth build` gives a program.
pub(super) const STACK_BYTES: usize = 512 << 10;
const MAPPED_BYTES: usize = GUARD_BYTES + STACK_BYTES + GUARD_BYTES;
const MAX_SPARE: usize = 32;
/// A guest can read `r15`. An address that the kernel chose would tell it where the host's libraries are.
const PLACES: Range<usize> = 1 << 33..1 << 40;
const TRIES: usize = 8;

/// The starts of mappings that no machine has.
static SPARE: Mutex<Vec<usize>> = Mutex::new(Vec::new());

pub(super) struct ReturnStack(usize);

impl ReturnStack {
    pub fn take() -> io::Result<Self> {
        if let Some(start) = SPARE.lock().pop() {
            return Ok(Self(start));
        }
        let mut tries =
            (0..TRIES).map(|_| Self::map(rand::random_range(PLACES) / GUARD_BYTES * GUARD_BYTES));
        Ok(tries.find(|made| !matches!(made, Err(Errno::EXIST))).unwrap_or(Err(Errno::EXIST))?)
    }

    fn map(at: usize) -> Result<Self, Errno> {
        let (at, flags) =
            (ptr::without_provenance_mut(at), MapFlags::PRIVATE | MapFlags::FIXED_NOREPLACE);
        // SAFETY: the mapping replaces nothing, and the other two calls are within it.
        unsafe {
            let start = mm::mmap_anonymous(at, MAPPED_BYTES, ProtFlags::empty(), flags)?;
            mm::mprotect(
                start.byte_add(GUARD_BYTES),
                STACK_BYTES,
                MprotectFlags::READ | MprotectFlags::WRITE,
            )
            .inspect_err(|_| _ = mm::munmap(start, MAPPED_BYTES))?;
            Ok(Self(start.expose_provenance()))
        }
    }

    /// What `r15` is while it is empty.
    pub fn end(&self) -> usize {
        self.0 + GUARD_BYTES + STACK_BYTES
    }

    /// With its guards.
    pub fn addresses(&self) -> Range<usize> {
        self.0..self.0 + MAPPED_BYTES
    }
}

impl Drop for ReturnStack {
    fn drop(&mut self) {
        let mut spare = SPARE.lock();
        if spare.len() < MAX_SPARE {
            return berth_pool::heap::unmeasured(|| spare.push(self.0));
        }
        drop(spare);
        // SAFETY: the mapping is ours, and its guest has ended. A failure only leaks.
        let _ = unsafe { mm::munmap(ptr::with_exposed_provenance_mut(self.0), MAPPED_BYTES) };
    }
}
