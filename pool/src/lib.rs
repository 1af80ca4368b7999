//! Address space for sandboxes: slabs, slots, images and stacks. Knows no Wasm and no HTTP.
//!
//! A [`Pool`] reserves one slab at start-up and hands out its slots. A [`Slot`] always begins as
//! an exact copy of an [`Image`], and is cleaned before anyone else sees it:
//!
//! ```text
//!            take                  copy back
//!   free ───────────▶ busy ◀──────────────────▶ warm (kept for one image)
//!    ▲                 │        take              │ idle, or evicted
//!    │                 ▼                          │
//!    └───────────── dirty ◀───────────────────────┘
//!   batched teardown
//! ```
//!
//! A holder can also [mark](Slot::mark) a busy slot, and [rewind](Slot::rewind) it to that any number of times.
//!
//! A slot on which a system call fails counts as dirty until it has been mapped anew. If that call was `mmap`
//! itself, the slot is retired and never handed out again.

mod budget;
mod geometry;
mod image;
mod kernel;
mod ledger;
mod pool;
mod rewind;
mod scan;
mod shard;
mod slot;
mod stack;
mod stats;
mod sys;

pub use budget::{Budget, Claim};
pub use geometry::{EDGE_BYTES, GUARD_BYTES, Layout, REACH_BYTES};
pub use image::{Image, Owner};
pub use kernel::{Feature, Kernel};
pub use pool::{Cleaning, Options, Pool};
pub use rewind::Unrestorable;
pub use slot::{Reset, Slot};
pub use stack::{Stack, StackPool};
pub use stats::{BATCH_BUCKETS, Stats};
pub use sys::faults::Watch;
pub use sys::heap;
pub use sys::keys::Key;

/// Why the pool could not do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Every slot is busy or retired.
    #[error("every slot is in use")]
    Exhausted,
    /// Another slot would leave the process too few mappings for its other needs.
    #[error("the process is near its limit of mappings, vm.max_map_count")]
    Mappings,
    /// Images already hold their share of the process's descriptors.
    #[error(
        "loaded functions hold a quarter of the limit on open files; raise it, or lower code.loaded_mib"
    )]
    Descriptors,
    /// Striped slots were asked for on a host that cannot tell them apart.
    #[error(
        "it needs memory protection keys, which the processor or the kernel lacks or pool.without turns off"
    )]
    NoKeys,
    /// The size asked for does not fit.
    #[error("{wanted} bytes do not fit in {capacity}")]
    TooLarge {
        /// The size asked for.
        wanted: usize,
        /// The most that fits.
        capacity: usize,
    },
    /// The size is not a whole number of pages.
    #[error("{0} bytes is not a whole number of pages")]
    Unaligned(usize),
    /// Copy-back was demanded on a kernel that cannot list written pages.
    #[error("cleaning by copy needs PAGEMAP_SCAN (Linux 6.7); choose \"auto\" or \"teardown\"")]
    NoScan,
    /// The kernel refused a call.
    #[error("{call} failed: {source}")]
    Kernel {
        /// What was being done.
        call: &'static str,
        /// The kernel's answer.
        source: std::io::Error,
    },
}

impl Error {
    fn during<E: Into<std::io::Error>>(call: &'static str) -> impl FnOnce(E) -> Self {
        move |source| Self::Kernel { call, source: source.into() }
    }
}

#[cfg(test)]
mod tests;
