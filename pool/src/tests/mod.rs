//! Tests of the pool through its public interface.

mod behaviour;
mod model;
mod scarcity;
mod stripes;

use std::io::Write;
use std::sync::Arc;

use crate::sys::advise::kernel_can_read as readable;
use crate::{Cleaning, Error, Feature, Image, Kernel, Layout, Options};

const PAGE: usize = 64 << 10;
const CAPACITY: usize = 96 * PAGE;
const LAYOUTS: [Layout; 2] = [Layout::Packed { capacity: CAPACITY }, Layout::Guarded];
const STRIPED: Layout = Layout::Striped { capacity: 0 };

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
        skip("copy-back and rewind, since this kernel has no PAGEMAP_SCAN");
        return None;
    }
    Some(Options { cleaning: Cleaning::Copy, ..Options::new(kernel, slots) })
}

/// Every layout that a pool with these options can have.
fn layouts(options: &Options) -> Vec<Layout> {
    let striped = options.kernel.has(Feature::ProtectionKeys).then_some(STRIPED);
    LAYOUTS.into_iter().chain(striped).collect()
}

fn skip(what: &str) {
    // Not through `eprintln!`, which the test harness hides.
    writeln!(std::io::stderr(), "skipped: {what}").unwrap();
}

fn new_image<'a>(
    len: usize,
    segments: impl IntoIterator<Item = (usize, &'a [u8])>,
) -> Result<Arc<Image>, Error> {
    Image::new(&Kernel::probe(&[]), len, segments)
}
