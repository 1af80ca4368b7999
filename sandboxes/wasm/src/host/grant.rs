//! All the state behind one request's host calls. Every call comes through here, and none of it
//! outlives the request.

use std::sync::Arc;

use berth_host::preview1::Process;
use berth_sandbox::{Services, Stream};
use berth_system::Session;
use wasmtime::component::{Accessor, HasData, Resource, ResourceTable, ResourceTableError};
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};
use wasmtime_wasi::{WasiCtx, WasiCtxView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView};

use super::limits::{FIELDS_BYTES, HANDLES, RANDOM_BYTES};
use super::outbound::Hooks;
use super::output::Output;
use super::{Host, clocks};

/// A hello has fewer resources than this at once.
const USUAL_RESOURCES: usize = 8;

/// Each part is made by the first call that needs it.
#[derive(Default)]
pub(super) struct Grant {
    /// `None` while the instance has no request.
    pub(super) services: Option<Arc<dyn Services>>,
    table: Option<ResourceTable>,
    wasi: Option<Box<WasiCtx>>,
    http: Option<WasiHttpCtx>,
    pub hooks: Hooks,
    /// A core module's calls need this and nothing else.
    pub process: Option<Box<Process>>,
}

/// How the traits of WASI 0.3 name a [`Grant`].
pub(super) struct Granted;

impl HasData for Granted {
    type Data<'a> = &'a mut Grant;
}

/// What a call has of the store while other calls may be under way.
pub(super) type Shared = Accessor<Host, Granted>;

pub(super) fn with<T>(store: &Shared, work: impl FnOnce(&mut Grant) -> T) -> T {
    store.with(|mut store| work(store.get()))
}

fn new_table() -> ResourceTable {
    let mut table = ResourceTable::with_capacity(USUAL_RESOURCES);
    table.set_max_capacity(HANDLES);
    table
}

fn new_wasi(services: Option<&Arc<dyn Services>>) -> Box<WasiCtx> {
    let mut wasi = WasiCtx::builder();
    wasi.allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .max_random_size(RANDOM_BYTES);
    if let Some(services) = services {
        wasi.stdout(Output::new(services, Stream::Out)).stderr(Output::new(services, Stream::Err));
        services.environment().iter().for_each(|(name, value)| _ = wasi.env(name, value));
        services.clock().inspect(|clock| clocks::install(&mut wasi, clock));
    }
    Box::new(wasi.build())
}

fn new_http() -> WasiHttpCtx {
    let mut http = WasiHttpCtx::new();
    http.set_field_size_limit(FIELDS_BYTES);
    http
}

impl Grant {
    pub fn new(services: Option<Arc<dyn Services>>) -> Self {
        Self { services, ..Self::default() }
    }

    /// Whether the guest has called the host.
    pub fn is_used(&self) -> bool {
        self.table.is_some() || self.process.is_some()
    }

    pub fn table(&mut self) -> &mut ResourceTable {
        self.table.get_or_insert_with(new_table)
    }

    pub fn services(&mut self) -> Option<&Arc<dyn Services>> {
        self.table();
        self.services.as_ref()
    }

    pub fn session(&mut self) -> Option<&Arc<Session>> {
        self.services().map(|services| services.session())
    }

    /// Keeps `ours` behind a handle of the type that the generated bindings name.
    pub fn hold<T: Send + 'static, H: 'static>(
        &mut self,
        ours: T,
    ) -> Result<Resource<H>, ResourceTableError> {
        Ok(Resource::new_own(self.table().push(ours)?.rep()))
    }

    /// What [`Self::hold`] kept. The table checks its type.
    pub fn held<T: 'static, H: 'static>(
        &mut self,
        handle: &Resource<H>,
    ) -> Result<&mut T, ResourceTableError> {
        self.table().get_mut(&Resource::new_borrow(handle.rep()))
    }

    pub fn pollable<T: Pollable, H: 'static>(
        &mut self,
        handle: &Resource<H>,
    ) -> wasmtime::Result<Resource<DynPollable>> {
        subscribe(self.table(), Resource::<T>::new_borrow(handle.rep()))
    }

    pub fn release<T: 'static, H: 'static>(&mut self, handle: Resource<H>) -> wasmtime::Result<()> {
        Ok(self.table().delete(Resource::<T>::new_own(handle.rep())).map(drop)?)
    }

    pub fn wasi(&mut self) -> WasiCtxView<'_> {
        let ctx = self.wasi.get_or_insert_with(|| new_wasi(self.services.as_ref()));
        WasiCtxView { ctx, table: self.table.get_or_insert_with(new_table) }
    }

    pub fn http(&mut self) -> WasiHttpCtxView<'_> {
        let (ctx, table) =
            (self.http.get_or_insert_with(new_http), self.table.get_or_insert_with(new_table));
        WasiHttpCtxView { ctx, table, hooks: &mut self.hooks }
    }
}
