//! Pooled stacks, each with a fence below it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::geometry::Geometry;
use crate::ledger::Taken;
use crate::shard::{Shard, Shards};
use crate::sys::extent::Extent;
use crate::{Error, Options, Owner};

/// Stacks of one size. One that is reused by the same owner keeps its contents; any other owner gets
/// it as zeros.
pub struct StackPool {
    geometry: Geometry,
    shards: Shards,
}

impl StackPool {
    /// Reserves `options.slots` stacks of `size` bytes.
    pub fn new(size: usize, options: &Options) -> Result<Self, Error> {
        let geometry = Geometry::of_stacks(size, options.slots)?;
        Ok(Self { geometry, shards: Shards::reserve(geometry, options)? })
    }

    /// Hands out a stack. `worker` numbers the calling thread.
    pub fn take(&self, worker: usize, owner: Owner) -> Result<Stack, Error> {
        let (shard, Taken::Warm(mut extent, _) | Taken::Free(mut extent)) =
            self.shards.take(worker, owner)?;
        if let Err(error) = extent.resize(self.geometry.capacity) {
            shard.ledger.lock().put_broken(extent);
            return Err(error);
        }
        let addresses = extent.start()..extent.start() + self.geometry.capacity;
        Ok(Stack { shard, extent: Some(extent), owner, addresses, fence: self.geometry.gap })
    }

    /// Scrubs the stacks that have not been used for `idle`.
    pub fn sweep(&self, idle: Duration) {
        self.shards.sweep(idle);
    }

    /// How many stacks were given up after `mmap` failed on them.
    pub fn retired(&self) -> usize {
        self.shards.stats().retired
    }
}

/// One stack. Dropping it returns it to its pool.
pub struct Stack {
    shard: Arc<Shard>,
    extent: Option<Extent>,
    owner: Owner,
    addresses: Range<usize>,
    fence: usize,
}

impl Stack {
    /// The usable addresses.
    pub fn addresses(&self) -> Range<usize> {
        self.addresses.clone()
    }

    /// The addresses just below, which fault.
    pub fn fence(&self) -> Range<usize> {
        self.addresses.start - self.fence..self.addresses.start
    }

    /// Lends the contents to `work`.
    #[cfg(test)]
    pub(crate) fn with_bytes(&mut self, work: impl FnOnce(&mut [u8])) {
        self.extent.as_mut().unwrap().with_bytes(0..self.addresses.len(), work);
    }

    /// At least what it keeps resident. Finding out takes a scan.
    pub fn resident(&self) -> usize {
        self.extent.as_ref().map_or(0, Extent::resident)
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // All of it is assumed to be resident for as long as that fills no more than half the room.
        // With a few functions it never does.
        let crowded = self.shard.options.kept.is_half_used();
        let resident = if crowded { self.resident() } else { self.addresses.len() };
        let mut ledger = self.shard.ledger.lock();
        if let Some(refused) = self
            .extent
            .take()
            .and_then(|extent| ledger.put_warm(extent, self.owner, None, resident))
        {
            ledger.put_dirty(refused, resident);
        }
    }
}
