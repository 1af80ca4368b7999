//! One request's way into the database.

use std::sync::Arc;
use std::time::Duration;

use berth_sandbox::Pending;
use berth_sandbox::storage::{Error, Key, Position, Storage, Store, Write, Written};
use berth_system::thread_cpu;
use berth_system::threads::spawn_blocking;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::Local;
use super::apply::Request;
use super::committer::{Order, Queued};
use super::database::path;
use crate::kv::Share;
use crate::kv::errands::{Errands, weight};

#[derive(Clone)]
pub struct Space {
    kv: Arc<Local>,
    share: Arc<Share>,
    quota: u64,
    errands: Errands,
    /// The CPU time of its reads on other threads.
    spent: Arc<Mutex<Duration>>,
}

impl Space {
    pub fn new(kv: Arc<Local>, share: Arc<Share>, quota: u64) -> Self {
        Self { kv, share, quota, errands: Errands::new(None), spent: Arc::default() }
    }

    fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Local) -> anyhow::Result<T> + Send + 'static,
    ) -> Pending<Result<T, Error>> {
        let (kv, reads, spent) = (self.kv.clone(), self.share.reads.clone(), self.spent.clone());
        self.errands.run(async {
            let turn = reads.acquire_owned().await;
            let found = spawn_blocking(&Handle::current(), move || {
                let (_turn, began, found) = (turn, thread_cpu(), read(&kv));
                *spent.lock() += thread_cpu().saturating_sub(began);
                found
            });
            async { found?.await? }.await.map_err(|error: anyhow::Error| {
                tracing::error!(error = format!("{error:#}"), "cannot read the key-value database");
                Error::Host
            })
        })
    }
}

impl Storage for Space {
    fn take_cpu(&self) -> Duration {
        std::mem::take(&mut self.spent.lock())
    }

    fn get(&self, store: &Store, key: &Key) -> Pending<Result<Option<Bytes>, Error>> {
        let path = path(&self.share.tenant, store, key.as_str());
        match self.kv.cache.get(&path) {
            Some(value) => Box::pin(std::future::ready(Ok(value))),
            None => {
                self.read(|kv| kv.cache.fill(path, |path| kv.database.read(|all| all.get(path))))
            }
        }
    }

    fn list(
        &self,
        store: &Store,
        from: Position,
        most: usize,
    ) -> Pending<Result<Vec<String>, Error>> {
        let store = path(&self.share.tenant, store, "");
        self.read(move |kv| kv.database.read(|all| all.list(&store, &from, most)))
    }

    fn write(&self, store: &Store, write: Write) -> Pending<Result<Written, Error>> {
        let Self { kv, share, quota, .. } = self.clone();
        let request = Request { tenant: share.tenant.clone(), quota, store: store.clone(), write };
        self.errands.run(async move {
            let place = share.queue.clone().acquire_many_owned(weight(&request.write)).await;
            let (answer, answered) = oneshot::channel();
            let queued = Queued { request, answer, place: place.map_err(|_| Error::Host)? };
            kv.queue.send(Order::Write(queued.into())).map_err(|_| Error::Host)?;
            answered.await.unwrap_or(Err(Error::Host))
        })
    }
}
