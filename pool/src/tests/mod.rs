//! Tests of the pool through its public interface.

mod behaviour;
mod model;

use std::io::Write;
use std::os::unix::net::UnixStream;

use crate::{Cleaning, Feature, Kernel, Layout, Options};

const PAGE: usize = 64 << 10;
const CAPACITY: usize = 96 * PAGE;
const LAYOUTS: [Layout; 2] = [Layout::Packed { capacity: CAPACITY }, Layout::Guarded];

/// Options for each cleaning method on this kernel, and for a kernel without the newer calls.
fn every_cleaning(slots: usize) -> Vec<Options> {
    let kernel = Kernel::probe(&[]);
    let mut all = vec![
        Options { cleaning: Cleaning::Teardown, ..Options::new(kernel.clone(), slots) },
        Options::new(Kernel::probe(&Feature::ALL), slots),
    ];
    all.extend(copying(slots));
    all
}

fn copying(slots: usize) -> Option<Options> {
    let kernel = Kernel::probe(&[]);
    if !kernel.has(Feature::PagemapScan) {
        // Not through `eprintln!`, which the test harness hides.
        writeln!(std::io::stderr(), "skipped: copy-back, since this kernel has no PAGEMAP_SCAN")
            .unwrap();
        return None;
    }
    Some(Options { cleaning: Cleaning::Copy, ..Options::new(kernel, slots) })
}

/// Whether the byte at `address` can be read. The kernel does the reading, so a fault is an error.
#[allow(unsafe_code)]
fn readable(address: usize) -> bool {
    use std::os::fd::AsRawFd;
    let (socket, _peer) = UnixStream::pair().unwrap();
    // SAFETY: the kernel checks the address, and only reads from it.
    unsafe { libc::write(socket.as_raw_fd(), std::ptr::with_exposed_provenance(address), 1) == 1 }
}
