//! Divides a slab between workers, so that each normally takes only its own lock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::geometry::Geometry;
use crate::ledger::{Ledger, Taken};
use crate::sys::slab::Slab;
use crate::{Error, Options, Owner, Stats};

/// One worker's run of slots, on cache lines of its own. A slot returns here from any thread.
#[repr(align(128))]
pub(crate) struct Shard {
    pub ledger: Mutex<Ledger>,
    pub options: Options,
}

pub(crate) struct Shards(Vec<Arc<Shard>>);

impl Shards {
    pub fn reserve(geometry: Geometry, options: &Options) -> Result<Self, Error> {
        let workers = options.workers.max(1);
        let shard = |run| {
            let ledger = Ledger::new(run, options);
            Arc::new(Shard { ledger: Mutex::new(ledger), options: options.clone() })
        };
        Ok(Self(
            Slab::reserve(geometry, &options.kernel, workers)?.into_iter().map(shard).collect(),
        ))
    }

    /// Takes a slot from `worker`'s own shard or, if all of those are busy, from another's.
    pub fn take(&self, worker: usize, owner: Owner) -> Result<(Arc<Shard>, Taken), Error> {
        // Twice round, since a slot can come back to a shard that we have just passed.
        for shard in self.0.iter().cycle().skip(worker % self.0.len()).take(2 * self.0.len()) {
            match shard.ledger.lock().take(owner) {
                Err(Error::Exhausted) => {}
                taken => return Ok((shard.clone(), taken?)),
            }
        }
        Err(Error::Exhausted)
    }

    pub fn give_up_mappings(&self) -> bool {
        self.0.iter().any(|shard| shard.ledger.lock().give_up_mappings())
    }

    pub fn sweep(&self, idle: Duration) {
        let idle_before = Instant::now().checked_sub(idle);
        for shard in &self.0 {
            let mut ledger = shard.ledger.lock();
            // Bounded, since a busy worker makes new work for the sweep as fast as it is done.
            let stats = ledger.stats();
            for _ in 0..=2 * (stats.warm + stats.dirty + stats.free) {
                if !ledger.sweep(idle_before) {
                    break;
                }
                MutexGuard::bump(&mut ledger);
            }
        }
    }

    pub fn stats(&self) -> Stats {
        self.0.iter().map(|shard| shard.ledger.lock().stats()).sum()
    }
}
