//! The stores of a cluster: a bucket for each tenant, which every call goes to.

mod deletion;
mod moving;
mod names;
mod write;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use berth_sandbox::Pending;
use berth_sandbox::storage::{Error, Key, Position, Storage, Store, Write, Written};
use bytes::Bytes;
use tokio::sync::Mutex;

pub use self::deletion::forget_deletions;
pub use self::moving::{export, import};
use self::write::Writing;
use super::Share;
use super::errands::{Errands, weight};
use crate::cluster::Cluster;
use crate::cluster::nats::{Bucket, Record, Trouble};

/// NATS gives all the keys that match in one message.
const MAX_LISTED: u64 = 25_000;

/// A tenant makes one write at a time on each node, since more would only collide, and one listing.
#[derive(Default)]
pub(super) struct Turns {
    writing: Mutex<()>,
    listing: Arc<Mutex<()>>,
}

#[derive(Clone)]
pub(super) struct Space {
    cluster: Arc<Cluster>,
    share: Arc<Share>,
    quota: u64,
    errands: Errands,
}

impl From<Trouble> for Error {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Unreachable(_) | Trouble::NoBucket => Self::Unreachable,
            Trouble::InDoubt => Self::Host,
            Trouble::Refused { .. } | Trouble::Unusable(_) | Trouble::Own(_) => {
                tracing::error!(error = trouble.to_string(), "cannot use a tenant's bucket");
                Self::Host
            }
        }
    }
}

/// A tenant that has never written has no bucket.
fn or_empty<T: Default>(found: Result<T, Trouble>) -> Result<T, Trouble> {
    if let Err(Trouble::NoBucket) = found { Ok(T::default()) } else { found }
}

async fn value(bucket: &Bucket, name: &str) -> Result<Option<Bytes>, Trouble> {
    Ok(or_empty(bucket.get(name).await)?.and_then(Record::into_value))
}

impl Space {
    pub fn new(cluster: Arc<Cluster>, share: Arc<Share>, quota: u64) -> Self {
        Self { errands: Errands::new(Some(cluster.runtime.clone())), cluster, share, quota }
    }

    fn bucket(&self) -> Result<Bucket, Trouble> {
        self.cluster.check_reach().map(|()| self.cluster.data_of(&self.share.tenant))
    }

    /// Once it has its `turn`, the work goes on even if its guest is stopped. NATS would answer all the same, so
    /// giving the turn up early would let a tenant have any amount under way.
    fn errand<Turn: Send + 'static, T: Send + 'static>(
        &self,
        turn: impl Future<Output = Turn> + Send + 'static,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Pending<Result<T, Error>> {
        self.errands.run(async move {
            let turn = turn.await;
            tokio::spawn(async { (work.await, turn).0 }).await.unwrap_or(Err(Error::Host))
        })
    }

    async fn names(&self, filter: &str) -> Result<Vec<String>, Error> {
        let _turn = self.cluster.listing.lock().await;
        match self.bucket()?.keys(filter, MAX_LISTED).await {
            Err(Trouble::NoBucket) => Ok(Vec::new()),
            names => names?.ok_or_else(|| {
                Error::Invalid(format!(
                    "a cluster lists only among {MAX_LISTED} keys; give a prefix that fewer have"
                ))
            }),
        }
    }

    async fn page(self, store: Store, from: Position, most: usize) -> Result<Vec<String>, Error> {
        let filter = names::filter(store.as_str(), &from.prefix);
        let (all, hints) =
            (self.names(&filter).await?, self.names(&deletion::hint(&filter)).await?);
        let doubtful: HashSet<_> = hints.iter().filter_map(|hint| deletion::hinted(hint)).collect();
        let keys = all.iter().filter_map(|name| Some((names::parse(name)?.1, name)));
        let mut keys =
            Vec::from_iter(keys.filter(|(key, _)| {
                key.starts_with(&from.prefix) && Some(key) > from.after.as_ref()
            }));
        keys.sort_unstable();
        let (bucket, mut page) = (self.bucket()?, Vec::new());
        for (key, name) in keys {
            if page.len() == from.skip + most {
                break;
            } else if !doubtful.contains(name.as_str()) || value(&bucket, name).await?.is_some() {
                page.push(key);
            }
        }
        Ok(page.split_off(from.skip.min(page.len())))
    }
}

impl Storage for Space {
    fn take_cpu(&self) -> Duration {
        Duration::ZERO
    }

    fn get(&self, store: &Store, key: &Key) -> Pending<Result<Option<Bytes>, Error>> {
        let (this, name) = (self.clone(), names::name(store.as_str(), key.as_str()));
        let read = async move { Ok(value(&this.bucket()?, &name).await?) };
        self.errand(self.share.reads.clone().acquire_owned(), read)
    }

    fn list(
        &self,
        store: &Store,
        from: Position,
        most: usize,
    ) -> Pending<Result<Vec<String>, Error>> {
        let turn = self.share.turns.listing.clone().lock_owned();
        self.errand(turn, self.clone().page(store.clone(), from, most))
    }

    fn write(&self, store: &Store, write: Write) -> Pending<Result<Written, Error>> {
        let (this, store) = (self.clone(), store.clone());
        self.errand(self.share.queue.clone().acquire_many_owned(weight(&write)), async move {
            let _turn = this.share.turns.writing.lock().await;
            let Space { cluster, quota, .. } = &this;
            Writing { cluster, bucket: this.bucket()?, store, quota: *quota }.make(&write).await
        })
    }
}
