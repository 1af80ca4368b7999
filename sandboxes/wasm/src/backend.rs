//! A Wasm backend, which loads programs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use berth_pool::{Image, Options, Owner, Stats};
use berth_sandbox::slice::Interrupted;
use berth_sandbox::{Backend, Needs, Obstacle, Prepared, Program, Refusal};

use crate::engine::{Isolation, Model};
use crate::format::{Contents, VERSION};
use crate::linked::Linkers;
use crate::program::WasmProgram;
use crate::shelf::Shelf;
use crate::slots::Slots;

/// Where all of a backend's sandboxes come from.
pub(crate) struct Berths {
    pub shelf: Shelf,
    pub slots: Slots,
}

pub(crate) struct WasmBackend {
    berths: Arc<Berths>,
    count: usize,
    copies: bool,
    linkers: [Linkers; 2],
    format: String,
}

impl WasmBackend {
    pub fn open(isolation: Isolation, options: &Options) -> Result<Box<dyn Backend>, String> {
        Ok(Box::new(Self::new(isolation, options).map_err(|error| format!("{error:#}"))?))
    }

    pub fn new(isolation: Isolation, options: &Options) -> wasmtime::Result<Self> {
        let slots = Slots::reserve(isolation, options)?;
        let [plain, concurrent] = Model::ALL.map(|model| Linkers::new(slots.engine(model), model));
        let linkers = [plain?, concurrent?];
        let mut settings = DefaultHasher::new();
        Model::ALL
            .map(|model| slots.engine(model).precompile_compatibility_hash())
            .hash(&mut settings);
        let format = format!("wasm {VERSION} {:016x}", settings.finish());
        let berths = Arc::new(Berths { shelf: Shelf::new(options), slots });
        Ok(Self { berths, count: options.slots, copies: options.copies(), linkers, format })
    }

    pub fn program(
        &self,
        prepared: &Prepared,
        memory_limit: usize,
    ) -> Result<Arc<WasmProgram>, Refusal> {
        let our_fault = |error: wasmtime::Error| Refusal::Host(format!("{error:#}"));
        let Contents { memories, obstacle, model, code } =
            Contents::decode(prepared.bytes()).map_err(our_fault)?;
        let footprints = memories.iter().map(|memory| Image::footprint(&memory.segments));
        let resident_bytes = code.len() + footprints.sum::<usize>();
        let needs = Needs {
            slots: memories.len().max(1),
            memory_bytes: memories.iter().map(|memory| memory.size).sum(),
        };
        needs.fit(memory_limit)?;

        let loaded = self.berths.slots.load(prepared).map_err(our_fault)?;
        let linked = self.linkers[model as usize].link(&loaded)?;
        let images = memories
            .into_iter()
            .map(|memory| Image::new(self.berths.slots.kernel(), memory.size, memory.segments));
        let images = images.collect::<Result<_, _>>().map_err(|error| our_fault(error.into()))?;
        let obstacle = if self.copies { obstacle } else { Some(Obstacle::Teardown) };
        Ok(Arc::new(WasmProgram {
            berths: self.berths.clone(),
            model,
            linked,
            images,
            needs,
            resident_bytes,
            owner: Owner::unique(),
            obstacle: obstacle.map_or_else(OnceLock::new, OnceLock::from),
            never_ahead: OnceLock::new(),
        }))
    }
}

impl Backend for WasmBackend {
    fn format(&self) -> &str {
        &self.format
    }

    fn load(&self, prepared: &Prepared, memory_limit: usize) -> Result<Arc<dyn Program>, Refusal> {
        Ok(self.program(prepared, memory_limit)?)
    }

    /// Wasmtime would map its signal stack at the first entry, and panic if it could not.
    fn prepare_thread(&self) {
        wasmtime::Engine::tls_eager_initialize();
    }

    fn interrupt(&self, _: Option<&mut Interrupted>) {
        Model::ALL.into_iter().for_each(|model| self.berths.slots.engine(model).increment_epoch());
    }

    fn sweep(&self, idle: Duration) {
        self.berths.shelf.sweep(idle);
        self.berths.slots.sweep(idle);
    }

    /// The classes share the slots that the server admits, so they count as one pool.
    fn stats(&self) -> Stats {
        let ((shelved, rewound), all) = (self.berths.shelf.count(), self.berths.slots.stats());
        let shelved = shelved.min(all.busy);
        let free = self.count.saturating_sub(all.busy + all.warm + all.dirty + all.retired);
        Stats { busy: all.busy - shelved, warm: all.warm + shelved, free, rewound, ..all }
    }
}
