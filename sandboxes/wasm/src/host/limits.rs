//! How much memory a guest may take, in its own memories and in the host's heap.

use std::sync::Arc;

use berth_sandbox::{ErrorKind, Failure, Services};
use wasmtime::ResourceLimiter;

use crate::prepare::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};
use crate::steps::Step;

/// Live handles, on the guest's side and on the host's.
pub(crate) const HANDLES: usize = 4096;
/// Wasmtime's entries for tasks, streams and futures. A stream has three.
pub(super) const EVENT_LOOP_ENTRIES: usize = 4 * HANDLES;
/// What one host call may copy out of the guest.
pub(super) const HOST_CALL_BYTES: usize = 1 << 20;
/// One set of headers or trailers.
pub(super) const FIELDS_BYTES: usize = 64 << 10;
/// One request for random bytes.
pub(super) const RANDOM_BYTES: u64 = 256 << 10;
/// One write to a body. Each body buffers two.
pub(super) const CHUNK_BYTES: usize = 64 << 10;

/// Caps the sum of a guest's memories, and the sum of its tables.
pub(super) struct Growth {
    pub limit: usize,
    bytes: usize,
    /// What `bytes` was after instantiation.
    pub baseline: usize,
    /// What the budgets have been charged.
    reserved: usize,
    elements: usize,
    refusal: Option<Failure>,
    /// `None` while the instance has no request, and so no budget.
    services: Option<Arc<dyn Services>>,
}

impl Growth {
    pub fn new(limit: usize, reserved: usize, services: Option<Arc<dyn Services>>) -> Self {
        Self { limit, bytes: 0, baseline: 0, reserved, elements: 0, refusal: None, services }
    }

    pub fn mark(&mut self) {
        self.baseline = self.bytes;
    }

    /// For a request that has been charged `reserved`, which is at least the baseline.
    pub fn attach(&mut self, services: Arc<dyn Services>, reserved: usize) {
        (self.services, self.reserved) = (Some(services), reserved);
    }

    pub fn detach(&mut self) {
        (self.services, self.refusal) = (None, None);
        if Step::Growth.is_taken() {
            self.bytes = self.baseline;
        }
    }

    pub fn refusal(&self) -> Option<&Failure> {
        self.refusal.as_ref()
    }

    fn grow(&mut self, by: usize) -> Result<(), Failure> {
        let bytes = self.bytes.saturating_add(by);
        if bytes > self.limit {
            let detail = format!(
                "the guest was refused memory beyond its limit of {} MiB",
                self.limit >> 20
            );
            return Err(ErrorKind::MemoryLimit.because(detail));
        }
        if bytes > self.reserved {
            let unpaid = || ErrorKind::Overloaded.because("no request would pay for the memory");
            self.services.as_ref().ok_or_else(unpaid)?.reserve(bytes - self.reserved)?;
            self.reserved = bytes;
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl ResourceLimiter for Growth {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        Ok(self
            .grow(desired.saturating_sub(current))
            .map_err(|refusal| self.refusal = Some(refusal))
            .is_ok())
    }

    /// What the kernel has refused is no fault of the guest's.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        if let Some(error @ berth_pool::Error::Kernel { .. }) = error.downcast_ref() {
            self.refusal = Some(ErrorKind::Overloaded.because(error.to_string()));
        }
        Ok(())
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let elements = self.elements.saturating_add(desired.saturating_sub(current));
        if elements > MAX_TABLE_ELEMENTS {
            let detail =
                format!("the guest was refused more than {MAX_TABLE_ELEMENTS} table elements");
            self.refusal = Some(ErrorKind::MemoryLimit.because(detail));
            return Ok(false);
        }
        self.elements = elements;
        Ok(true)
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}
