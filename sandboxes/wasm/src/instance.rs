//! An instance that is between requests, and the calls that rewind it.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use berth_sandbox::Services;
use wasmtime::{Store, TypedFunc, bail, component};

use crate::host::{self, Host};
use crate::linked::Exports;
use crate::prepare::rewind::{CLOSE, RESTORE, SAVE};
use crate::program::WasmProgram;
use crate::steps::Step;

/// Guest code that is under way. It owns the store, and gives it back however it ends.
pub(crate) type Task<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// An instantiation's result. A failed one has left the reason for a refusal of memory in its store.
pub(crate) type Made = Result<Box<Instance>, (Store<Host>, wasmtime::Error)>;

pub(crate) struct Instance {
    pub store: Store<Host>,
    pub exports: Exports,
    /// Present once its globals have been saved.
    rewinder: Option<Rewinder>,
    /// The most handles that any of its requests has had. The tables for them never shrink.
    pub most_handles: usize,
}

enum Rewinder {
    Component { close: WithHandles, restore: WithHandles },
    Module { restore: TypedFunc<(), ()> },
}

type WithHandles = component::TypedFunc<(u32,), ()>;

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
            let mut store = host::store(
                program.berths.slots.engine(program.model),
                memory_limit,
                reserved,
                services,
            );
            match program.linked.instantiate(&mut store).await {
                Ok(exports) => {
                    store.data_mut().mark();
                    Ok(Box::new(Self { store, exports, rewinder: None, most_handles: 0 }))
                }
                Err(error) => Err((store, error)),
            }
        })
    }

    pub fn is_saved(&self) -> bool {
        self.rewinder.is_some()
    }

    pub fn save(&mut self) -> wasmtime::Result<()> {
        let rewinder = uninterrupted(&mut self.store, |store| match self.exports {
            Exports::Component { all, .. } => {
                at_once(
                    all.get_typed_func::<(), ()>(&mut *store, SAVE)?.call_async(&mut *store, ()),
                )?;
                let close = all.get_typed_func(&mut *store, CLOSE)?;
                let restore = all.get_typed_func(&mut *store, RESTORE)?;
                // A start function may have made and dropped waitables. The first request then finds
                // their numbers in the same order as every later one.
                if let Some(waitables) = host::renew_event_loop(store) {
                    finish_restore(store, &restore, u32::try_from(waitables.min(host::HANDLES))?)?;
                }
                wasmtime::error::Ok(Rewinder::Component { close, restore })
            }
            Exports::Module { all, .. } => {
                at_once(
                    all.get_typed_func::<(), ()>(&mut *store, SAVE)?.call_async(&mut *store, ()),
                )?;
                Ok(Rewinder::Module { restore: all.get_typed_func(store, RESTORE)? })
            }
        });
        self.rewinder = Some(rewinder?);
        Ok(())
    }

    /// Whether Wasmtime's event loop, if it has one, has no task, stream or future left.
    pub fn is_settled(&mut self) -> bool {
        self.store.concurrent_resource_table().is_none_or(|table| table.is_empty())
    }

    /// Restores all but the memories' contents, once the slots are back at their lengths. The
    /// instance must be settled, and after a failure it must be dropped.
    pub fn restore(&mut self) -> wasmtime::Result<()> {
        uninterrupted(&mut self.store, |store| {
            let (close, restore) = match &self.rewinder {
                Some(Rewinder::Component { close, restore }) => (close, restore),
                Some(Rewinder::Module { restore }) => {
                    return at_once(restore.call_async(store, ()));
                }
                None => bail!("nothing was saved"),
            };
            let waitables = host::renew_event_loop(store).unwrap_or(0);
            let (any_open, handles) = store.data_mut().count_handles(waitables);
            self.most_handles = self.most_handles.max(handles);
            let mut handles = u32::try_from(handles)?;
            if any_open && Step::OpenHandles.is_taken() {
                at_once(close.call_async(&mut *store, (handles,)))?;
                // Closing takes one number more, to find the end of the free ones.
                handles += 1;
            }
            let handles = if Step::HandleOrder.is_taken() { handles } else { 0 };
            finish_restore(store, restore, handles)
        })
    }
}

fn finish_restore(
    store: &mut Store<Host>,
    restore: &WithHandles,
    handles: u32,
) -> wasmtime::Result<()> {
    at_once(restore.call_async(&mut *store, (handles,)))?;
    if store.concurrent_resource_table().is_some() {
        // Nothing can be queued that has no entry in the table, as long as cancelling a call waits for
        // it and no host call spawns a task in the store. Were that wrong, a panic here would drop the
        // instance, and keep this request's work from the next.
        store.assert_concurrent_state_empty();
        host::renew_event_loop(store);
    }
    Ok(())
}

fn uninterrupted<T>(store: &mut Store<Host>, calls: impl FnOnce(&mut Store<Host>) -> T) -> T {
    store.data_mut().preemptible = false;
    let result = calls(store);
    store.data_mut().preemptible = true;
    result
}
