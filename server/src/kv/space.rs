//! One tenant's way into the stores. It can name no other tenant's keys.

use std::sync::Arc;
use std::time::Duration;

use berth_sandbox::Pending;
use berth_sandbox::storage::{Error, Key, Position, Storage, Store, Write, Written};
use berth_system::thread_cpu;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinHandle;

use super::Kv;
use super::apply::Request;
use super::committer::{Order, Queued};
use super::database::path;

/// What one tenant may have waiting for a commit, and the least that each key counts as.
const QUEUE_BYTES: u32 = 8 << 20;
const KEY_BYTES: usize = 4 << 10;
/// How many of its reads may be at the database at once.
const READS: usize = 4;

/// How many reads and writes one request may have under way. Nobody is charged for an answer until its
/// guest has taken it.
const CALLS: usize = 4;

/// What a tenant keeps for as long as it exists.
pub struct Share {
    /// Its id, so that a later tenant of the same name finds nothing.
    tenant: Arc<str>,
    queue: Arc<Semaphore>,
    reads: Arc<Semaphore>,
}

impl Share {
    pub fn new(tenant: &str) -> Arc<Self> {
        let (queue, reads) =
            (Semaphore::new(QUEUE_BYTES as usize).into(), Semaphore::new(READS).into());
        Arc::new(Self { tenant: tenant.into(), queue, reads })
    }
}

#[derive(Clone)]
pub struct Space {
    kv: Arc<Kv>,
    share: Arc<Share>,
    quota: u64,
    calls: Arc<Semaphore>,
    /// The CPU time of its reads on other threads.
    spent: Arc<Mutex<Duration>>,
}

/// Gives its task up when it is dropped.
struct Errand<T>(JoinHandle<T>);

impl<T> Drop for Errand<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Space {
    /// For one request.
    pub fn new(kv: Arc<Kv>, share: Arc<Share>, quota: u64) -> Self {
        Self { kv, share, quota, calls: Semaphore::new(CALLS).into(), spent: Arc::default() }
    }

    /// A task waits for the tenant's turns. A guest that did could be handed one and never come back.
    fn errand<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Pending<Result<T, Error>> {
        let calls = self.calls.clone();
        Box::pin(async move {
            // The task has the permit, since one that is given up lasts until the runtime gets to it.
            let call = calls.acquire_owned().await;
            let mut errand = Errand(tokio::spawn(async { (work.await, call) }));
            (&mut errand.0).await.map_or(Err(Error::Host), |(answer, _)| answer)
        })
    }

    fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Kv) -> anyhow::Result<T> + Send + 'static,
    ) -> Pending<Result<T, Error>> {
        let (kv, reads, spent) = (self.kv.clone(), self.share.reads.clone(), self.spent.clone());
        self.errand(async {
            let turn = reads.acquire_owned().await;
            let found = tokio::task::spawn_blocking(move || {
                let (_turn, began, found) = (turn, thread_cpu(), read(&kv));
                *spent.lock() += thread_cpu().saturating_sub(began);
                found
            });
            let found = found.await;
            found.map_err(anyhow::Error::from).flatten().map_err(|error| {
                tracing::error!(error = format!("{error:#}"), "cannot read the key-value database");
                Error::Host
            })
        })
    }
}

fn weight(write: &Write) -> u32 {
    let of = |value: Option<&Bytes>| KEY_BYTES + value.map_or(0, Bytes::len);
    let bytes = match write {
        Write::Many(all) => all.iter().map(|(_, value)| of(value.as_ref())).sum(),
        Write::Increment { .. } => of(None),
        Write::Swap { seen, value, .. } => of(seen.as_ref()) + value.len(),
    };
    QUEUE_BYTES.min(bytes.max(KEY_BYTES).try_into().unwrap_or(u32::MAX))
}

impl Storage for Space {
    fn take_cpu(&self) -> Duration {
        std::mem::take(&mut self.spent.lock())
    }

    fn get(&self, store: &Store, key: &Key) -> Pending<Result<Option<Bytes>, Error>> {
        let path = path(&self.share.tenant, store, key.as_str());
        match self.kv.cache.get(&path) {
            Some(value) => Box::pin(std::future::ready(Ok(value))),
            None => self.read(|kv| kv.cache.fill(path, |path| kv.snapshot()?.get(path))),
        }
    }

    fn list(
        &self,
        store: &Store,
        from: Position,
        most: usize,
    ) -> Pending<Result<Vec<String>, Error>> {
        let store = path(&self.share.tenant, store, "");
        self.read(move |kv| kv.snapshot()?.list(&store, &from, most))
    }

    fn write(&self, store: &Store, write: Write) -> Pending<Result<Written, Error>> {
        let Self { kv, share, quota, .. } = self.clone();
        let request = Request { tenant: share.tenant.clone(), quota, store: store.clone(), write };
        self.errand(async move {
            let place = share.queue.clone().acquire_many_owned(weight(&request.write)).await;
            let (answer, answered) = oneshot::channel();
            let queued = Queued { request, answer, place: place.map_err(|_| Error::Host)? };
            kv.queue.send(Order::Write(queued.into())).map_err(|_| Error::Host)?;
            answered.await.unwrap_or(Err(Error::Host))
        })
    }
}
