//! A component instance that is between requests, and the calls that rewind it.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use berth_sandbox::Services;
use wasmtime::component::TypedFunc;
use wasmtime::{Store, bail};
use wasmtime_wasi_http::p2::bindings::Proxy;

use crate::host::{self, Host};
use crate::prepare::rewind::{CLOSE, RESTORE, SAVE};
use crate::program::WasmProgram;
use crate::steps::Step;

/// Guest code that is under way. It owns the store, and gives it back however it ends.
pub(crate) type Task<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// An instantiation's result. A failed one has left the reason for a refusal of memory in its store.
pub(crate) type Made = Result<Box<Instance>, (Store<Host>, wasmtime::Error)>;

pub(crate) struct Instance {
    pub store: Store<Host>,
    pub proxy: Proxy,
    exports: wasmtime::component::Instance,
    /// Present once its globals have been saved.
    rewinder: Option<Rewinder>,
    /// The most handles that any of its requests has had. The tables for them never shrink.
    pub most_handles: usize,
}

#[derive(Clone, Copy)]
struct Rewinder {
    close: TypedFunc<(u32,), ()>,
    restore: TypedFunc<(u32,), ()>,
}

/// Runs a call that never waits.
pub(crate) fn at_once<T>(call: impl Future<Output = wasmtime::Result<T>>) -> wasmtime::Result<T> {
    let Poll::Ready(result) = pin!(call).poll(&mut Context::from_waker(Waker::noop())) else {
        bail!("the call waited")
    };
    result
}

/// Like the task that makes it, each of these methods must be called within the instance's lease.
impl Instance {
    /// Without `services`, it is made ahead of its request.
    pub fn make(
        program: Arc<WasmProgram>,
        memory_limit: usize,
        reserved: usize,
        services: Option<Arc<dyn Services>>,
    ) -> Task<Made> {
        Box::pin(async move {
            let mut store = host::store(program.linked.engine(), memory_limit, reserved, services);
            let made = program.linked.instantiate_async(&mut store).await;
            match made
                .and_then(|exports| Ok((exports, program.handler.load(&mut store, &exports)?)))
            {
                Ok((exports, proxy)) => {
                    store.data_mut().mark();
                    Ok(Box::new(Self { store, proxy, exports, rewinder: None, most_handles: 0 }))
                }
                Err(error) => Err((store, error)),
            }
        })
    }

    pub fn is_saved(&self) -> bool {
        self.rewinder.is_some()
    }

    pub fn save(&mut self) -> wasmtime::Result<()> {
        let (store, exports) = (&mut self.store, self.exports);
        let save = exports.get_typed_func::<(), ()>(&mut *store, SAVE)?;
        let (close, restore) = (
            exports.get_typed_func(&mut *store, CLOSE)?,
            exports.get_typed_func(&mut *store, RESTORE)?,
        );
        uninterrupted(store, |store| at_once(save.call_async(store, ())))?;
        self.rewinder = Some(Rewinder { close, restore });
        Ok(())
    }

    /// Restores all but the memories' contents, once the slots are back at their lengths. After a
    /// failure the instance must be dropped.
    pub fn restore(&mut self) -> wasmtime::Result<()> {
        let Some(Rewinder { close, restore }) = self.rewinder else { bail!("nothing was saved") };
        uninterrupted(&mut self.store, |store| {
            let (any_open, handles) = store.data_mut().count_handles();
            self.most_handles = self.most_handles.max(handles);
            let mut handles = u32::try_from(handles)?;
            if any_open && Step::OpenHandles.is_taken() {
                at_once(close.call_async(&mut *store, (handles,)))?;
                // Closing takes one number more, to find the end of the free ones.
                handles += 1;
            }
            let handles = if Step::HandleOrder.is_taken() { handles } else { 0 };
            at_once(restore.call_async(store, (handles,)))
        })
    }
}

fn uninterrupted<T>(store: &mut Store<Host>, calls: impl FnOnce(&mut Store<Host>) -> T) -> T {
    store.data_mut().preemptible = false;
    let result = calls(store);
    store.data_mut().preemptible = true;
    result
}
