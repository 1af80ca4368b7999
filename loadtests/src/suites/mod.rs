//! The suites. Each is one module with one function, registered here.

mod cgi;
mod cleaning;
mod cluster;
mod cold_start;
mod dashboard;
pub mod density;
mod deploy;
mod fairness;
mod field;
mod functions;
mod growth;
mod hardening;
mod hfi;
mod host_calls;
mod in_process;
mod memory;
mod native;
mod neighbour;
mod overhead;
mod overload;
mod percentiles;
mod scaling;
mod services;
mod soak;
mod sweep;
mod teardown;
mod threads;
mod throughput;
mod transitions;
mod verify;
mod workloads;

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;

pub use self::hfi::MODEL;
use crate::Args;
use crate::bench::Bench;
use crate::results::Table;

/// Something to measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Suite {
    /// The workloads, a sweep, and the model of HFI
    Standard,
    /// Latency and throughput of each workload on each backend, beside the peers
    Workloads,
    /// Latency against load, and the highest rate that meets --p99
    Sweep,
    /// What HFI hardware would gain over each backend, going by hfi-model
    Hfi,
    /// A hello's latency while another tenant keeps the core busy
    Neighbour,
    /// Start-up, first requests and throughput with many distinct functions
    Functions,
    /// Compiling, starting, and the first request
    ColdStart,
    /// What verifying machine code adds to compiling it
    Verify,
    /// The cost of cleaning a slot by each method, alone and within a request
    Teardown,
    /// The cost of growing a heap
    Growth,
    /// The cost of entering a guest and of calling the host
    Transitions,
    /// C programs as native code in a sandbox, beside no sandbox and Wasm
    Native,
    /// What a process, Swivel and segments cost, beside the papers' figures
    Hardening,
    /// The cost of WASI preview 1 calls, beside wasmtime-wasi
    HostCalls,
    /// Hellos in C, Rust and Go by CGI, beside the component
    Cgi,
    /// The cost of a call to another function, and of reading a cached key
    Services,
    /// How many sandboxes fit, and the memory that each takes
    Density,
    /// Resident memory and CPU use when idle, and growth under load
    Memory,
    /// How CPU is shared between tenants and between workers
    Fairness,
    /// Throughput, memory and recovery at three times capacity
    Overload,
    /// What preemption and metrics cost
    Overhead,
    /// What an open dashboard costs, with many functions
    Dashboard,
    /// The server's latency percentiles against a client's
    Percentiles,
    /// A hello's latency while another tenant deploys Python
    Deploy,
    /// How soon a deploy serves on three nodes, and what being a node costs
    Cluster,
    /// Time and memory for inputs of the usual size, and of ten times that
    Scaling,
    /// Half an hour of good and bad functions on every backend, amid changes, with every answer checked
    Soak,
    /// Every suite but the soak, in turn
    All,
}

type Measure = fn(&Bench) -> Result<Vec<Table>>;

impl Suite {
    /// The suites that this one stands for, each with the function that runs it.
    pub(crate) fn parts(self, args: &Args) -> Result<Vec<(Self, Measure)>> {
        let takes_own =
            matches!(self, Self::Standard | Self::Workloads | Self::Sweep | Self::ColdStart);
        ensure!(
            takes_own || !args.own.is_given(),
            "--function and --url are for the suites workloads, sweep and cold-start"
        );
        // Otherwise a run could outlast the longest wall limit that a function may have by default.
        ensure!(
            self == Self::Soak || args.duration <= Some(Duration::from_secs(240)),
            "only a soak may last over 4m; use --rounds to measure for longer"
        );
        if args.names_the_model() {
            let compares = matches!(self, Self::Standard | Self::Workloads | Self::Hfi | Self::All);
            ensure!(
                compares && !args.own.is_given(),
                "hfi-model isolates nothing, so it runs only the built-in workloads, in the suite hfi"
            );
        }
        let suites = match self {
            _ if args.names_the_model() && args.backends().is_empty() => &[Self::Hfi][..],
            Self::Workloads if args.names_the_model() => &[Self::Workloads, Self::Hfi],
            Self::Standard if args.own.is_given() => &[Self::Workloads, Self::Sweep],
            Self::Standard => &[Self::Workloads, Self::Sweep, Self::Hfi],
            Self::All => Self::value_variants(),
            _ => &[self],
        };
        let suites = suites.iter().filter(|&&suite| suite != Self::Soak || self == Self::Soak);
        Ok(suites.filter_map(|&suite| Some((suite, suite.measure()?))).collect())
    }

    fn measure(self) -> Option<Measure> {
        Some(match self {
            Self::Standard | Self::All => return None,
            Self::Hfi => hfi::measure,
            Self::Workloads => workloads::measure,
            Self::Sweep => sweep::measure,
            Self::Neighbour => neighbour::measure,
            Self::Functions => functions::measure,
            Self::ColdStart => cold_start::measure,
            Self::Verify => verify::measure,
            Self::Teardown => teardown::measure,
            Self::Growth => growth::measure,
            Self::Transitions => transitions::measure,
            Self::Native => native::measure,
            Self::Hardening => hardening::measure,
            Self::HostCalls => host_calls::measure,
            Self::Cgi => cgi::measure,
            Self::Services => services::measure,
            Self::Density => density::measure,
            Self::Memory => memory::measure,
            Self::Fairness => fairness::measure,
            Self::Overload => overload::measure,
            Self::Overhead => overhead::measure,
            Self::Dashboard => dashboard::measure,
            Self::Percentiles => percentiles::measure,
            Self::Deploy => deploy::measure,
            Self::Cluster => cluster::measure,
            Self::Scaling => scaling::measure,
            Self::Soak => soak::measure,
        })
    }
}

impl fmt::Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
