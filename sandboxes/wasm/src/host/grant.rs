//! All the state behind one request's host calls. Every call comes through here, and none of it
//! outlives the request.

use std::sync::Arc;

use berth_sandbox::{Services, Stream};
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView};

use super::limits::{FIELDS_BYTES, HANDLES, RANDOM_BYTES};
use super::outbound::Hooks;
use super::output::Output;

/// A hello has fewer resources than this at once.
const USUAL_RESOURCES: usize = 8;

/// Each part is made by the first call that needs it.
#[derive(Default)]
pub(super) struct Grant {
    /// `None` while the instance has no request.
    services: Option<Arc<dyn Services>>,
    table: Option<ResourceTable>,
    wasi: Option<Box<WasiCtx>>,
    http: Option<WasiHttpCtx>,
    hooks: Hooks,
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
        self.table.is_some()
    }

    pub fn table(&mut self) -> &mut ResourceTable {
        self.table.get_or_insert_with(new_table)
    }

    pub fn services(&mut self) -> Option<&dyn Services> {
        self.table();
        self.services.as_deref()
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

    /// How many resources are left, and the most that there ever were. No more can be made afterwards.
    pub fn count_resources(&mut self) -> (usize, usize) {
        let table = self.table();
        let left = table.iter_mut().count();
        // A table never shrinks, so one that may not grow has room for just what it once held.
        table.set_max_capacity(0);
        (left, left + std::iter::from_fn(|| table.push(()).ok()).count())
    }
}
