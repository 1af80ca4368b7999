//! The operator's choices, as far as they concern a backend.

use std::time::Duration;

use berth_pool::Options;

/// What a backend is opened with.
#[derive(Clone)]
pub struct Setup {
    /// For its slots.
    pub pool: Options,
    /// For a backend that gives each tenant a process.
    pub processes: Processes,
}

/// The limits of tenants' processes.
#[derive(Clone, Copy, Debug)]
pub struct Processes {
    /// How many one backend may have.
    pub most: usize,
    /// How long one with no request is kept.
    pub idle: Duration,
    /// What the warm slots of each may keep resident.
    pub keep_bytes: usize,
    /// How far the address space of each may grow beyond its slots, for code and for the host's heap.
    pub heap_bytes: usize,
    /// How long a guest in one runs at a time.
    pub slice: Duration,
}

impl From<Options> for Setup {
    /// For benchmarks and tests.
    fn from(pool: Options) -> Self {
        let processes = Processes {
            most: 16,
            idle: Duration::from_secs(60),
            keep_bytes: 64 << 20,
            heap_bytes: 16 << 30,
            slice: Duration::from_micros(500),
        };
        Self { pool, processes }
    }
}
