//! Sole ownership of one slot's address range, and every change to its pages.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;
use std::{ptr, slice};

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use super::advise;
use super::sealed::Sealed;
use super::slab::{LAZY, Slab, mark_as_guest_memory};
use crate::geometry::Protection;
use crate::{Error, Feature, Owner};

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// One slot's range. After any method fails, the state of the range is unknown: [`Extent::retire`] it.
pub(crate) struct Extent {
    slab: Arc<Slab>,
    index: usize,
    start: usize,
    /// The first `accessible` bytes are mapped readable and writable.
    accessible: usize,
    /// No page at or beyond this offset has been touched since the last teardown.
    high_water: usize,
    /// The file that is mapped in, if any. It lies within `accessible`.
    file: Option<(Owner, Range<usize>)>,
}

impl Extent {
    /// # Safety
    /// No other extent may ever be made for this slot.
    pub(super) unsafe fn new(slab: Arc<Slab>, index: usize) -> Result<Self, Error> {
        let geometry = slab.geometry;
        let start = slab.start + geometry.offset(index);
        let accessible = match geometry.protection {
            Protection::Open => geometry.capacity,
            Protection::Exact => 0,
        };
        if geometry.protection == Protection::Open && geometry.gap > 0 {
            // SAFETY: the gap below a slot holds no data, and only this slot's extent touches it.
            unsafe { advise::fence(&slab.kernel, start - geometry.gap..start) }?;
        }
        Ok(Self { slab, index, start, accessible, high_water: 0, file: None })
    }

    pub fn index(&self) -> usize {
        self.index
    }

    /// The address of the first byte.
    pub fn start(&self) -> usize {
        self.start
    }

    pub fn high_water(&self) -> usize {
        self.high_water
    }

    pub fn mapped_owner(&self) -> Option<Owner> {
        self.file.as_ref().map(|(owner, _)| *owner)
    }

    fn at(&self, offset: usize) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.start + offset)
    }

    pub fn bytes(&mut self, range: Range<usize>) -> &mut [u8] {
        assert!(range.start <= range.end && range.end <= self.accessible.min(self.high_water));
        // SAFETY: the range is mapped and writable, as just checked, and `&mut self` on its only
        // owner keeps every other reference out.
        unsafe { slice::from_raw_parts_mut(self.at(range.start).cast(), range.len()) }
    }

    /// Makes the first `len` bytes usable and, in a guarded slot, the rest of it fault.
    pub fn resize(&mut self, len: usize) -> Result<(), Error> {
        self.slab.geometry.admit(len)?;
        assert!(self.file.as_ref().is_none_or(|(_, file)| file.end <= len));
        self.high_water = self.high_water.max(len);
        if self.slab.geometry.protection == Protection::Open || len == self.accessible {
            return Ok(());
        }
        let (change, flags) = if len > self.accessible {
            (self.accessible..len, MprotectFlags::READ | MprotectFlags::WRITE)
        } else {
            (len..self.accessible, MprotectFlags::empty())
        };
        // SAFETY: both lengths are within the slot, and `&mut self` rules out a live slice.
        unsafe { mm::mprotect(self.at(change.start), change.len(), flags) }
            .map_err(Error::during("resizing a slot"))?;
        self.accessible = len;
        Ok(())
    }

    /// Maps `file` copy-on-write at `offset`.
    pub fn map(&mut self, owner: Owner, file: &Sealed, offset: usize) -> Result<(), Error> {
        let range = offset..offset + file.bytes().len();
        assert!(self.file.is_none() && range.start <= range.end && range.end <= self.accessible);
        let at = self.at(offset);
        // SAFETY: the range is within the slot, as just checked. The seals keep the file's size and
        // contents fixed, so the mapping never faults and never changes underneath its user.
        unsafe { mm::mmap(at, range.len(), READ_WRITE, LAZY | MapFlags::FIXED, file.fd(), 0) }
            .map_err(Error::during("mapping an image"))?;
        self.file = Some((owner, range.clone()));
        // SAFETY: the range is the mapping just made.
        unsafe { mark_as_guest_memory(at, range.len()) }
    }

    /// Puts zeros where the file was. Discarding pages would only bring the file's contents back.
    pub fn unmap(&mut self) -> Result<(), Error> {
        let Some((_, range)) = self.file.take() else { return Ok(()) };
        let at = self.at(range.start);
        // SAFETY: `map` checked that the range is within the slot, and `&mut self` rules out a
        // live slice.
        unsafe {
            mm::mmap_anonymous(at, range.len(), READ_WRITE, LAZY | MapFlags::FIXED)
                .map_err(Error::during("unmapping an image"))?;
            mark_as_guest_memory(at, range.len())
        }
    }

    /// Discards the pages from `offset` up.
    pub fn discard_from(&mut self, offset: usize) -> Result<(), Error> {
        assert!(offset <= self.high_water);
        // SAFETY: `high_water` never exceeds the slot, and `&mut self` rules out a live slice.
        unsafe {
            advise::discard(
                &self.slab.kernel,
                slice::from_ref(&(self.start + offset..self.start + self.high_water)),
            )
        }?;
        self.high_water = offset;
        Ok(())
    }

    /// Discards every page of `extents`, which belong to one slab, in as few calls as it can.
    pub fn discard_all(extents: &mut [Self]) -> Result<(), Error> {
        extents.sort_unstable_by_key(Self::index);
        let Some(slab) = extents.first().map(|first| &first.slab) else { return Ok(()) };
        assert!(extents.iter().all(|extent| Arc::ptr_eq(&extent.slab, slab)));
        // Guarded slots are separate mappings, and a list of them is cheaper than one wide range.
        let merge = slab.geometry.protection == Protection::Open
            || !slab.kernel.has(Feature::ProcessMadvise);
        let runs: Vec<Range<usize>> = extents
            .chunk_by(|low, high| merge && low.index + 1 == high.index)
            .map(|run| run[0].start..run[run.len() - 1].start + run[run.len() - 1].high_water)
            .collect();
        // SAFETY: each run covers only consecutive slots that the caller lent us mutably, and the
        // empty gaps between them.
        unsafe { advise::discard(&slab.kernel, &runs) }?;
        extents.iter_mut().for_each(|extent| extent.high_water = 0);
        Ok(())
    }

    /// Gives the range up for good. A failed `mmap` can leave a hole that someone else then maps, so
    /// the slab must never be unmapped either.
    pub fn retire(self) {
        std::mem::forget(self);
    }
}
