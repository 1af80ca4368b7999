//! The routes of the load guest, which keeps a server busy in known ways.

use std::time::Duration;

use anyhow::Result;

use crate::load::{Clients, Endpoint, Target};

/// What the load guest can be asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Hello,
    Compute { steps: u128 },
    Sleep { ms: u32 },
    Grow { steps: u32 },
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
            Self::Grow { steps } => &format!("/grow/{steps}"),
            Self::Allocate => "/allocate",
            Self::Spin => "/spin",
            Self::HostCalls => "/host-calls",
            Self::Copy => "/copy",
        };
        endpoint.target(path, "done\n")
    }
}
