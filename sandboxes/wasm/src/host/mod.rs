//! What a guest can import: all of WASI 0.2 and 0.3 for a component, and of preview 1 for a core module.

mod clocks;
mod config;
mod files;
mod grant;
mod handles;
mod keyvalue;
mod limits;
mod logging;
mod outbound;
mod output;
pub(crate) mod preview1;
mod sockets;
mod source;
mod streams;
mod upload;
mod variables;

use std::sync::Arc;

use berth_host::Incoming;
use berth_host::{Pipe, cgi};
use berth_sandbox::{Failure, RequestBody, Services, slice};
use wasmtime::component::{Linker, ResourceTable};
use wasmtime::{Engine, Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiBody, WasiHttpCtxView, WasiHttpView};
use wasmtime_wasi_io::IoView;

use self::grant::Grant;
pub(crate) use self::handles::renew_event_loop;
use self::handles::{Notes, count_entries};
pub(crate) use self::limits::HANDLES;
use self::limits::{Growth, HOST_CALL_BYTES};
pub(crate) use self::upload::for_guest;
use crate::engine::Model;
use crate::steps::Step;

/// The host's side of one instance.
pub(crate) struct Host {
    grant: Grant,
    growth: Growth,
    notes: Notes,
    /// A core module's, once it has been instantiated.
    pub memory: Option<wasmtime::Memory>,
    /// False while only Berth's own code runs in the instance, which is short and cannot be resumed.
    pub preemptible: bool,
}

impl Host {
    /// Why the guest was last refused memory, if it was.
    pub fn refusal(&self) -> Option<&Failure> {
        self.growth.refusal()
    }

    pub fn was_called(&self) -> bool {
        self.grant.is_used()
    }

    /// The size of the memories after instantiation.
    pub fn baseline(&self) -> usize {
        self.growth.baseline
    }

    /// Notes that instantiation is over.
    pub fn mark(&mut self) {
        self.growth.mark();
        self.notes.begin();
    }

    /// Gives an instance that has no request to this one, which has been charged `reserved` bytes.
    pub fn attach(&mut self, services: Arc<dyn Services>, reserved: usize) {
        if Step::HostState.is_taken() || !self.grant.is_used() {
            self.grant = Grant::new(Some(services.clone()));
        }
        self.growth.attach(services, reserved);
    }

    /// Gives a core module its request.
    pub async fn start_process(
        &mut self,
        request: http::Request<RequestBody>,
        output: Pipe,
    ) -> wasmtime::Result<()> {
        let services = self.grant.services.clone();
        let services =
            services.ok_or_else(|| wasmtime::format_err!("the instance has no request"))?;
        self.grant.process =
            Some(Box::new(cgi::start(request, output, services, self.growth.limit).await?));
        Ok(())
    }

    /// The request's body, for a 0.3 handler.
    pub fn incoming_body(&mut self, body: RequestBody) -> WasiBody {
        self.grant.hooks.begun.watcher()(WasiBody::new(for_guest(Incoming(body))))
    }

    /// Lets go of all that belongs to the request.
    pub fn detach(&mut self) {
        if Step::HostState.is_taken() {
            self.grant = Grant::default();
        }
        self.growth.detach();
        self.notes.begin();
    }

    /// Whether the guest may have left a handle open, and a number that none of its handles has exceeded.
    ///
    /// Every handle owns an entry of its own in the host's table, or in the event loop's, which has had
    /// at most `waitables`. A number is new only when all the lower ones are live. So the sum of those
    /// tables' sizes is such a number, whatever the notes say.
    pub fn count_handles(&mut self, waitables: usize) -> (bool, usize) {
        let (left, most) = count_entries(self.grant.table());
        (left > 0, (most + waitables).min(HANDLES).max(self.notes.highest()))
    }
}

impl IoView for Host {
    fn table(&mut self) -> &mut ResourceTable {
        self.grant.table()
    }
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.grant.wasi()
    }
}

impl WasiHttpView for Host {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        self.grant.http()
    }
}

/// Even a hello imports `wasi:cli`, and Python imports files and sockets, so all of it is linked.
pub(crate) fn linker(engine: &Engine, model: Model) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    outbound::link_p2(&mut linker)?;
    handles::link(&mut linker)?;
    keyvalue::link(&mut linker)?;
    config::link(&mut linker)?;
    variables::link(&mut linker)?;
    logging::link(&mut linker)?;
    // The same streams again, reached without a `WasiCtx`, which many requests never need.
    wasmtime_wasi_io::add_to_linker_async(linker.allow_shadowing(true))?;
    // These take the place of Wasmtime's own, so that a guest has no way round the policy.
    clocks::link_p2(&mut linker)?;
    files::link_p2(&mut linker)?;
    sockets::link_p2(&mut linker)?;
    if model == Model::Concurrent {
        link_p3(&mut linker)?;
    }
    Ok(linker)
}

fn link_p3(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    wasmtime_wasi::p3::cli::add_to_linker(linker)?;
    wasmtime_wasi::p3::clocks::add_to_linker(linker)?;
    wasmtime_wasi::p3::random::add_to_linker(linker)?;
    clocks::link_p3(linker)?;
    outbound::link_p3(linker)?;
    files::link_p3(linker)?;
    sockets::link_p3(linker)?;
    keyvalue::link_p3(linker)?;
    variables::link_p3(linker)
}

/// Makes a store with every limit in place. Without `services` it is ahead of its request.
/// `reserved` is what its memories may take before the budgets are asked for more.
pub(crate) fn store(
    engine: &Engine,
    memory_limit: usize,
    reserved: usize,
    services: Option<Arc<dyn Services>>,
) -> Store<Host> {
    let growth = Growth::new(memory_limit, reserved, services.clone());
    let host = Host {
        grant: Grant::new(services),
        growth,
        notes: Notes::default(),
        memory: None,
        preemptible: true,
    };
    let mut store = Store::new(engine, host);
    store.limiter(|host| &mut host.growth);
    store.set_hostcall_fuel(HOST_CALL_BYTES);
    store.set_max_component_handles(HANDLES);
    renew_event_loop(&mut store);
    store.set_epoch_deadline(1);
    // Every worker's timer advances the engine's one epoch, so most ticks are someone else's. A yield
    // wakes the request's own waker, which leads back to our scheduler and not to tokio's.
    store.epoch_deadline_callback(|store| {
        let yields = store.data().preemptible && slice::expired();
        Ok(if yields { UpdateDeadline::Yield(1) } else { UpdateDeadline::Continue(1) })
    });
    store
}
