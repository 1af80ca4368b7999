//! The low 4 GiB of the address space, which is all that a segment can cover.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ops::Range;
use std::{io, ptr};

use berth_pool::heap::unmeasured;
use parking_lot::Mutex;
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags};

/// Above the tables of `lfi`. A program that is position independent has nothing of its own here.
const ROOM: Range<usize> = 16 << 20..(1 << 32) - (64 << 10);

/// The start and the end of each part that is taken.
static TAKEN: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

fn full() -> io::Error {
    io::Error::other("the tenant's sandboxes have taken the 4 GiB that segments can reach")
}

/// Whole pages, all mapped, which are inaccessible until they are [opened](Self::protect).
pub(super) struct Low(Range<usize>);

impl Low {
    /// The lowest that fits.
    pub fn take(len: usize) -> io::Result<Self> {
        let mut taken = TAKEN.lock();
        let starts = [ROOM.start].into_iter().chain(taken.values().copied());
        let ends = taken.keys().copied().chain([ROOM.end]);
        let (start, _) =
            starts.zip(ends).find(|(start, end)| end - start >= len).ok_or_else(full)?;
        map(start..start + len)?;
        unmeasured(|| taken.insert(start, start + len));
        Ok(Self(start..start + len))
    }

    pub fn start(&self) -> usize {
        self.0.start
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn at(&self, offset: usize) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0.start + offset)
    }

    /// Lengthens it where it is, if there is room.
    pub fn extend(&mut self, len: usize) -> io::Result<()> {
        let (mut taken, end) = (TAKEN.lock(), self.0.start + len);
        let next = taken.range(self.0.start + 1..).next().map_or(ROOM.end, |(&next, _)| next);
        if end > next {
            return Err(full());
        }
        map(self.0.end..end)?;
        taken.insert(self.0.start, end);
        self.0.end = end;
        Ok(())
    }

    pub fn protect(&mut self, part: Range<usize>, access: MprotectFlags) -> io::Result<()> {
        assert!(part.start <= part.end && part.end <= self.len());
        // SAFETY: the range is ours, as just checked, and `&mut self` rules out a live slice.
        Ok(unsafe { mm::mprotect(self.at(part.start), part.len(), access) }?)
    }

    /// Moves the pages of `part`, which is within one mapping, to the same part of `other`. They leave a hole.
    pub fn move_to(&mut self, other: &mut Self, part: Range<usize>) -> io::Result<()> {
        assert!(part.start <= part.end && part.end <= self.len().min(other.len()));
        let (from, to) = (self.at(part.start), other.at(part.start));
        // SAFETY: both ranges are ours, as just checked, and `&mut` rules out a live slice of either.
        unsafe { mm::mremap_fixed(from, part.len(), part.len(), MremapFlags::MAYMOVE, to) }?;
        Ok(())
    }

    /// Gives up all but the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        assert!(len <= self.len());
        // SAFETY: the range is ours, as just checked, and `&mut self` rules out a live slice.
        let is_gone =
            len == self.len() || unsafe { mm::munmap(self.at(len), self.len() - len) }.is_ok();
        // What could not be unmapped stays taken for good, since `map` would refuse it.
        unmeasured(|| {
            let mut taken = TAKEN.lock();
            if !self.0.is_empty() {
                taken.remove(&self.0.start);
            }
            let end = self.0.start + len;
            taken.extend(
                (len > 0)
                    .then_some((self.0.start, end))
                    .into_iter()
                    .chain((!is_gone).then_some((end, self.0.end))),
            );
            self.0.end = end;
        });
    }
}

impl Drop for Low {
    fn drop(&mut self) {
        self.truncate(0);
    }
}

fn map(range: Range<usize>) -> io::Result<()> {
    let (at, flags) =
        (ptr::without_provenance_mut(range.start), MapFlags::PRIVATE | MapFlags::NORESERVE);
    // SAFETY: the mapping replaces nothing, and the advice changes no contents.
    unsafe {
        let at = mm::mmap_anonymous(
            at,
            range.len(),
            ProtFlags::empty(),
            flags | MapFlags::FIXED_NOREPLACE,
        )?;
        // One written byte would otherwise take 2 MiB. A kernel that refuses has no such pages.
        let _ = mm::madvise(at, range.len(), Advice::LinuxNoHugepage);
    }
    Ok(())
}
