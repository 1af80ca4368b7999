//! What a backend does once: at start-up, and for each artifact.

use std::sync::Arc;
use std::time::Duration;

use berth_pool::Stats;

use crate::slice::Interrupted;
use crate::{Failure, Invocation, Obstacle, Prepared, Sandbox, Setup, Verifier};

/// All that the server needs to know in order to offer a backend.
pub struct Registration {
    /// The name that tenants choose it by.
    pub name: &'static str,
    /// What its artifacts are.
    pub takes: Format,
    /// Whether its guests run in a process of their tenant's, and not in the one that opens it.
    pub is_apart: bool,
    /// Whether a function that does not choose its clocks gets frozen ones.
    pub freezes_clocks: bool,
    /// Does all the work that depends only on the artifact. It runs in a process that can neither
    /// open a file nor map code.
    pub prepare: fn(artifact: &[u8]) -> Result<Vec<u8>, Refusal>,
    /// Checks the result.
    pub verifier: Verifier,
    /// Reserves the backend's slots, or says why this host cannot run it.
    pub open: fn(&Setup) -> Result<Box<dyn Backend>, String>,
    /// Its ways between host and guest, for the benchmarks, if it can make them without an artifact.
    pub crossings: Option<Crossings>,
}

type Crossings = fn() -> Result<Vec<Crossing>, String>;

/// A kind of artifact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A component, or a core module.
    Wasm,
    /// What `berth build` makes.
    Native,
}

impl Format {
    /// Going by its first bytes. What is neither counts as Wasm, whose backends say what is wrong with it.
    pub fn of(artifact: &[u8]) -> Self {
        if artifact.starts_with(b"\x7fELF") { Self::Native } else { Self::Wasm }
    }
}

/// A transition with next to nothing on the other side, or a workload that makes many.
pub struct Crossing {
    /// What it is, in a few words.
    pub name: &'static str,
    /// What is done at the border: [`Self::ZERO_COST`], or something to compare with that.
    pub kind: &'static str,
    /// For a workload, how many host calls one run makes.
    pub host_calls: Option<u32>,
    /// Goes there and back this many times, which is at least once, and checks the answers.
    pub repeat: Box<dyn FnMut(u32) -> Result<(), String>>,
}

impl Crossing {
    /// The kind that is a plain call.
    pub const ZERO_COST: &str = "zero-cost";

    /// The system call that every kind makes: the seconds since 1970, which Linux gives by its vDSO.
    pub fn read_clock() -> u64 {
        std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
    }
}

/// Why an artifact cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The tenant must change the artifact or its settings. The text names the cause.
    #[error("{0}")]
    Artifact(String),
    /// The fault is the host's, and another try may succeed.
    #[error("{0}")]
    Host(String),
}

/// One way of keeping guests apart.
pub trait Backend: Send + Sync {
    /// Differs whenever bytes prepared earlier would not do for this backend.
    fn format(&self) -> &str;

    /// Makes an artifact ready to start, unless it needs more than `memory_limit` bytes at the start.
    fn load(&self, prepared: &Prepared, memory_limit: usize) -> Result<Arc<dyn Program>, Refusal>;

    /// Does for a thread that will run guests what could otherwise fail in the middle of a request.
    fn prepare_thread(&self) {}

    /// Makes running guests look at [`slice::expired`](crate::slice::expired) soon. It is called from
    /// a signal handler, so it must not lock or allocate. `thread` is the one that the signal stopped.
    fn interrupt(&self, thread: Option<&mut Interrupted>);

    /// Gives back the memory of slots that have not been used for `idle`.
    fn sweep(&self, idle: Duration);

    /// Counts the backend's slots.
    fn stats(&self) -> Stats;
}

/// What each sandbox of a program takes from the start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Needs {
    /// At least one.
    pub slots: usize,
    /// The initial size of all its memories.
    pub memory_bytes: usize,
}

impl Needs {
    /// Refuses a memory limit under which no sandbox could start.
    pub fn fit(&self, memory_limit: usize) -> Result<(), Refusal> {
        if self.memory_bytes <= memory_limit {
            return Ok(());
        }
        Err(Refusal::Artifact(format!(
            "the function needs {} MiB of memory to start, but its memory limit is {} MiB; raise limits.memory_mib",
            self.memory_bytes.div_ceil(1 << 20),
            memory_limit >> 20,
        )))
    }
}

/// A loaded artifact of one tenant.
pub trait Program: Send + Sync {
    /// What each of its sandboxes takes.
    fn needs(&self) -> Needs;

    /// The memory that it holds while it is loaded: its code and its images.
    fn resident_bytes(&self) -> usize;

    /// What is known to keep all its sandboxes from being rewound.
    fn obstacle(&self) -> Option<Obstacle>;

    /// Takes slots from the share of `worker`, the calling thread. No guest code runs yet.
    fn start(
        self: Arc<Self>,
        worker: usize,
        invocation: Invocation,
    ) -> Result<Box<dyn Sandbox>, Failure>;
}
