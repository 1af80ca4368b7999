//! Discarding and fencing pages, with the newest call that the kernel has.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::{io, ptr};

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use rustix::param::page_size;

use crate::{Error, Feature, Kernel};

/// From `asm-generic/mman-common.h`, Linux 6.13.
const MADV_GUARD_INSTALL: c_int = 102;

fn pointer(range: &Range<usize>) -> *mut c_void {
    ptr::with_exposed_provenance_mut(range.start)
}

/// Frees the private pages of `ranges`, which then read as zeros or as the file behind them.
///
/// # Safety
/// The ranges must belong to the caller, with no live reference into them.
pub(super) unsafe fn discard(kernel: &Kernel, ranges: &[Range<usize>]) -> Result<(), Error> {
    if let Some(process) = kernel.process().filter(|_| ranges.len() > 1)
        // SAFETY: the caller vouches for the ranges.
        && unsafe { discard_list(process, ranges) }
    {
        return Ok(());
    }
    // Discarding twice is harmless, so this also finishes a list that stopped part-way.
    for range in ranges.iter().filter(|range| !range.is_empty()) {
        // SAFETY: the caller vouches for the ranges.
        unsafe { mm::madvise(pointer(range), range.len(), Advice::LinuxDontNeed) }
            .map_err(Error::during("discarding pages"))?;
    }
    Ok(())
}

/// Discards `ranges` in one call, and says whether all of them were done.
///
/// # Safety
/// As for [`discard`]; `process` must be this process.
unsafe fn discard_list(process: &OwnedFd, ranges: &[Range<usize>]) -> bool {
    let entry =
        |range: &Range<usize>| libc::iovec { iov_base: pointer(range), iov_len: range.len() };
    let list: Vec<libc::iovec> = ranges.iter().map(entry).collect();
    // SAFETY: the kernel only reads `list`, and the caller vouches for the ranges in it.
    let done = unsafe {
        libc::syscall(
            libc::SYS_process_madvise,
            process.as_raw_fd(),
            list.as_ptr(),
            list.len(),
            libc::MADV_DONTNEED,
            0,
        )
    };
    usize::try_from(done) == Ok(ranges.iter().map(Range::len).sum())
}

/// Makes `range` fault for good. Markers do that without using up one of the process's mappings.
///
/// # Safety
/// The range must belong to the caller and hold no data.
pub(super) unsafe fn fence(kernel: &Kernel, range: Range<usize>) -> Result<(), Error> {
    // SAFETY: the caller vouches for the range.
    let result = unsafe {
        if kernel.has(Feature::GuardMarkers) {
            install_markers(&range)
        } else {
            mm::mprotect(pointer(&range), range.len(), MprotectFlags::empty()).map_err(Into::into)
        }
    };
    result.map_err(Error::during("fencing a stack"))
}

/// # Safety
/// As for [`fence`].
unsafe fn install_markers(range: &Range<usize>) -> io::Result<()> {
    // SAFETY: the caller vouches for the range.
    match unsafe { libc::madvise(pointer(range), range.len(), MADV_GUARD_INSTALL) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Whether `process_madvise` discards this process's pages (Linux 6.13).
pub(crate) fn lists_work(process: &OwnedFd) -> bool {
    with_written_page(|page| {
        // SAFETY: the page is ours alone, and stays mapped until this closure returns.
        unsafe {
            discard_list(process, std::slice::from_ref(&page))
                && pointer(&page).cast::<u8>().read_volatile() == 0
        }
    })
}

/// Whether `madvise` installs guard markers (Linux 6.13).
pub(crate) fn markers_work() -> bool {
    with_written_page(|page| {
        // SAFETY: the page is ours alone. Only the kernel reads it afterwards, and it reports a
        // marker as an error; an emulator that ignores unknown advice would read it happily.
        unsafe { install_markers(&page) }.is_ok() && !kernel_can_read(page.start)
    })
}

/// Whether this thread may read at `address`. The kernel does the reading, so a fault is an error.
pub(crate) fn kernel_can_read(address: usize) -> bool {
    let mut set = [0_u64];
    // SAFETY: the kernel checks the address and reads 8 bytes from it. It then refuses the invalid
    // first argument, so it changes no signal mask.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address, set.as_mut_ptr(), 8) };
    io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

/// Lends `probe` the addresses of one new page whose first byte has been written.
pub(super) fn with_written_page(probe: impl FnOnce(Range<usize>) -> bool) -> bool {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel picks a free address, and the page is unmapped only after its last use.
    unsafe {
        let Ok(page) = mm::mmap_anonymous(ptr::null_mut(), page_size(), access, MapFlags::PRIVATE)
        else {
            return false;
        };
        page.cast::<u8>().write_volatile(1);
        let start = page.expose_provenance();
        let works = probe(start..start + page_size());
        let _ = mm::munmap(page, page_size());
        works
    }
}
