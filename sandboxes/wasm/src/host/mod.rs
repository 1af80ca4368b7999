//! What a component can import: all of WASI 0.2, with nothing granted beyond its own request.

mod grant;
mod handles;
mod limits;
mod outbound;
mod output;
mod upload;

use std::sync::Arc;

use berth_sandbox::{Failure, Services, slice};
use wasmtime::component::{Linker, ResourceTable};
use wasmtime::{Engine, Store, UpdateDeadline};
use wasmtime_wasi::{WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtxView, WasiHttpView};
use wasmtime_wasi_io::IoView;

use self::grant::Grant;
use self::handles::Notes;
pub(crate) use self::limits::HostHeap;
use self::limits::{Growth, HANDLES, HOST_CALL_BYTES};
pub(crate) use self::upload::Upload;
use crate::steps::Step;

/// The host's side of one instance.
pub(crate) struct Host {
    grant: Grant,
    growth: Growth,
    notes: Notes,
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
    /// Every handle owns a resource of its own in the host's table, and a number is new only when all
    /// the lower ones are live. So that table's size is such a number, whatever the notes say.
    pub fn count_handles(&mut self) -> (bool, usize) {
        let (left, most) = self.grant.count_resources();
        (left > 0, most.max(self.notes.highest()))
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
pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    outbound::link_http(&mut linker)?;
    handles::link(&mut linker)?;
    // The same streams again, reached without a `WasiCtx`, which many requests never need.
    wasmtime_wasi_io::add_to_linker_async(linker.allow_shadowing(true))?;
    Ok(linker)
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
    let host =
        Host { grant: Grant::new(services), growth, notes: Notes::default(), preemptible: true };
    let mut store = Store::new(engine, host);
    store.limiter(|host| &mut host.growth);
    store.set_hostcall_fuel(HOST_CALL_BYTES);
    store.set_max_component_handles(HANDLES);
    store.set_epoch_deadline(1);
    // Every worker's timer advances the engine's one epoch, so most ticks are someone else's. A yield
    // wakes the request's own waker, which leads back to our scheduler and not to tokio's.
    store.epoch_deadline_callback(|store| {
        let yields = store.data().preemptible && slice::expired();
        Ok(if yields { UpdateDeadline::Yield(1) } else { UpdateDeadline::Continue(1) })
    });
    store
}
