//! How much of the host's heap a guest may take.

use berth_sandbox::{ErrorKind, Failure, Services};

/// All that the host may hold for one guest: tables, instances, and whatever its handles refer to.
const HOST_HEAP_BYTES: usize = 16 << 20;
/// The host's heap is charged to the memory budgets in whole steps of this size.
const HOST_HEAP_STEP: usize = 128 << 10;

/// Caps what the host has allocated while running one guest. Counting at the allocator covers every
/// host call alike, where a cap on handles would have to assume that each holds the most it can.
pub struct HostHeap {
    bytes: usize,
    reserved: usize,
}

impl HostHeap {
    /// For an instance that holds `bytes` already.
    pub fn new(bytes: usize) -> Self {
        Self { bytes, reserved: 0 }
    }

    /// Adds what one slice allocated, less what it freed. The budgets also pay for `stacks` bytes.
    pub fn charge(
        &mut self,
        allocated: isize,
        stacks: usize,
        services: &dyn Services,
    ) -> Result<(), Failure> {
        self.bytes = self.bytes.saturating_add_signed(allocated);
        if self.bytes > HOST_HEAP_BYTES {
            let detail = format!(
                "the guest's handles hold more than {} MiB of the host's memory",
                HOST_HEAP_BYTES >> 20
            );
            return Err(ErrorKind::MemoryLimit.because(detail));
        }
        let steps = self.bytes - self.bytes % HOST_HEAP_STEP + stacks;
        if steps > self.reserved {
            services.reserve(steps - self.reserved)?;
            self.reserved = steps;
        }
        Ok(())
    }
}
