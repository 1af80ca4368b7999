//! Asks the kernel which pages of a range have been written (`PAGEMAP_SCAN`, Linux 6.7).

use std::fs::File;
use std::io;
use std::ops::Range;

use rustix::ioctl::{self, Opcode, Updater, opcode};

use super::advise::with_written_page;

// Page categories, from `linux/fs.h`.
const FILE: u64 = 1 << 2;
const PRESENT: u64 = 1 << 3;
const SWAPPED: u64 = 1 << 4;
const ZERO_PAGE: u64 = 1 << 5;

const SCAN: Opcode = opcode::read_write::<Request>(b'f', 16);

/// How many runs of pages one call can report.
const RUNS: usize = 128;

/// `struct pm_scan_arg`. Addresses are `usize`, as Berth runs only on 64-bit hosts.
#[repr(C)]
struct Request {
    size: usize,
    flags: u64,
    start: usize,
    end: usize,
    walk_end: usize,
    runs: *mut Run,
    runs_len: usize,
    max_pages: usize,
    inverted: u64,
    all_of: u64,
    any_of: u64,
    reported: u64,
}

const _: () = assert!(size_of::<Request>() == 96, "Berth needs a 64-bit host");

/// `struct page_region`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Run {
    start: usize,
    end: usize,
    categories: u64,
}

/// This process's page map.
pub(crate) struct Pagemap(File);

impl Pagemap {
    /// Opens the page map if a scan of it finds a page that is known to be written.
    pub fn open() -> Option<Self> {
        let pagemap = Self(File::open("/proc/self/pagemap").ok()?);
        let works = with_written_page(|page| {
            let mut found = None;
            pagemap.scan(page.clone(), 1, |run| found = Some(run)).is_ok() && found == Some(page)
        });
        works.then_some(pagemap)
    }

    /// Reports the runs of private pages in `addresses`, in order, and stops after about
    /// `max_pages`. Returns the address up to which the report is complete.
    pub fn scan(
        &self,
        addresses: Range<usize>,
        max_pages: usize,
        mut found: impl FnMut(Range<usize>),
    ) -> io::Result<usize> {
        let mut runs = [Run::default(); RUNS];
        let mut request = Request {
            size: size_of::<Request>(),
            flags: 0,
            start: addresses.start,
            end: addresses.end,
            walk_end: 0,
            runs: runs.as_mut_ptr(),
            runs_len: RUNS,
            max_pages,
            // A page holds private data if it exists, in memory or in swap, and is neither the
            // image's own page nor the shared page of zeros.
            inverted: FILE | ZERO_PAGE,
            all_of: FILE | ZERO_PAGE,
            any_of: PRESENT | SWAPPED,
            reported: 0,
        };
        // SAFETY: `Request` has the layout that the opcode names. With no flags, the kernel writes
        // only `walk_end` and at most `runs_len` entries of `runs`, which outlives the call.
        unsafe { ioctl::ioctl(&self.0, Updater::<SCAN, Request>::new(&mut request)) }?;
        if request.walk_end <= addresses.start || request.walk_end > addresses.end {
            return Err(io::Error::other("the scan made no progress"));
        }
        // The entries that the kernel did not fill are still empty.
        runs.iter().take_while(|run| run.end != 0).for_each(|run| found(run.start..run.end));
        Ok(request.walk_end)
    }
}
