//! Replaces a part of a slab's mapping, which is the one call whose failure can cost a slot for good.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::io::Errno;
use rustix::mm::{self, MapFlags, MprotectFlags, MsyncFlags, ProtFlags};
use rustix::param::page_size;

use super::sealed::Sealed;
use super::slab::LAZY;
use crate::{Error, Key};

/// After a failure, no further slot is put at risk until the kernel has been seen to make a mapping again.
#[derive(Default)]
pub(crate) struct Remapping {
    is_failing: AtomicBool,
}

impl Remapping {
    /// Fails, and changes nothing, if [`Self::replace`] is likely to.
    pub(super) fn check(&self) -> Result<(), Error> {
        if self.is_failing.load(Relaxed) {
            rehearse().map_err(Error::during("mapping memory"))?;
            self.is_failing.store(false, Relaxed);
        }
        Ok(())
    }

    /// Maps `file`, or else zeros, in place of what is there. `key` is that of the slot.
    ///
    /// # Safety
    /// The range must belong to the caller, with no live reference into it. After a failure it no longer does.
    pub(super) unsafe fn replace(
        &self,
        at: *mut c_void,
        len: usize,
        (access, flags): (ProtFlags, MapFlags),
        file: Option<&Sealed>,
        key: Option<Key>,
    ) -> Result<(), Error> {
        let flags = flags | LAZY | MapFlags::FIXED;
        // SAFETY: the caller vouches for the range.
        let mapped = unsafe {
            match file {
                Some(file) => mm::mmap(at, len, access, flags, file.fd(), 0),
                None => mm::mmap_anonymous(at, len, access, flags),
            }
        };
        let Err(error) = mapped else { return Ok(()) };
        // SAFETY: this is the range of the failed call.
        if key.is_some() && unsafe { leaves_hole(at, len) } {
            eprintln!(
                "berth: the kernel has left a hole among the striped slots, and will not close it"
            );
            std::process::abort();
        }
        // Only now, or another thread's rehearsal could land in the hole.
        self.is_failing.store(true, Relaxed);
        Err(Error::during("remapping a slot")(error))
    }
}

/// Makes a mapping and splits it, as replacing the middle of a slab does.
fn rehearse() -> rustix::io::Result<()> {
    let (page, len) = (page_size(), 3 * page_size());
    // SAFETY: the kernel picks a free address, and the other two calls stay within that mapping.
    unsafe {
        let at = mm::mmap_anonymous(ptr::null_mut(), len, ProtFlags::empty(), LAZY)?;
        let split = mm::mprotect(at.byte_add(page), page, MprotectFlags::READ);
        mm::munmap(at, len).and(split)
    }
}

/// Closes the hole that a failed `mmap` may have left, and says whether one remains. Guests in the striped slots
/// nearby could reach whatever the process mapped there next.
///
/// # Safety
/// The range must be that of the failed call.
unsafe fn leaves_hole(at: *mut c_void, len: usize) -> bool {
    // SAFETY: the first call replaces nothing, and the last changes nothing. The second cannot tell our old
    // mapping from one with which another thread has filled the whole hole since. It makes either fault,
    // so such a thread ends the process at its first access, unless it protects the range anew.
    unsafe {
        mm::mmap_anonymous(at, len, ProtFlags::empty(), LAZY | MapFlags::FIXED_NOREPLACE).is_err()
            && mm::mprotect(at, len, MprotectFlags::empty()).is_err()
            && mm::msync(at, len, MsyncFlags::ASYNC) == Err(Errno::NOMEM)
    }
}
