//! Runs parts of a server's start with no data folder and no port, to see whether they work.

use std::sync::Arc;

use anyhow::{Context, Result};
use berth_system::System;

use super::{Host, control_runtime, seed, system};
use crate::backends::BackendId;
use crate::compile::{Compiler, sealed};
use crate::name::Name;
use crate::telemetry::Recorder;
use crate::workers::Workers;

impl Host {
    pub fn try_hello(&self, backend: BackendId) -> Result<()> {
        self.try_artifact(backend, &seed::hello_artifact()?, usize::MAX)
    }

    /// Compiles, verifies and loads it as a deploy would, and keeps nothing.
    pub(super) fn try_artifact(
        &self,
        backend: BackendId,
        artifact: &[u8],
        memory_limit: usize,
    ) -> Result<()> {
        let file = sealed(artifact).context("memfd_create failed")?;
        let (compiler, tenant) = (Compiler::new(&self.config.compile), Name::default_tenant());
        let compiled = control_runtime()?.block_on(compiler.compile(&tenant, backend, file))?;
        let backend = self.backends.get(backend).map_err(anyhow::Error::msg)?;
        backend.load(compiler.admit(&compiled)?, memory_limit)?;
        Ok(())
    }

    pub fn trial_system(&self) -> Result<Arc<System>> {
        system::open_apart(&self.config)
    }

    pub fn try_workers(&self) -> Result<()> {
        let (config, system) = (&self.config, self.trial_system()?);
        let recorder = Arc::new(Recorder::new(&config.metrics, config.workers));
        let policy = config.scheduler.policy();
        let start = Workers::start(config.workers, policy, &self.backends, &recorder, system);
        control_runtime()?.block_on(start)?;
        Ok(())
    }
}
