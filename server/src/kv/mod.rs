//! Tenants' key-value stores, which are in the data folder or, in a cluster, in NATS.

mod errands;
mod local;
mod outcome;
mod shared;

use std::sync::Arc;

use berth_sandbox::storage::Storage;
use tokio::sync::Semaphore;

use self::errands::QUEUE_BYTES;
pub use self::local::{Database, Local, Snapshot};
pub use self::shared::{export, forget_deletions, import};
use crate::cluster::Cluster;

/// How many of a tenant's reads may be at the database at once.
const READS: usize = 4;

pub enum Kv {
    Local(Arc<Local>),
    Shared(Arc<Cluster>),
}

/// What a tenant keeps for as long as it exists.
pub struct Share {
    /// Its id, so that a later tenant of the same name finds nothing.
    tenant: Arc<str>,
    queue: Arc<Semaphore>,
    reads: Arc<Semaphore>,
    turns: shared::Turns,
}

impl Share {
    pub fn new(tenant: &str) -> Arc<Self> {
        let (queue, reads) =
            (Semaphore::new(QUEUE_BYTES as usize).into(), Semaphore::new(READS).into());
        Arc::new(Self { tenant: tenant.into(), queue, reads, turns: shared::Turns::default() })
    }
}

impl Kv {
    /// One request's way into one tenant's stores. It can name no other tenant's keys.
    pub fn space(&self, share: Arc<Share>, quota: u64) -> Box<dyn Storage> {
        match self {
            Self::Local(kv) => Box::new(local::Space::new(kv.clone(), share, quota)),
            Self::Shared(cluster) => Box::new(shared::Space::new(cluster.clone(), share, quota)),
        }
    }

    /// Has the data of the tenant with this id removed. A sweep asks again if that fails.
    pub fn purge(&self, tenant: &str) {
        match self {
            Self::Local(kv) => kv.purge(tenant),
            Self::Shared(cluster) => {
                let bucket = cluster.data_of(tenant);
                cluster.runtime.spawn(async move { bucket.destroy().await });
            }
        }
    }
}
