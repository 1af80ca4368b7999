//! Sole ownership of one slot's address range, and every change to its pages.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;
use std::{ptr, slice};

use rustix::io::Errno;
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};
use rustix::param::page_size;

use super::sealed::Sealed;
use super::slab::{Slab, mark_as_guest_memory};
use super::{advise, keys};
use crate::geometry::{Geometry, Protection};
use crate::{Claim, Error, Feature, Kernel, Key, Owner};

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// One slot's range. After any method fails, the state of the range is unknown: [`Extent::mend`] it
/// or, if it [is lost](Extent::is_lost), retire it.
pub(crate) struct Extent {
    slab: Arc<Slab>,
    index: usize,
    start: usize,
    /// The first `accessible` bytes are mapped readable and writable.
    accessible: usize,
    /// No page at or beyond this offset has been touched since the last teardown.
    high_water: usize,
    /// The file that is mapped in, if any. It lies within `accessible`.
    file: Option<(Owner, Range<usize>, Claim)>,
    /// Whose code is mapped below the slot, if any, and its length.
    code: Option<(Owner, usize, Claim)>,
    /// The key of every accessible page, in a striped slab.
    key: Option<Key>,
    /// The mappings that its fence takes or, unless the slab is open, its accessible part.
    mappings: Option<Claim>,
    is_lost: bool,
}

impl Extent {
    /// # Safety
    /// No other extent may ever have been made for this slot.
    pub(super) unsafe fn new(
        slab: Arc<Slab>,
        index: usize,
        fence: Option<Claim>,
    ) -> Result<Self, Error> {
        let geometry = slab.geometry;
        let start = slab.start + geometry.offset(index);
        let accessible = match geometry.protection {
            Protection::Open => geometry.capacity,
            Protection::Exact | Protection::Keyed(_) => 0,
        };
        if geometry.is_fenced() {
            // SAFETY: the gap below a slot holds no data, and only this slot's extent touches it.
            unsafe { advise::fence(&slab.kernel, start - geometry.gap..start) }?;
        }
        let key = geometry.colour(index).map(|colour| slab.kernel.keys()[colour]);
        Ok(Self {
            slab,
            index,
            start,
            accessible,
            high_water: 0,
            file: None,
            code: None,
            key,
            mappings: fence,
            is_lost: false,
        })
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
        self.file.as_ref().map(|(owner, ..)| *owner)
    }

    /// Whether an `mmap` on it has failed. That can leave a hole, which someone else may have mapped since.
    pub fn is_lost(&self) -> bool {
        self.is_lost
    }

    pub fn key(&self) -> Option<Key> {
        self.key
    }

    pub fn kernel(&self) -> &Kernel {
        &self.slab.kernel
    }

    fn at(&self, offset: usize) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.start + offset)
    }

    /// Lends `range` to `work`, with the slot's key allowed.
    pub fn with_bytes<T>(&mut self, range: Range<usize>, work: impl FnOnce(&mut [u8]) -> T) -> T {
        assert!(range.start <= range.end && range.end <= self.accessible.min(self.high_water));
        let start = self.at(range.start).cast();
        // SAFETY: the range is mapped and writable, as just checked, and `&mut self` on its only
        // owner keeps every other reference out. The slice cannot outlive the right to its key.
        Key::only(self.key, || work(unsafe { slice::from_raw_parts_mut(start, range.len()) }))
    }

    /// Claims the mappings that making it accessible takes. A failure changes nothing.
    pub fn occupy(&mut self) -> Result<(), Error> {
        if self.slab.geometry.protection != Protection::Open && self.mappings.is_none() {
            self.mappings = Some(self.slab.kernel.split_mapping()?);
        }
        Ok(())
    }

    /// Whether [`Extent::vacate`] would give back any mapping.
    pub fn is_occupied(&self) -> bool {
        self.file.is_some()
            || self.code.is_some()
            || self.slab.geometry.protection != Protection::Open && self.mappings.is_some()
    }

    /// Whether the kernel has been making mappings lately.
    pub fn can_remap(&self) -> bool {
        self.slab.kernel.remapping().check().is_ok()
    }

    /// Makes an extent that has no private pages one with its slab's mapping again.
    pub fn vacate(&mut self) -> Result<(), Error> {
        if self.slab.geometry.protection == Protection::Open {
            return self.unmap();
        }
        self.set_code(None)?;
        self.renew()
    }

    /// Makes it as good as untouched, whatever a failure has left in it.
    pub fn mend(&mut self) -> Result<(), Error> {
        if let room @ 1.. = self.slab.geometry.code_room() {
            self.remap(self.start - room..self.start, ProtFlags::empty(), None)?;
            self.code = None;
        }
        self.renew()
    }

    /// Gives the whole slot a new mapping, like the one that its slab began with.
    fn renew(&mut self) -> Result<(), Error> {
        let Geometry { capacity, protection, .. } = self.slab.geometry;
        let is_open = protection == Protection::Open;
        let access = if is_open { READ_WRITE } else { ProtFlags::empty() };
        self.remap(self.start..self.start + capacity, access, None)?;
        (self.file, self.high_water) = (None, 0);
        if !is_open {
            (self.accessible, self.mappings) = (0, None);
        }
        Ok(())
    }

    /// Replaces what is at `addresses` with zeros, or with `file`.
    fn remap(
        &mut self,
        addresses: Range<usize>,
        access: ProtFlags,
        file: Option<&Sealed>,
    ) -> Result<(), Error> {
        let at = self.place(addresses.clone(), access, MapFlags::empty(), file)?;
        // SAFETY: the range is the mapping just made.
        unsafe { mark_as_guest_memory(at, addresses.len()) }
    }

    /// The same, for pages that will hold nothing that a guest writes. Gives their start.
    fn place(
        &mut self,
        addresses: Range<usize>,
        access: ProtFlags,
        flags: MapFlags,
        file: Option<&Sealed>,
    ) -> Result<*mut c_void, Error> {
        let (geometry, remapping) = (self.slab.geometry, self.slab.kernel.remapping());
        assert!(self.start - geometry.code_room() <= addresses.start);
        assert!(
            addresses.start <= addresses.end && addresses.end <= self.start + geometry.capacity
        );
        if self.is_lost {
            return Err(Error::during("remapping a lost slot")(Errno::FAULT));
        }
        remapping.check()?;
        let (at, len) = (ptr::with_exposed_provenance_mut(addresses.start), addresses.len());
        // SAFETY: the range is within the slot or its room for code, as just checked. Only this extent touches
        // those, and `&mut self` rules out a live slice or running code. The seals keep a file's size and
        // contents fixed, so its mapping never faults or changes.
        let placed = unsafe { remapping.replace(at, len, (access, flags), file, self.key) };
        placed.map(|()| at).inspect_err(|_| self.is_lost = true)
    }

    /// Makes the first `len` bytes usable and, unless the slab is open, the rest of the slot fault.
    pub fn resize(&mut self, len: usize) -> Result<(), Error> {
        self.slab.geometry.admit(len)?;
        assert!(self.file.as_ref().is_none_or(|(_, file, _)| file.end <= len));
        self.high_water = self.high_water.max(len);
        if self.slab.geometry.protection == Protection::Open || len == self.accessible {
            return Ok(());
        }
        self.protect(len.min(self.accessible)..len.max(self.accessible), len > self.accessible)?;
        self.accessible = len;
        Ok(())
    }

    fn protect(&mut self, range: Range<usize>, open: bool) -> Result<(), Error> {
        assert!(range.start <= range.end && range.end <= self.slab.geometry.capacity);
        let (at, access) = (self.at(range.start), MprotectFlags::READ | MprotectFlags::WRITE);
        // SAFETY: the range is within the slot, as just checked, and `&mut self` rules out a live slice.
        let result = unsafe {
            match self.key {
                Some(key) => keys::protect(at, range.len(), open.then_some(key)),
                None if open => mm::mprotect(at, range.len(), access).map_err(Into::into),
                None => mm::mprotect(at, range.len(), MprotectFlags::empty()).map_err(Into::into),
            }
        };
        result.map_err(Error::during("protecting a slot"))
    }

    /// Maps `file` copy-on-write at `offset`, which takes `mappings`.
    pub fn map(
        &mut self,
        owner: Owner,
        file: &Sealed,
        offset: usize,
        mappings: Claim,
    ) -> Result<(), Error> {
        assert!(self.file.is_none());
        let range = offset..offset + file.bytes().len();
        self.file = Some((owner, range.clone(), mappings));
        self.replace(range, Some(file))
    }

    /// Makes `code` all that is executable in the slot's window. After [`Error::Mappings`], nothing is.
    pub fn set_code(&mut self, code: Option<(Owner, &Sealed)>) -> Result<(), Error> {
        if self.code.as_ref().map(|(owner, ..)| *owner) == code.map(|(owner, _)| owner) {
            return Ok(());
        }
        let room = self.slab.geometry.code_room();
        let start = self.start - room;
        if let Some((_, len, _)) = self.code {
            self.remap(start..start + len, ProtFlags::empty(), None)?;
            self.code = None;
        }
        let Some((owner, file)) = code else { return Ok(()) };
        let len = file.bytes().len();
        if len > room {
            return Err(Error::TooLarge { wanted: len, capacity: room });
        }
        self.code = Some((owner, len, self.slab.kernel.split_mapping()?));
        self.remap(start..start + len, ProtFlags::READ | ProtFlags::EXEC, Some(file))
    }

    /// Makes `bytes` executable, `offset` into the room for code, with `filler` on the rest of their pages. Those
    /// must be above any that were added before. It lasts until the next [`Extent::set_code`].
    pub fn add_code(&mut self, offset: usize, bytes: &[u8], filler: u8) -> Result<(), Error> {
        let (room, before) = (self.slab.geometry.code_room(), offset % page_size());
        let (first, len) = (offset - before, (before + bytes.len()).next_multiple_of(page_size()));
        if first + len > room {
            return Err(Error::TooLarge { wanted: first + len, capacity: room });
        }
        if self.code.is_none() {
            // Remapping all the room frees its page tables too.
            self.code = Some((Owner::unique(), room, self.slab.kernel.split_mapping()?));
        }
        let start = self.start - room + first;
        let at = self.place(start..start + len, READ_WRITE, MapFlags::POPULATE, None)?;
        // SAFETY: the range has just been mapped writable, only this extent touches it, and `&mut self` rules
        // out that it is being run. It is never both writable and executable.
        unsafe {
            let (head, rest) = slice::from_raw_parts_mut(at.cast::<u8>(), len).split_at_mut(before);
            let (body, tail) = rest.split_at_mut(bytes.len());
            head.fill(filler);
            body.copy_from_slice(bytes);
            tail.fill(filler);
            mm::mprotect(at, len, MprotectFlags::READ | MprotectFlags::EXEC)
                .map_err(Error::during("placing a slot's code"))
        }
    }

    /// Puts zeros where the file was. Discarding pages would only bring the file's contents back.
    pub fn unmap(&mut self) -> Result<(), Error> {
        if let Some((_, range, _)) = &self.file {
            self.replace(range.clone(), None)?;
            self.file = None;
        }
        Ok(())
    }

    fn replace(&mut self, range: Range<usize>, file: Option<&Sealed>) -> Result<(), Error> {
        assert!(range.start <= range.end && range.end <= self.accessible);
        // A new mapping has no key, so a neighbour could reach it if it were accessible at once.
        let access = if self.key.is_some() { ProtFlags::empty() } else { READ_WRITE };
        self.remap(self.start + range.start..self.start + range.end, access, file)?;
        if self.key.is_some() { self.protect(range, true) } else { Ok(()) }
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

    /// Gives a lost range up for good. Its slab must never be unmapped either.
    pub fn retire(self) {
        std::mem::forget(self);
    }
}
