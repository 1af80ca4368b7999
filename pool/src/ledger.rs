//! The state of every slot in one run of a slab, and the moves between states.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Instant;

use crate::sys::extent::Extent;
use crate::sys::slab::Untouched;
use crate::{Budget, Claim, Error, Image, Options, Owner, Stats};

/// A batch is torn down once it holds this many resident bytes, to bound the pause.
const MAX_BATCH_BYTES: usize = 8 << 20;

/// A slot that was just taken.
pub(crate) enum Taken {
    /// As its owner left it, with this many bytes resident.
    Warm(Extent, usize),
    /// With no private pages, though some image may still be mapped.
    Free(Extent),
}

struct Warm {
    extent: Extent,
    resident: Claim,
    since: Instant,
    /// A stack has none.
    image: Option<Weak<Image>>,
}

impl Warm {
    /// Nobody can ask for it again, and its mappings keep the image's pages in memory.
    fn is_orphaned(&self) -> bool {
        self.image.as_ref().is_some_and(|image| image.strong_count() == 0)
    }
}

pub(crate) struct Ledger {
    untouched: Untouched,
    /// Sorted by descending index. Taking the lowest makes dirty slots form runs.
    free: Vec<Extent>,
    /// Per owner, oldest first. An owner's list may be empty until the next sweep.
    warm: BTreeMap<Owner, VecDeque<Warm>>,
    dirty: Vec<Extent>,
    dirty_bytes: usize,
    /// Those that a failed call has left in an unknown state.
    broken: Vec<Extent>,
    batch: usize,
    kept: Arc<Budget>,
    stats: Stats,
}

impl Ledger {
    pub fn new(untouched: Untouched, options: &Options) -> Self {
        Self {
            untouched,
            free: Vec::new(),
            warm: BTreeMap::new(),
            dirty: Vec::new(),
            dirty_bytes: 0,
            broken: Vec::new(),
            batch: options.batch,
            kept: options.kept.clone(),
            stats: Stats::default(),
        }
    }

    pub fn stats(&self) -> Stats {
        Stats {
            dirty: self.dirty.len() + self.broken.len(),
            free: self.free.len() + self.untouched.len(),
            ..self.stats
        }
    }

    pub fn take(&mut self, owner: Owner) -> Result<Taken, Error> {
        let taken = match self.warm.get_mut(&owner).and_then(VecDeque::pop_back) {
            Some(warm) => {
                let resident = warm.resident.amount();
                Taken::Warm(self.unwarm(warm), resident)
            }
            None => Taken::Free(self.take_free()?),
        };
        self.stats.busy += 1;
        Ok(taken)
    }

    fn take_free(&mut self) -> Result<Extent, Error> {
        if let Some(extent) = self.free.pop() {
            return Ok(extent);
        }
        // Before a new one is taken, or a kernel that keeps failing would have them all broken in turn.
        if let Some(extent) = self.mend_one()? {
            return Ok(extent);
        }
        match self.untouched.claim() {
            None | Some(Err(Error::Mappings)) => {}
            Some(claimed) => return claimed,
        }
        self.make_free();
        self.free.pop().ok_or(Error::Exhausted)
    }

    /// Gives back the mappings of one slot that is not busy, and says whether there may be more.
    pub fn give_up_mappings(&mut self) -> bool {
        let any_unfree = self.stats.warm + self.dirty.len() > 0;
        self.vacate_one() || {
            self.make_free();
            self.vacate_one() || any_unfree
        }
    }

    /// Tears down the dirty slots, or else the oldest warm one: under pressure, nobody waits for a batch.
    fn make_free(&mut self) {
        if self.dirty.is_empty() {
            let lists = self.warm.values_mut().filter(|list| !list.is_empty());
            if let Some(oldest) =
                lists.min_by_key(|list| list[0].since).and_then(VecDeque::pop_front)
            {
                self.evict(oldest);
            }
        }
        self.flush();
    }

    /// Takes back a slot that `owner` may use again as it is. With no room to keep it, it is returned.
    #[must_use]
    pub fn put_warm(
        &mut self,
        extent: Extent,
        owner: Owner,
        image: Option<&Arc<Image>>,
        resident: usize,
    ) -> Option<Extent> {
        let Some(claim) = self.kept.claim(resident) else { return Some(extent) };
        self.stats.busy -= 1;
        self.stats.copied += 1;
        self.stats.warm += 1;
        self.stats.warm_bytes += resident;
        self.warm.entry(owner).or_default().push_back(Warm {
            extent,
            resident: claim,
            since: Instant::now(),
            image: image.map(Arc::downgrade),
        });
        None
    }

    /// Takes back a slot that nobody may use before teardown.
    pub fn put_dirty(&mut self, extent: Extent, resident: usize) {
        self.stats.busy -= 1;
        self.add_to_batch(extent, resident);
    }

    /// Takes back a slot that was not used after all, and has no private pages.
    pub fn put_free(&mut self, extent: Extent) {
        self.stats.busy -= 1;
        self.free.push(extent);
    }

    /// Takes back a slot on which a call has failed.
    pub fn put_broken(&mut self, extent: Extent) {
        self.stats.busy -= 1;
        self.set_aside(extent);
    }

    /// Does one short piece of upkeep, and says whether there may be more: tears down a batch of the
    /// slots that are dirty, orphaned or last used before `idle_before`, or lets go of a free slot's mappings.
    pub fn sweep(&mut self, idle_before: Option<Instant>) -> bool {
        let idle = |warm: &mut Warm| {
            warm.is_orphaned() || idle_before.is_some_and(|before| warm.since <= before)
        };
        while let Some(warm) = self.warm.values_mut().find_map(|list| list.pop_front_if(idle)) {
            self.evict(warm);
            if self.dirty.is_empty() {
                return true;
            }
        }
        self.warm.retain(|_, list| !list.is_empty());
        self.flush();
        match self.mend_one() {
            Ok(Some(mended)) => self.free.push(mended),
            Ok(None) => return self.vacate_one(),
            Err(_) => return false,
        }
        true
    }

    fn vacate_one(&mut self) -> bool {
        let found = self.free.iter().position(Extent::is_occupied);
        let Some(at) = found.filter(|&at| self.free[at].can_remap()) else { return false };
        if self.free[at].vacate().is_err() {
            let broken = self.free.remove(at);
            self.set_aside(broken);
        }
        true
    }

    fn unwarm(&mut self, warm: Warm) -> Extent {
        self.stats.warm -= 1;
        self.stats.warm_bytes -= warm.resident.amount();
        warm.extent
    }

    fn evict(&mut self, warm: Warm) {
        let resident = warm.resident.amount();
        let extent = self.unwarm(warm);
        self.add_to_batch(extent, resident);
    }

    fn add_to_batch(&mut self, extent: Extent, resident: usize) {
        self.dirty.push(extent);
        self.dirty_bytes += resident;
        if self.dirty.len() >= self.batch || self.dirty_bytes >= MAX_BATCH_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.dirty.is_empty() {
            return;
        }
        self.dirty_bytes = 0;
        if Extent::discard_all(&mut self.dirty).is_ok() {
            self.stats.record_batch(self.dirty.len());
            self.free.extend(self.dirty.drain(..).rev());
            self.free.sort_by_key(|extent| std::cmp::Reverse(extent.index()));
        } else {
            std::mem::take(&mut self.dirty).into_iter().for_each(|extent| self.set_aside(extent));
        }
    }

    fn mend_one(&mut self) -> Result<Option<Extent>, Error> {
        let Some(mut extent) = self.broken.pop() else { return Ok(None) };
        match extent.mend() {
            Ok(()) => Ok(Some(extent)),
            Err(error) => {
                self.set_aside(extent);
                Err(error)
            }
        }
    }

    fn set_aside(&mut self, extent: Extent) {
        if extent.is_lost() {
            self.stats.retired += 1;
            extent.retire();
        } else {
            self.broken.push(extent);
        }
    }
}
