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
//! A slot on which any system call fails is retired and never handed out again.

mod geometry;
mod image;
mod kernel;
mod ledger;
mod pool;
mod shard;
mod slot;
mod stack;
mod stats;
mod sys;

pub use geometry::{GUARD_BYTES, Layout, REACH_BYTES};
pub use image::{Image, Owner};
pub use kernel::{Feature, Kernel};
pub use pool::{Cleaning, Options, Pool};
pub use slot::{Reset, Slot};
pub use stack::{Stack, StackPool};
pub use stats::{BATCH_BUCKETS, Stats};
pub use sys::heap;

/// Why the pool could not do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Every slot is busy or retired.
    #[error("every slot is in use")]
    Exhausted,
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
