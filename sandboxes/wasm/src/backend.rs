//! A Wasm backend, which loads programs.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use berth_pool::{Image, Options, Owner, Stats};
use berth_sandbox::{Backend, Needs, Obstacle, Prepared, Program, Refusal};
use wasmtime::component::Linker;
use wasmtime_wasi_http::p2::bindings::ProxyIndices;

use crate::engine::Isolation;
use crate::format::{Contents, VERSION};
use crate::host::{self, Host};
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
    linker: Linker<Host>,
    format: String,
}

impl WasmBackend {
    pub fn open(isolation: Isolation, options: &Options) -> Result<Box<dyn Backend>, String> {
        Ok(Box::new(Self::new(isolation, options).map_err(|error| format!("{error:#}"))?))
    }

    pub fn new(isolation: Isolation, options: &Options) -> wasmtime::Result<Self> {
        let slots = Slots::reserve(isolation, options)?;
        let linker = host::linker(slots.engine())?;
        let mut settings = DefaultHasher::new();
        slots.engine().precompile_compatibility_hash().hash(&mut settings);
        let format = format!("wasm {VERSION} {:016x}", settings.finish());
        let berths = Arc::new(Berths { shelf: Shelf::new(options), slots });
        Ok(Self { berths, count: options.slots, copies: options.copies(), linker, format })
    }

    pub fn program(
        &self,
        prepared: &Prepared,
        memory_limit: usize,
    ) -> Result<Arc<WasmProgram>, Refusal> {
        let our_fault = |error: wasmtime::Error| Refusal::Host(format!("{error:#}"));
        let Contents { memories, obstacle, code } =
            Contents::decode(prepared.bytes()).map_err(our_fault)?;
        let footprints = memories.iter().map(|memory| Image::footprint(&memory.segments));
        let resident_bytes = code.len() + footprints.sum::<usize>();
        let needs = Needs {
            slots: memories.len().max(1),
            memory_bytes: memories.iter().map(|memory| memory.size).sum(),
        };
        needs.fit(memory_limit)?;

        let component = self.berths.slots.load(prepared).map_err(our_fault)?;
        let linked = self.linker.instantiate_pre(&component).map_err(|error| {
            Refusal::Artifact(format!(
                "the component has an import that Berth does not provide: {error:#}"
            ))
        })?;
        let handler = ProxyIndices::new(&linked).map_err(|error| {
            Refusal::Artifact(format!(
                "the component must export wasi:http/incoming-handler 0.2: {error:#}"
            ))
        })?;
        let images = memories
            .into_iter()
            .map(|memory| Image::new(self.berths.slots.kernel(), memory.size, memory.segments));
        let images = images.collect::<Result<_, _>>().map_err(|error| our_fault(error.into()))?;
        let obstacle = if self.copies { obstacle } else { Some(Obstacle::Teardown) };
        Ok(Arc::new(WasmProgram {
            berths: self.berths.clone(),
            linked,
            handler,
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

    fn interrupt(&self) {
        self.berths.slots.engine().increment_epoch();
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
