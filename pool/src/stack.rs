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
        let (shard, Taken::Warm(mut extent) | Taken::Free(mut extent)) =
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

    /// The contents.
    pub fn bytes(&mut self) -> &mut [u8] {
        let len = self.addresses.len();
        self.extent.as_mut().map_or(&mut [], |extent| extent.bytes(0..len))
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // How deep it was used is unknown, so all of it counts as resident.
        let resident = self.addresses.len();
        let mut ledger = self.shard.ledger.lock();
        if let Some(Err(refused)) =
            self.extent.take().map(|extent| ledger.put_warm(extent, self.owner, resident))
        {
            ledger.put_dirty(refused, resident);
        }
    }
}
