//! Bounds what a request, and its tenant, have under way.

use std::sync::Arc;

use berth_sandbox::Pending;
use berth_sandbox::storage::{Error, Write};
use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

/// What one tenant may have waiting for a commit, and the least that each key counts as.
pub(super) const QUEUE_BYTES: u32 = 8 << 20;
const KEY_BYTES: usize = 4 << 10;

/// How many reads and writes one request may have under way. Nobody is charged for an answer until its
/// guest has taken it.
const CALLS: usize = 4;

/// One request's.
#[derive(Clone)]
pub(super) struct Errands {
    calls: Arc<Semaphore>,
    /// Where they run, if not where they are asked for.
    runtime: Option<Handle>,
}

/// Gives its task up when it is dropped.
struct Errand<T>(JoinHandle<T>);

impl<T> Drop for Errand<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Errands {
    pub fn new(runtime: Option<Handle>) -> Self {
        Self { calls: Semaphore::new(CALLS).into(), runtime }
    }

    /// A task waits for the tenant's turns. A guest that did could be handed one and never come back.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Pending<Result<T, Error>> {
        let Self { calls, runtime } = self.clone();
        Box::pin(async move {
            // The task has the permit, since one that is given up lasts until the runtime gets to it.
            let call = calls.acquire_owned().await;
            let task = runtime.unwrap_or_else(Handle::current).spawn(async { (work.await, call) });
            let mut errand = Errand(task);
            (&mut errand.0).await.map_or(Err(Error::Host), |(answer, _)| answer)
        })
    }
}

/// What it takes of [`QUEUE_BYTES`].
pub(super) fn weight(write: &Write) -> u32 {
    let of = |value: Option<&Bytes>| KEY_BYTES + value.map_or(0, Bytes::len);
    let bytes = match write {
        Write::Many(all) => all.iter().map(|(_, value)| of(value.as_ref())).sum(),
        Write::Increment { .. } => of(None),
        Write::Swap { seen, value, .. } => of(seen.as_ref()) + value.len(),
    };
    QUEUE_BYTES.min(bytes.max(KEY_BYTES).try_into().unwrap_or(u32::MAX))
}
