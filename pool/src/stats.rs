//! Counts of slots and of their cleaning.

use std::iter::Sum;

use serde::{Deserialize, Serialize};

/// The upper bounds of the buckets in [`Stats::batches`].
pub const BATCH_BUCKETS: [u32; 8] = [1, 2, 4, 8, 16, 32, 64, u32::MAX];

/// A snapshot of one pool, or the sum of several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stats {
    /// Slots that are handed out.
    pub busy: usize,
    /// Slots that are clean and resident, kept for one image.
    pub warm: usize,
    /// Slots that wait for teardown, or to be mended.
    pub dirty: usize,
    /// Slots that anyone may take.
    pub free: usize,
    /// Slots that were given up after `mmap` failed on them.
    pub retired: usize,
    /// The bytes that warm slots keep resident.
    pub warm_bytes: usize,
    /// Slots that their holders rewound, so far. The holders count them.
    pub rewound: u64,
    /// Slots cleaned by copying back, so far.
    pub copied: u64,
    /// Slots cleaned by teardown, so far.
    pub torn_down: u64,
    /// Teardown batches so far, by size; not cumulative.
    pub batches: [u64; BATCH_BUCKETS.len()],
}

impl Stats {
    pub(crate) fn record_batch(&mut self, slots: usize) {
        let bucket = BATCH_BUCKETS.partition_point(|&bound| (bound as usize) < slots);
        self.batches[bucket] += 1;
        self.torn_down += slots as u64;
    }
}

impl Sum for Stats {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |total, part| Self {
            busy: total.busy + part.busy,
            warm: total.warm + part.warm,
            dirty: total.dirty + part.dirty,
            free: total.free + part.free,
            retired: total.retired + part.retired,
            warm_bytes: total.warm_bytes + part.warm_bytes,
            rewound: total.rewound + part.rewound,
            copied: total.copied + part.copied,
            torn_down: total.torn_down + part.torn_down,
            batches: std::array::from_fn(|bucket| total.batches[bucket] + part.batches[bucket]),
        })
    }
}
