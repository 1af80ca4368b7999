//! The stores of a single server: one database, a cache in front of it, and one thread that commits.
//!
//! ```text
//! read   ──▶ the cache ──miss──▶ a helper thread ──▶ the database
//! write  ──▶ the queue ──▶ the committer, many to one sync ──▶ the cache ──▶ the answer
//! ```

mod apply;
mod cache;
mod committer;
mod database;
mod space;

use std::sync::{Arc, mpsc};

use self::cache::Cache;
use self::committer::Order;
pub use self::database::{Database, Snapshot};
pub(super) use self::space::Space;
use crate::config;
use crate::database::Check;
use crate::folder::Folder;

pub struct Local {
    database: Arc<Database>,
    cache: Arc<Cache>,
    /// Each tenant's share bounds what it has in here.
    queue: mpsc::Sender<Order>,
}

impl Local {
    /// The caller holds the data folder's lock.
    pub fn open(folder: &Folder, settings: &config::Kv) -> anyhow::Result<Arc<Self>> {
        let check = if settings.check { Check::EveryPage } else { Check::Nothing };
        let database = Arc::new(Database::open(&folder.kv(), check)?);
        let cache = Arc::new(Cache::new(settings.cache_mib << 20));
        let ((queue, orders), parts) =
            (mpsc::channel(), (database.clone(), cache.clone(), folder.clone()));
        let commit = move || committer::run(&parts.0, &parts.1, &parts.2, &orders);
        std::thread::Builder::new().name("kv".into()).spawn(commit)?;
        Ok(Arc::new(Self { database, cache, queue }))
    }

    /// All that is stored at this moment. Blocks.
    pub fn snapshot(&self) -> anyhow::Result<Snapshot> {
        self.database.snapshot()
    }

    /// Has the data of the tenant with this id removed, a little with each commit.
    pub fn purge(&self, tenant: &str) {
        let _ = self.queue.send(Order::Purge(tenant.into()));
    }
}
