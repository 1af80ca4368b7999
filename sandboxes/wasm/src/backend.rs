//! A Wasm backend, and the programs that it loads.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use berth_pool::{Image, Options, Owner, Stats};
use berth_sandbox::{
    Backend, ErrorKind, Failure, Invocation, Needs, Prepared, Program, Refusal, Sandbox,
};
use wasmtime::component::Linker;
use wasmtime_wasi_http::p2::bindings::ProxyPre;

use crate::engine::Isolation;
use crate::format::{Contents, VERSION};
use crate::host::{self, Host};
use crate::sandbox::WasmSandbox;
use crate::slots::Slots;

pub(crate) struct WasmBackend {
    slots: Arc<Slots>,
    count: usize,
    linker: Linker<Host>,
    format: String,
}

impl WasmBackend {
    pub fn open(isolation: Isolation, options: &Options) -> Result<Box<dyn Backend>, String> {
        let slots = Slots::reserve(isolation, options).map_err(|error| format!("{error:#}"))?;
        let linker = host::linker(slots.engine()).map_err(|error| format!("{error:#}"))?;
        let mut settings = DefaultHasher::new();
        slots.engine().precompile_compatibility_hash().hash(&mut settings);
        let format = format!("wasm {VERSION} {:016x}", settings.finish());
        Ok(Box::new(Self { slots: Arc::new(slots), count: options.slots, linker, format }))
    }
}

impl Backend for WasmBackend {
    fn format(&self) -> &str {
        &self.format
    }

    fn load(&self, prepared: &Prepared, memory_limit: usize) -> Result<Arc<dyn Program>, Refusal> {
        let our_fault = |error: wasmtime::Error| Refusal::Host(format!("{error:#}"));
        let Contents { memories, code } = Contents::decode(prepared.bytes()).map_err(our_fault)?;
        let footprints = memories.iter().map(|memory| Image::footprint(&memory.segments));
        let resident_bytes = code.len() + footprints.sum::<usize>();
        let needs = Needs {
            slots: memories.len().max(1),
            memory_bytes: memories.iter().map(|memory| memory.size).sum(),
        };
        needs.fit(memory_limit)?;

        let component = self.slots.load(prepared).map_err(our_fault)?;
        let linked = self.linker.instantiate_pre(&component).map_err(|error| {
            Refusal::Artifact(format!(
                "the component has an import that Berth does not provide: {error:#}"
            ))
        })?;
        let handler = ProxyPre::new(linked).map_err(|error| {
            Refusal::Artifact(format!(
                "the component must export wasi:http/incoming-handler 0.2: {error:#}"
            ))
        })?;
        let images = memories.into_iter().map(|memory| Image::new(memory.size, memory.segments));
        let images = images.collect::<Result<_, _>>().map_err(|error| our_fault(error.into()))?;
        Ok(Arc::new(WasmProgram {
            slots: self.slots.clone(),
            handler,
            images,
            needs,
            resident_bytes,
            owner: Owner::unique(),
        }))
    }

    fn interrupt(&self) {
        self.slots.engine().increment_epoch();
    }

    fn sweep(&self, idle: Duration) {
        self.slots.sweep(idle);
    }

    fn stats(&self) -> Stats {
        self.slots.stats(self.count)
    }
}

pub(crate) struct WasmProgram {
    slots: Arc<Slots>,
    pub handler: ProxyPre<Host>,
    images: Vec<Arc<Image>>,
    needs: Needs,
    resident_bytes: usize,
    owner: Owner,
}

impl Program for WasmProgram {
    fn needs(&self) -> Needs {
        self.needs
    }

    fn resident_bytes(&self) -> usize {
        self.resident_bytes
    }

    fn start(
        self: Arc<Self>,
        worker: usize,
        invocation: Invocation,
    ) -> Result<Box<dyn Sandbox>, Failure> {
        match self.slots.lease(worker, self.owner, &self.images, invocation.memory_limit) {
            Ok(lease) => Ok(Box::new(WasmSandbox::new(self, lease, invocation))),
            Err(error) => Err(ErrorKind::Overloaded.because(error.to_string())),
        }
    }
}
