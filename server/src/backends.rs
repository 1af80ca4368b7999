//! The isolation backends that this build offers, and which of them work on this host.

use std::time::Duration;

use berth_sandbox::slice::Interrupted;
use berth_sandbox::{Backend, Format, Registration, Setup};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use utoipa::{PartialSchema, ToSchema};

/// A new backend is one more line here.
pub const REGISTERED: &[Registration] = &[
    berth_wasm::PACKED,
    berth_wasm::GUARD,
    berth_wasm::STRIPED,
    berth_process::PROCESS,
    berth_lfi::LFI,
    berth_process::SWIVEL_ASLR,
    berth_process::SWIVEL_DET,
    berth_process::SEG32,
];

/// A position in [`REGISTERED`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BackendId(usize);

impl BackendId {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..REGISTERED.len()).map(Self)
    }

    pub fn named(name: &str) -> Result<Self, String> {
        Self::all().find(|id| id.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::all().map(Self::name).collect();
            format!("there is no backend {name:?}; choose one of {}", names.join(", "))
        })
    }

    pub fn index(self) -> usize {
        self.0
    }

    pub fn registration(self) -> &'static Registration {
        &REGISTERED[self.0]
    }

    pub fn name(self) -> &'static str {
        self.registration().name
    }

    pub fn takes(self) -> Format {
        self.registration().takes
    }
}

/// In the API, a backend is its name.
impl PartialSchema for BackendId {
    fn schema() -> RefOr<Schema> {
        ObjectBuilder::new()
            .schema_type(Type::String)
            .enum_values(Some(Self::all().map(Self::name)))
            .into()
    }
}

impl ToSchema for BackendId {}

/// Each backend, opened, or the reason why it could not be.
pub struct Backends(Vec<Result<Box<dyn Backend>, String>>);

impl Backends {
    /// If the address space is too small for them all, `first` is not the one to go without.
    pub fn open(setup: &Setup, first: BackendId) -> Self {
        let open = |id: BackendId| (id.registration().open)(setup);
        let mut opened = Some(open(first));
        Self(
            BackendId::all()
                .map(|id| opened.take_if(|_| id == first).unwrap_or_else(|| open(id)))
                .collect(),
        )
    }

    pub fn get(&self, id: BackendId) -> Result<&dyn Backend, String> {
        let opened = self.0[id.0].as_deref();
        opened.map_err(|reason| {
            format!("the backend {} is not available on this host: {reason}", id.name())
        })
    }

    pub fn prepare_thread(&self) {
        self.0.iter().flatten().for_each(|backend| backend.prepare_thread());
    }

    /// Safe to call from a signal handler.
    pub fn interrupt(&self, thread: &mut Interrupted) {
        self.0.iter().flatten().for_each(|backend| backend.interrupt(Some(thread)));
    }

    pub fn sweep(&self, idle: Duration) {
        self.0.iter().flatten().for_each(|backend| backend.sweep(idle));
    }
}
