//! Times whole runs of a guest that this process drives, with no HTTP and no scheduler.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use berth_native::Scheme;
use berth_pool::{Cleaning, Kernel, Options, Owner};
use berth_sandbox::{Backend, Registration};
use berth_toolchain::Target;

use crate::bench::Bench;
use crate::load::{Call, Direct};

const MEMORY_LIMIT: usize = 256 << 20;

/// Runs something once, and checks its answer.
pub type Work<'a> = Box<dyn Fn() -> Result<()> + Sync + 'a>;

pub struct Opened<'a> {
    pub registration: &'a Registration,
    backend: Box<dyn Backend>,
}

impl<'a> Opened<'a> {
    pub fn new(registration: &'a Registration, cleaning: Cleaning) -> Result<Self> {
        let options = Options { cleaning, ..Options::new(Kernel::probe(&[]), 2) };
        let backend = (registration.open)(&options.into());
        Ok(Self {
            registration,
            backend: backend.map_err(|reason| anyhow!("{}: {reason}", registration.name))?,
        })
    }

    pub fn target(&self) -> Result<Target> {
        Scheme::named(self.registration.name).map(Into::into).context("it is not a native backend")
    }

    /// Compiles and loads `artifact`, ready to be sent `call`.
    pub fn load(&self, artifact: &[u8], call: Call, memory_limit: usize) -> Result<Direct> {
        let prepared = self.registration.prepare_here(artifact)?;
        Ok(Direct::new(self.backend.load(&prepared, memory_limit)?, call, memory_limit))
    }

    pub fn work(&self, artifact: &Path, call: Call) -> Result<Work<'static>> {
        let direct = self.load(&fs::read(artifact)?, call, MEMORY_LIMIT)?;
        let version = Owner::unique();
        Ok(Box::new(move || direct.finish(direct.start(version)?).map(drop)))
    }
}

/// Milliseconds for each, by round. They take turns after a warm-up, on a thread of their own, since one that
/// has run native code takes no more signals.
pub fn race<const N: usize>(bench: &Bench, works: [Work<'_>; N]) -> Result<Vec<[f64; N]>> {
    let rounds = bench.rounds_or(15);
    let round = || {
        let mut times = [0.0; N];
        for (time, work) in times.iter_mut().zip(&works) {
            let began = Instant::now();
            work()?;
            *time = began.elapsed().as_secs_f64() * 1e3;
        }
        Ok(times)
    };
    let all = std::thread::scope(|scope| {
        scope.spawn(|| (0..=rounds).map(|_| round()).skip(1).collect()).join()
    });
    all.map_err(|_| anyhow!("a run panicked"))?
}
