//! What a component can import: all of WASI 0.2, with nothing granted beyond its own request.

mod limits;
mod outbound;
mod output;
mod upload;

use std::sync::Arc;

use berth_sandbox::{Failure, Needs, Services, Stream, slice};
use wasmtime::component::{Linker, ResourceTable};
use wasmtime::{Engine, Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

pub(crate) use self::limits::HostHeap;
use self::limits::{FIELDS_BYTES, Growth, HANDLES, HOST_CALL_BYTES, RANDOM_BYTES};
use self::outbound::Hooks;
use self::output::Output;
pub(crate) use self::upload::Upload;

/// The host's state for one request.
pub(crate) struct Host {
    table: ResourceTable,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    hooks: Hooks,
    growth: Growth,
    services: Arc<dyn Services>,
}

impl Host {
    /// Why the guest was last refused memory, if it was.
    pub fn refusal(&self) -> Option<&Failure> {
        self.growth.refusal()
    }
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl WasiHttpView for Host {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { ctx: &mut self.http, table: &mut self.table, hooks: &mut self.hooks }
    }
}

/// Even a hello imports `wasi:cli`, and Python imports files and sockets, so all of it is linked.
pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    outbound::link_http(&mut linker)?;
    Ok(linker)
}

/// Makes the store for one request, with every limit in place.
pub(crate) fn store(
    engine: &Engine,
    needs: Needs,
    memory_limit: usize,
    services: Arc<dyn Services>,
) -> Store<Host> {
    let mut wasi = WasiCtx::builder();
    wasi.stdout(Output::new(&services, Stream::Out))
        .stderr(Output::new(&services, Stream::Err))
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .max_random_size(RANDOM_BYTES);
    for (name, value) in services.environment() {
        wasi.env(name, value);
    }
    let mut http = WasiHttpCtx::new();
    http.set_field_size_limit(FIELDS_BYTES);
    let mut table = ResourceTable::new();
    table.set_max_capacity(HANDLES);
    let growth = Growth::new(needs, memory_limit, services.clone());

    let mut store = Store::new(
        engine,
        Host { table, wasi: wasi.build(), http, hooks: Hooks, growth, services },
    );
    store.limiter(|host| &mut host.growth);
    store.set_hostcall_fuel(HOST_CALL_BYTES);
    store.set_max_component_handles(HANDLES);
    store.set_epoch_deadline(1);
    // Every worker's timer advances the engine's one epoch, so most ticks are someone else's. A yield
    // wakes the request's own waker, which leads back to our scheduler and not to tokio's.
    store.epoch_deadline_callback(|_| {
        Ok(if slice::expired() { UpdateDeadline::Yield(1) } else { UpdateDeadline::Continue(1) })
    });
    store
}
