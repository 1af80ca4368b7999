//! The suites. Each is one module with one function, registered here.

mod deploy;
mod fairness;
mod functions;
mod memory;
mod neighbour;
mod overhead;
mod overload;
mod percentiles;
mod teardown;
mod throughput;
mod workloads;

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;

use crate::bench::Bench;
use crate::results::Table;

/// Something to measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Suite {
    /// Requests per second on each backend, against `wasmtime serve`
    Workloads,
    /// The cost of tearing down a slot, alone and in batches
    Teardown,
    /// Resident memory and CPU use when idle, and growth under load
    Memory,
    /// A hello's latency while another tenant keeps the core busy
    Neighbour,
    /// How CPU is shared between tenants and between workers
    Fairness,
    /// Throughput, memory and recovery at three times capacity
    Overload,
    /// What preemption and metrics cost
    Overhead,
    /// The server's latency percentiles against a client's
    Percentiles,
    /// Start-up, first requests and throughput with many distinct functions
    Functions,
    /// A hello's latency while another tenant deploys Python
    Deploy,
    /// Every suite in turn
    All,
}

type Measure = fn(&Bench) -> Result<Vec<Table>>;

impl Suite {
    /// The suites that this one stands for, each with the function that runs it.
    pub(crate) fn parts(self) -> Vec<(Self, Measure)> {
        let measure = match self {
            Self::Workloads => workloads::measure,
            Self::Teardown => teardown::measure,
            Self::Memory => memory::measure,
            Self::Neighbour => neighbour::measure,
            Self::Fairness => fairness::measure,
            Self::Overload => overload::measure,
            Self::Overhead => overhead::measure,
            Self::Percentiles => percentiles::measure,
            Self::Functions => functions::measure,
            Self::Deploy => deploy::measure,
            Self::All => {
                let others = Self::value_variants().iter().filter(|suite| **suite != self);
                return others.flat_map(|suite| suite.parts()).collect();
            }
        };
        vec![(self, measure)]
    }
}

impl fmt::Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
