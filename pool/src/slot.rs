//! A slot in use, and its cleaning afterwards.

use std::ptr;
use std::sync::Arc;

use rustix::param::page_size;

use crate::geometry::{PAGES_PER_TABLE, whole_pages};
use crate::shard::Shard;
use crate::sys::extent::Extent;
use crate::{Cleaning, Error, Image};

/// The most that one step of cleaning restores or discards: a fraction of a millisecond.
const STEP_BYTES: usize = 2 << 20;

/// The most address space that one step scans.
const SCAN_BYTES: usize = 64 << 20;

/// Without a scan, a batch is sized as if one page in this many were resident.
const ASSUMED_SPARSENESS: usize = 16;

/// One memory. Dropping it cleans it at once; [`Slot::reset`] does so in steps.
pub struct Slot {
    reset: Reset,
    start: usize,
    capacity: usize,
}

impl Slot {
    pub(crate) fn new(
        shard: Arc<Shard>,
        extent: Extent,
        image: Arc<Image>,
        capacity: usize,
    ) -> Self {
        let options = &shard.options;
        let stage = match (options.cleaning, options.kernel.pagemap()) {
            (Cleaning::Teardown, _) | (_, None) => Stage::Discard,
            _ => Stage::Restore { done: 0, resident: 0 },
        };
        let start = extent.start();
        Self {
            reset: Reset { shard, extent: Some(extent), len: image.size(), image, stage },
            start,
            capacity,
        }
    }

    /// The first byte, which never moves. Only the first [`Slot::size`] bytes may be used.
    pub fn as_ptr(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.start)
    }

    /// The current length in bytes.
    pub fn size(&self) -> usize {
        self.reset.len
    }

    /// The most that the slot can grow to.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The contents.
    pub fn bytes(&mut self) -> &mut [u8] {
        let len = self.reset.len;
        self.reset.extent.as_mut().map_or(&mut [], |extent| extent.bytes(0..len))
    }

    /// Lengthens the slot with zeros, if it is shorter than `len`.
    pub fn grow(&mut self, len: usize) -> Result<(), Error> {
        if len > self.capacity {
            return Err(Error::TooLarge { wanted: len, capacity: self.capacity });
        }
        whole_pages(len)?;
        if let Some(extent) = self.reset.extent.as_mut().filter(|_| len > self.reset.len) {
            // Part of the new length may be accessible after a failure, but it is the holder's own.
            extent.resize(len).inspect_err(|_| self.reset.stage = Stage::Broken)?;
            self.reset.len = len;
        }
        Ok(())
    }

    /// Ends the slot's use.
    pub fn reset(self) -> Reset {
        self.reset
    }
}

/// A slot on its way back to the pool. Dropping it does the remaining steps.
pub struct Reset {
    shard: Arc<Shard>,
    /// `None` once it is back.
    extent: Option<Extent>,
    image: Arc<Image>,
    len: usize,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    /// Everything below `done` equals the image again, and keeps `resident` bytes.
    Restore {
        done: usize,
        resident: usize,
    },
    /// Pages go back to the kernel from the top down, and the last of them in a batch.
    Discard,
    Broken,
}

impl Reset {
    /// Does a short piece of the cleaning, and says whether the slot is back in its pool.
    pub fn step(&mut self) -> bool {
        let Some(mut extent) = self.extent.take() else { return true };
        if let Stage::Restore { done, resident } = self.stage {
            self.stage = self.restore(&mut extent, done, resident);
        }
        let high_water = extent.high_water();
        match self.stage {
            Stage::Restore { done, resident } if done == high_water => {
                let resident = resident + high_water / PAGES_PER_TABLE;
                match self.shard.ledger.lock().put_warm(extent, self.image.owner(), resident) {
                    Ok(()) => return true,
                    Err(refused) => extent = refused,
                }
                self.stage = Stage::Discard;
            }
            Stage::Restore { .. } => {}
            Stage::Discard if high_water > STEP_BYTES => {
                if extent.discard_from(high_water - STEP_BYTES).is_err() {
                    self.stage = Stage::Broken;
                }
            }
            Stage::Discard => {
                self.shard.ledger.lock().put_dirty(extent, high_water / ASSUMED_SPARSENESS);
                return true;
            }
            Stage::Broken => {
                self.shard.ledger.lock().put_broken(extent);
                return true;
            }
        }
        self.extent = Some(extent);
        false
    }

    /// Restores the next written pages from `done` on.
    fn restore(&self, extent: &mut Extent, done: usize, mut resident: usize) -> Stage {
        let options = &self.shard.options;
        let (start, end) = (extent.start(), extent.high_water().min(done + SCAN_BYTES));
        let Some(pagemap) = options.kernel.pagemap().filter(|_| done < end) else {
            return Stage::Discard;
        };
        let mut counted = done;
        let scanned = pagemap.scan(start + done..start + end, STEP_BYTES / page_size(), |run| {
            let run = run.start - start..run.end - start;
            resident += run.len();
            counted = run.end;
            // Pages beyond this holder's length were cleaned after an earlier holder grew into them.
            if run.start < self.len {
                self.image.restore(extent, run.start..run.end.min(self.len));
            }
        });
        match scanned {
            Ok(reached) if resident <= options.keep_slot_bytes => {
                Stage::Restore { done: counted.max(reached - start), resident }
            }
            // Teardown needs no scan, so it is also the answer to a failed one.
            _ => Stage::Discard,
        }
    }
}

impl Drop for Reset {
    fn drop(&mut self) {
        while !self.step() {}
    }
}
