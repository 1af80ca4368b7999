//! A slot in use, and its cleaning afterwards.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use crate::geometry::{PAGES_PER_TABLE, whole_pages};
use crate::rewind::Baseline;
use crate::shard::Shard;
use crate::sys::extent::Extent;
use crate::{Error, Image, Key};

/// The most that one step of cleaning restores or discards: a fraction of a millisecond.
pub(crate) const STEP_BYTES: usize = 2 << 20;

/// Without a scan, a batch is sized as if one page in this many were resident.
const ASSUMED_SPARSENESS: usize = 16;

/// One memory. Dropping it cleans it at once; [`Slot::reset`] does so in steps.
pub struct Slot {
    pub(crate) reset: Reset,
    pub(crate) baseline: Baseline,
    start: usize,
    capacity: usize,
    /// What an earlier holder left resident.
    pub(crate) inherited: usize,
}

impl Slot {
    pub(crate) fn new(
        shard: Arc<Shard>,
        extent: Extent,
        image: Arc<Image>,
        capacity: usize,
        inherited: usize,
    ) -> Self {
        let stage = if shard.options.copies() {
            Stage::Restore { done: 0, resident: 0 }
        } else {
            Stage::Discard
        };
        let start = extent.start();
        Self {
            reset: Reset {
                shard,
                extent: Some(extent),
                len: image.size(),
                image,
                stage,
                has_own_code: false,
            },
            baseline: Baseline::default(),
            start,
            capacity,
            inherited,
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

    /// Its length, and as much again as earlier use may have left resident beyond that.
    pub fn footprint(&self) -> usize {
        let high_water = self.reset.extent.as_ref().map_or(0, Extent::high_water);
        high_water.min(self.reset.len + self.inherited)
    }

    /// The most that the slot can grow to.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// What a thread must be allowed, with [`Key::only`], in order to use a striped slot.
    pub fn key(&self) -> Option<Key> {
        self.reset.extent.as_ref()?.key()
    }

    /// Lends the contents to `work`.
    pub fn with_bytes<T>(&mut self, work: impl FnOnce(&mut [u8]) -> T) -> T {
        match &mut self.reset.extent {
            Some(extent) => extent.with_bytes(0..self.reset.len, work),
            None => work(&mut []),
        }
    }

    /// Lengthens the slot with zeros, if it is shorter than `len`.
    pub fn grow(&mut self, len: usize) -> Result<(), Error> {
        if len > self.capacity {
            return Err(Error::TooLarge { wanted: len, capacity: self.capacity });
        }
        whole_pages(len)?;
        if len > self.reset.len { self.reset.resize(len) } else { Ok(()) }
    }

    /// For a [window](crate::Layout::Windowed) whose image has no code: makes `bytes` executable for this use
    /// alone, `offset` past where an image's would start. The rest of their pages has `filler`, so each further
    /// piece must start on a new page.
    pub fn add_code(&mut self, offset: usize, bytes: &[u8], filler: u8) -> Result<(), Error> {
        self.reset.has_own_code = true;
        let Some(extent) = &mut self.reset.extent else { return Ok(()) };
        let added = extent.add_code(offset, bytes, filler);
        if let Err(Error::Kernel { .. }) = added {
            self.reset.stage = Stage::Broken;
        }
        added
    }

    /// Ends the slot's use.
    pub fn reset(self) -> Reset {
        self.reset
    }

    /// Ends the slot's use, and has it torn down since its image is not wanted again soon.
    pub fn discard(mut self) -> Reset {
        if self.reset.may_keep() {
            self.reset.stage = Stage::Discard;
        }
        self.reset
    }
}

/// A slot on its way back to the pool. Dropping it does the remaining steps.
pub struct Reset {
    pub(crate) shard: Arc<Shard>,
    /// `None` once it is back.
    pub(crate) extent: Option<Extent>,
    pub(crate) image: Arc<Image>,
    pub(crate) len: usize,
    stage: Stage,
    has_own_code: bool,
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
    pub(crate) fn may_keep(&self) -> bool {
        matches!(self.stage, Stage::Restore { .. })
    }

    pub(crate) fn resize(&mut self, len: usize) -> Result<(), Error> {
        if let Some(extent) = &mut self.extent {
            // Either length may be accessible after a failure, but both are the holder's own.
            extent.resize(len).inspect_err(|_| self.stage = Stage::Broken)?;
        }
        self.len = len;
        Ok(())
    }

    /// Does a short piece of the cleaning, and says whether the slot is back in its pool.
    pub fn step(&mut self) -> bool {
        let Some(mut extent) = self.extent.take() else { return true };
        if std::mem::take(&mut self.has_own_code) && extent.set_code(None).is_err() {
            self.stage = Stage::Broken;
        }
        if let Stage::Restore { done, resident } = self.stage {
            self.stage = self.restore(&mut extent, done, resident);
        }
        let high_water = extent.high_water();
        match self.stage {
            Stage::Restore { done, resident } if done == high_water => {
                let resident = resident + high_water / PAGES_PER_TABLE;
                let (owner, image) = (self.image.owner(), Some(&self.image));
                match self.shard.ledger.lock().put_warm(extent, owner, image, resident) {
                    None => return true,
                    Some(refused) => extent = refused,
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
        let mut runs = Vec::new();
        let reached = extent.scan(done, |run| runs.push(run));
        resident += runs.iter().map(Range::len).sum::<usize>();
        // Teardown needs no scan, so it is also the answer to a failed one.
        let Some(done) = reached.filter(|_| resident <= self.shard.options.keep_slot_bytes) else {
            return Stage::Discard;
        };
        // Pages beyond this holder's length were cleaned after an earlier holder grew into them.
        for run in runs.into_iter().filter(|run| run.start < self.len) {
            self.image.restore(extent, run.start..run.end.min(self.len));
        }
        Stage::Restore { done, resident }
    }
}

impl Drop for Reset {
    fn drop(&mut self) {
        while !self.step() {}
    }
}
