//! One reservation of address space, and the right to each of its slots.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use rustix::param::page_size;

use super::extent::Extent;
use crate::geometry::{Geometry, Protection};
use crate::{Error, Feature, GUARD_BYTES, Kernel};

/// Without `NORESERVE`, the kernel would refuse to promise terabytes that are never touched.
pub(super) const LAZY: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

/// A mapping that lives until its last [`Extent`] is gone.
pub(crate) struct Slab {
    pub(super) start: usize,
    /// Where the mapping starts, which is earlier if the slab had to be aligned.
    reserved: usize,
    pub(super) geometry: Geometry,
    pub(super) kernel: Arc<Kernel>,
}

/// The slots of a slab that nobody has used yet. Each is given out once, which is what makes an
/// [`Extent`] the only owner of its range.
pub(crate) struct Untouched {
    slab: Arc<Slab>,
    indices: Range<usize>,
}

impl Slab {
    /// Reserves a slab, and divides its slots into `parts` runs of adjacent ones.
    pub fn reserve(
        geometry: Geometry,
        kernel: &Arc<Kernel>,
        parts: usize,
    ) -> Result<Vec<Untouched>, Error> {
        let len = geometry.total.saturating_add(geometry.slack());
        // SAFETY: the kernel picks a free address, so no existing mapping changes.
        let reserved =
            unsafe { mm::mmap_anonymous(ptr::null_mut(), len, ProtFlags::empty(), LAZY) }
                .map_err(Error::during("reserving address space"))?;
        let start = reserved.wrapping_byte_add(geometry.skip(reserved.addr()));
        let slab = Arc::new(Self {
            start: start.expose_provenance(),
            reserved: reserved.expose_provenance(),
            geometry,
            kernel: kernel.clone(),
        });
        // SAFETY: the range is the mapping just made.
        unsafe { mark_as_guest_memory(reserved, len) }?;
        // SAFETY: the range is the mapping just made, which nothing uses yet.
        unsafe { touch_once(reserved) }.map_err(Error::during("preparing a slab"))?;
        if geometry.protection == Protection::Open {
            let body = start.wrapping_byte_add(GUARD_BYTES);
            let open = MprotectFlags::READ | MprotectFlags::WRITE;
            // SAFETY: the range is inside the mapping just made, which nothing uses yet.
            unsafe { mm::mprotect(body, geometry.total - 2 * GUARD_BYTES, open) }
                .map_err(Error::during("opening a slab"))?;
        }
        let boundary = |part: usize| geometry.slots * part / parts;
        let run =
            |part| Untouched { slab: slab.clone(), indices: boundary(part)..boundary(part + 1) };
        Ok((0..parts).map(run).collect())
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        let start = ptr::with_exposed_provenance_mut(self.reserved);
        // SAFETY: every extent holds the slab, so none is left to use the range. A failure only
        // leaks address space.
        let _ = unsafe { mm::munmap(start, self.geometry.total + self.geometry.slack()) };
    }
}

impl Untouched {
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// Gives out the lowest slot that is left.
    pub fn claim(&mut self) -> Option<Result<Extent, Error>> {
        let Slab { geometry, kernel, .. } = &*self.slab;
        let splits = geometry.is_fenced() && !kernel.has(Feature::GuardMarkers);
        let fence = match (splits && self.len() > 0).then(|| kernel.fence_mappings()).transpose() {
            Ok(fence) => fence,
            Err(error) => return Some(Err(error)),
        };
        let index = self.indices.clone().next()?;
        // SAFETY: the runs of one slab do not overlap, and an index leaves `indices` with its extent.
        let extent = unsafe { Extent::new(self.slab.clone(), index, fence) };
        Some(extent.inspect(|_| self.indices.start += 1))
    }
}

/// Linux merges two mappings only if they share the record that it makes at a mapping's first write.
/// Writing to the slab while it is whole gives all its later pieces the same one.
///
/// # Safety
/// `start` must be the first page of an inaccessible mapping that belongs to the caller.
unsafe fn touch_once(start: *mut c_void) -> rustix::io::Result<()> {
    // SAFETY: the caller vouches for the page, which is writable just while it is written.
    unsafe {
        mm::mprotect(start, page_size(), MprotectFlags::READ | MprotectFlags::WRITE)?;
        start.cast::<u8>().write_volatile(0);
        mm::madvise(start, page_size(), Advice::LinuxDontNeed)?;
        mm::mprotect(start, page_size(), MprotectFlags::empty())
    }
}

/// Keeps a range out of huge pages, which would turn one written byte into 2 MiB to restore, and
/// out of core dumps.
///
/// # Safety
/// The range must belong to the caller.
pub(super) unsafe fn mark_as_guest_memory(start: *mut c_void, len: usize) -> Result<(), Error> {
    for advice in [Advice::LinuxNoHugepage, Advice::LinuxDontDump] {
        // SAFETY: neither advice changes the contents of the caller's range.
        match unsafe { mm::madvise(start, len, advice) } {
            // A kernel built without huge pages does not know the advice, and does not need it.
            Ok(()) | Err(rustix::io::Errno::INVAL) => {}
            Err(error) => return Err(Error::during("marking guest memory")(error)),
        }
    }
    Ok(())
}
