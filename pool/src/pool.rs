//! A pool of memory slots of one size and layout.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::geometry::Geometry;
use crate::ledger::Taken;
use crate::shard::Shards;
use crate::{Budget, Error, Feature, Image, Kernel, Layout, Slot, Stats};

/// How many other slots one request may tear down for their mappings.
const MAX_RECLAIMS: usize = 8;

/// How slots are cleaned after use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cleaning {
    /// `Copy` where the kernel allows it, and otherwise `Teardown`.
    #[default]
    Auto,
    /// Restore the written pages and keep them resident, within the caps. Tear down beyond them.
    Copy,
    /// Give all pages back to the kernel, in batches.
    Teardown,
}

/// The size and habits of a pool.
#[derive(Clone)]
pub struct Options {
    /// The calls that the pool may use.
    pub kernel: Arc<Kernel>,
    /// How many slots to reserve.
    pub slots: usize,
    /// How many threads take slots.
    pub workers: usize,
    /// How slots are cleaned.
    pub cleaning: Cleaning,
    /// How many dirty slots make a full batch.
    pub batch: usize,
    /// The most that one warm slot keeps resident.
    pub keep_slot_bytes: usize,
    /// The bytes that all warm slots keep resident. Pools made from clones of these options share it.
    pub kept: Arc<Budget>,
}

impl Options {
    /// The defaults, for one worker.
    pub fn new(kernel: Arc<Kernel>, slots: usize) -> Self {
        Self {
            kernel,
            slots,
            workers: 1,
            cleaning: Cleaning::Auto,
            batch: 64,
            keep_slot_bytes: 16 << 20,
            kept: Budget::new(256 << 20),
        }
    }

    /// Whether written pages are restored, which rewinding a slot needs too.
    pub fn copies(&self) -> bool {
        self.cleaning != Cleaning::Teardown && self.kernel.has(Feature::PagemapScan)
    }
}

/// Slots that were reserved together and are committed as they are touched.
pub struct Pool {
    geometry: Geometry,
    shards: Shards,
}

impl Pool {
    /// Reserves the address space of all the slots.
    pub fn new(layout: Layout, options: &Options) -> Result<Self, Error> {
        if options.cleaning == Cleaning::Copy && !options.kernel.has(Feature::PagemapScan) {
            return Err(Error::NoScan);
        }
        let geometry = Geometry::of_memories(layout, options.slots, options.kernel.keys().len())?;
        Ok(Self { geometry, shards: Shards::reserve(geometry, options)? })
    }

    /// The most that a slot can grow to.
    pub fn capacity(&self) -> usize {
        self.geometry.capacity
    }

    /// Hands out a slot that holds exactly `image`. `worker` numbers the calling thread.
    pub fn take(&self, worker: usize, image: &Arc<Image>) -> Result<Slot, Error> {
        self.geometry.admit(image.size())?;
        for _ in 0..MAX_RECLAIMS {
            match self.take_once(worker, image) {
                Err(Error::Mappings) if self.shards.give_up_mappings() => {}
                result => return result,
            }
        }
        Err(Error::Mappings)
    }

    fn take_once(&self, worker: usize, image: &Arc<Image>) -> Result<Slot, Error> {
        let (shard, taken) = self.shards.take(worker, image.owner())?;
        let (prepared, extent, inherited) = match taken {
            Taken::Warm(mut extent, resident) => (extent.resize(image.size()), extent, resident),
            Taken::Free(mut extent) => (image.install(&mut extent), extent, 0),
        };
        match prepared {
            Ok(()) => {
                Ok(Slot::new(shard, extent, image.clone(), self.geometry.capacity, inherited))
            }
            Err(Error::Mappings) => {
                shard.ledger.lock().put_free(extent);
                Err(Error::Mappings)
            }
            Err(error) => {
                shard.ledger.lock().put_broken(extent);
                Err(error)
            }
        }
    }

    /// Tears down the dirty slots, and the warm ones that have not been used for `idle`.
    pub fn sweep(&self, idle: Duration) {
        self.shards.sweep(idle);
    }

    /// Counts the slots.
    pub fn stats(&self) -> Stats {
        self.shards.stats()
    }
}
