//! The functions that suites deploy, and the answers that they must give.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::load::{Clients, Endpoint, Target};

/// A function whose throughput is worth comparing.
#[derive(Debug)]
pub struct Workload {
    pub name: &'static str,
    file: &'static str,
    pub answer: &'static str,
}

/// The cheapest workload, in which the server's own costs show most.
pub const RUST_HELLO: Workload =
    Workload { name: "rust", file: "hello-rust.wasm", answer: "Hello from Rust!\n" };

pub const PYTHON_HELLO: Workload =
    Workload { name: "python", file: "hello-python.wasm", answer: "Hello from Python!\n" };

/// What a new server's `default/hello` says.
pub const BUILT_IN_ANSWER: &str = "Hello from Berth!\n";

/// `component` with a digest that no other `seed` gives, so that a server shares nothing between them.
pub fn variant(component: &[u8], seed: u64) -> Vec<u8> {
    // A custom section of nine bytes: an empty name, and the seed.
    [component, &[0, 9, 0], &seed.to_le_bytes()].concat()
}

const WORKLOADS: &[Workload] = &[
    RUST_HELLO,
    PYTHON_HELLO,
    Workload {
        name: "javascript",
        file: "hello-javascript.wasm",
        answer: "Hello from JavaScript!\n",
    },
];

impl Workload {
    /// The workloads with these names, or all of them when there are no names.
    pub fn select(names: &[String]) -> Result<Vec<&'static Self>> {
        if names.is_empty() {
            return Ok(WORKLOADS.iter().collect());
        }
        let known: Vec<_> = WORKLOADS.iter().map(|workload| workload.name).collect();
        let find = |name: &String| {
            let found = WORKLOADS.iter().find(|workload| workload.name == name);
            found.with_context(|| format!("no workload `{name}`; choose from {}", known.join(", ")))
        };
        names.iter().map(find).collect()
    }

    /// The request to repeat once the workload is served at `endpoint`.
    pub fn target(&self, endpoint: &Endpoint) -> Target {
        endpoint.target("/", self.answer)
    }
}

/// The folder of built guests.
pub struct Guests(PathBuf);

impl Guests {
    pub fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    /// The artifact of a workload.
    pub fn workload(&self, workload: &Workload) -> Result<PathBuf> {
        self.find(workload.file)
    }

    /// The artifact built from `guests/load`, which answers every [`Route`].
    pub fn load(&self) -> Result<PathBuf> {
        self.find("load.wasm")
    }

    fn find(&self, file: &str) -> Result<PathBuf> {
        let path = self.0.join(file);
        ensure!(
            path.is_file(),
            "{} is missing: build it with `scripts/guests` in a checkout of Berth, \
             or name the folder that holds it with --guests",
            path.display()
        );
        Ok(path)
    }
}

/// What the load guest can be asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Hello,
    Compute { steps: u128 },
    Sleep { ms: u32 },
    Allocate,
    Spin,
    HostCalls,
    Copy,
}

impl Route {
    /// The amount of arithmetic that takes about `cpu` on the idle server at `endpoint`.
    pub fn computing_for(cpu: Duration, endpoint: &Endpoint) -> Result<Self> {
        const TRIAL_STEPS: u128 = 20_000_000;
        let trial = Self::Compute { steps: TRIAL_STEPS }.target(endpoint);
        let mut fastest = Duration::MAX;
        for _ in 0..5 {
            fastest = fastest.min(Clients::connect(&trial, 1)?.time_one_each()?);
        }
        let steps = TRIAL_STEPS * cpu.as_nanos() / fastest.as_nanos().max(1);
        Ok(Self::Compute { steps })
    }

    /// Whether only a limit or a hang-up ends the request.
    pub fn is_endless(self) -> bool {
        matches!(self, Self::Spin | Self::HostCalls | Self::Copy)
    }

    /// The request for this route of the load guest at `endpoint`.
    pub fn target(self, endpoint: &Endpoint) -> Target {
        let path = match self {
            Self::Hello => return endpoint.target("/", "hello\n"),
            Self::Compute { steps } => &format!("/compute/{steps}"),
            Self::Sleep { ms } => &format!("/sleep/{ms}"),
            Self::Allocate => "/allocate",
            Self::Spin => "/spin",
            Self::HostCalls => "/host-calls",
            Self::Copy => "/copy",
        };
        endpoint.target(path, "done\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_workload_is_refused_with_the_choices() {
        let error = Workload::select(&["cobol".into()]).unwrap_err();
        assert!(error.to_string().contains("rust, python, javascript"));
    }

    #[test]
    fn a_missing_guest_says_how_to_build_it() {
        let folder = tempfile::tempdir().unwrap();
        let error = Guests::new(folder.path().into()).load().unwrap_err();
        assert!(error.to_string().contains("scripts/guests"));
    }
}
