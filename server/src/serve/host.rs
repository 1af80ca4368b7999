//! Takes from the host what a server needs of it. `berth doctor` and `--check` start here too.

use std::sync::Arc;
use std::time::Duration;

use berth_pool::{Budget, Feature, Kernel, Options};
use berth_sandbox::{Format, Processes, Setup};

use crate::backends::{BackendId, Backends};
use crate::config::Config;
use crate::descriptors;

/// Its code's three sections.
const MAPPINGS_PER_PROGRAM: usize = 3;

/// The allocator reserves address space a gibibyte at a time, and `seg32` maps up to four.
const SPARE_HEAP_MIB: usize = 8 << 10;

pub struct Host {
    pub config: Arc<Config>,
    pub options: Options,
    pub backends: Arc<Backends>,
    /// The backend for deploys that name none.
    pub usual: BackendId,
}

impl Host {
    /// Probes the kernel and opens the backends, of which any may turn out not to be available.
    pub fn open(config: Arc<Config>) -> anyhow::Result<Self> {
        let _ = berth_system::descriptors::raise_limit();
        let pool = &config.pool;
        let kernel = Kernel::probe_leaving(&pool.without, code_mappings(&config));
        let options = Options {
            workers: config.workers,
            cleaning: pool.cleaning,
            batch: pool.batch,
            keep_slot_bytes: pool.keep_slot_mib << 20,
            kept: Budget::new(pool.keep_total_mib << 20),
            ..Options::new(kernel, pool.slots)
        };
        let usual = BackendId::named(&config.backend).map_err(anyhow::Error::msg)?;
        let processes = Processes {
            most: descriptors::for_processes(config.processes.most, config.workers),
            idle: Duration::from_millis(config.processes.idle_ms),
            keep_bytes: config.processes.keep_mib.min(pool.keep_total_mib) << 20,
            heap_bytes: (pool.memory_mib + 2 * config.code.loaded_mib + SPARE_HEAP_MIB) << 20,
            slice: config.scheduler.policy().slice,
        };
        let backends = Arc::new(Backends::open(&Setup { pool: options.clone(), processes }, usual));
        Ok(Self { config, options, backends, usual })
    }

    /// Fails without the default backend, and logs whatever else is missing.
    pub(super) fn require_usual(&self) -> anyhow::Result<()> {
        let kernel = &self.options.kernel;
        for feature in Feature::ALL.into_iter().filter(|&feature| !kernel.has(feature)) {
            tracing::info!(feature = %serde_json::json!(feature), "doing without a kernel feature; `berth doctor` says why");
        }
        let advised = |reason| anyhow::anyhow!("{reason}. `berth doctor` says what to change");
        self.backends.get(self.usual).map_err(advised)?;
        BackendId::all()
            .filter_map(|id| self.backends.get(id).err())
            .for_each(|reason| tracing::warn!("{reason}"));
        Ok(())
    }

    /// One that is available and can run the built-in hello: the default, if that can.
    pub fn wasm_backend(&self) -> Option<BackendId> {
        let mut all = [self.usual].into_iter().chain(BackendId::all());
        all.find(|&id| id.takes() == Format::Wasm && self.backends.get(id).is_ok())
    }

    /// The `vm.max_map_count` at which every slot can be in use, with all the code that may be loaded.
    pub fn mappings_wanted(&self) -> usize {
        let is_native =
            |id: BackendId| id.takes() == Format::Native && self.backends.get(id).is_ok();
        let windowed = BackendId::all().any(is_native);
        self.options.kernel.mappings_for(self.options.slots, windowed, code_mappings(&self.config))
    }
}

fn code_mappings(config: &Config) -> usize {
    MAPPINGS_PER_PROGRAM * config.code.loaded
}
