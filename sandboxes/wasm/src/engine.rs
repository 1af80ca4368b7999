//! How guests are compiled, and which slots suit code compiled that way.

use std::num::NonZeroUsize;

use berth_pool::{GUARD_BYTES, Layout, REACH_BYTES};
use serde::{Deserialize, Serialize};
use wasmtime::{Config, WasmBacktraceDetails, WasmFeatures};

const GUEST_FRAMES_BYTES: usize = 512 << 10;
const HOST_FRAMES_BYTES: usize = 512 << 10;

/// A guest's stack. When a host call asks the guest to allocate for its result, Wasmtime gives that
/// code a fresh allowance below the first. It cannot call the host again, so there are at most two.
/// Reaching the fence in guest code would abort the process.
pub(crate) const STACK_BYTES: usize = 2 * GUEST_FRAMES_BYTES + HOST_FRAMES_BYTES;

/// The address space that a backend spends on a class of slots for unusually large memory limits.
const LARGE_CLASS_BYTES: usize = 16 << 40;

/// All that a guest may use. Threads, garbage collection, exceptions and 64-bit memories are left
/// out: neither the slots nor the limits account for them.
const FEATURES: WasmFeatures = WasmFeatures::WASM2
    .difference(WasmFeatures::GC_TYPES)
    .union(WasmFeatures::COMPONENT_MODEL)
    .union(WasmFeatures::EXTENDED_CONST)
    .union(WasmFeatures::MULTI_MEMORY)
    .union(WasmFeatures::RELAXED_SIMD)
    .union(WasmFeatures::TAIL_CALL);

/// How a guest's calls are run. Code is compiled for one or the other, so each has its own engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Model {
    /// One at a time, on one stack.
    Plain,
    /// By Wasmtime's event loop, as WASI 0.3 needs.
    Concurrent,
}

impl Model {
    pub const ALL: [Self; 2] = [Self::Plain, Self::Concurrent];

    pub fn features(self) -> WasmFeatures {
        match self {
            Self::Plain => FEATURES,
            Self::Concurrent => FEATURES.union(WasmFeatures::CM_ASYNC),
        }
    }
}

/// What keeps a guest inside its memory. This one value picks both the code and the slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isolation {
    /// The code compares each address with the memory's current length.
    Checks,
    /// Everything that the code can reach outside its memory faults.
    Guards,
    /// As with guards, but what it reaches may be other slots, which have other protection keys.
    Keys,
    /// Nothing does. This only models the cost of hardware that would.
    Nothing,
}

impl Isolation {
    /// The classes of slots that such code may run in, smallest first, and how many each has if the
    /// usual ones have `slots`. A sandbox takes the first that holds its memory limit.
    pub fn classes(self, slots: usize) -> Vec<(Layout, usize)> {
        let large = |capacity: usize| slots.min(LARGE_CLASS_BYTES / capacity);
        let (packed, striped) =
            (|capacity| Layout::Packed { capacity }, |capacity| Layout::Striped { capacity });
        match self {
            Self::Checks | Self::Nothing => vec![
                (packed(16 << 20), slots),
                (packed(128 << 20), slots),
                (packed(1 << 30), large(1 << 30)),
                (packed(REACH_BYTES), large(REACH_BYTES)),
            ],
            Self::Guards => vec![(Layout::Guarded, slots)],
            Self::Keys => vec![
                (striped(128 << 20), slots),
                (striped(1 << 30), large(1 << 30)),
                (Layout::Guarded, large(REACH_BYTES)),
            ],
        }
    }

    /// The reservation and the guard that the code may count on.
    pub fn unchecked_reach(self) -> (usize, usize) {
        match self {
            Self::Checks => (0, 0),
            Self::Guards | Self::Keys | Self::Nothing => (REACH_BYTES, GUARD_BYTES),
        }
    }

    /// How far from a memory's start an access beyond its length is sure to fault.
    pub fn faulting_reach(self) -> u64 {
        match self {
            Self::Checks | Self::Nothing => 0,
            Self::Guards | Self::Keys => (REACH_BYTES + GUARD_BYTES) as u64,
        }
    }

    /// The settings shared by the compiling process and the server. Signal-based traps and the
    /// Spectre mitigations are on, as they are by default.
    pub fn config(self, model: Model) -> Config {
        let (reservation, guard) = self.unchecked_reach();
        let mut config = Config::new();
        config
            .wasm_features(model.features().complement(), false)
            .wasm_features(model.features(), true)
            .concurrency_support(model == Model::Concurrent)
            .memory_reservation(reservation as u64)
            .memory_guard_size(guard as u64)
            // No memory ever moves. But were that promised, code would take the reservation for the
            // memory's bound, and `Checks` has none.
            .memory_may_move(self == Self::Checks)
            .signals_based_traps(true)
            // Images are the pool's job.
            .memory_init_cow(false)
            .epoch_interruption(true)
            .max_wasm_stack(GUEST_FRAMES_BYTES)
            .async_stack_size(STACK_BYTES)
            .native_unwind_info(false)
            .wasm_backtrace_details(WasmBacktraceDetails::Disable)
            .wasm_backtrace_max_frames(NonZeroUsize::new(32));
        // A core dump is the only way in which Wasmtime shows every global.
        #[cfg(test)]
        config.coredump_on_trap(true);
        config
    }
}
