//! Tenants and their functions: stored durably, and published to the request path.

mod audit;
mod catalog;
mod change;
mod code;
mod error;
mod losses;
pub mod records;
mod replica;
mod secrets;
mod store;
mod upkeep;
mod usage;

use std::fs::File;
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use berth_system::threads::spawn_blocking;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

pub use self::audit::AuditEntry;
use self::catalog::Reader;
pub use self::catalog::{Catalog, Function, FunctionState, Release, Tenant};
pub use self::change::{Actor, AssetChange, Deploy, Precondition, Target, TenantChange};
use self::code::Resident;
pub use self::code::{Backlog, Loaded};
pub use self::error::{Error, no_tenant};
pub use self::records::Digest;
use self::records::Version;
use self::replica::Replica;
pub use self::replica::{Progress, Stage, import};
pub use self::secrets::{Keyring, MAX_SECRET_BYTES};
use self::store::{Artifacts, Store, Table, View, function_key, numbered};
pub use self::store::{Staged, Upload, backup};
pub use self::usage::UsageRow;
use crate::backends::Backends;
use crate::cluster::Cluster;
use crate::compile::{Cache, Compiler};
use crate::config::Config;
use crate::folder::Folder;
use crate::kv::{self, Kv};
use crate::name::Name;

pub struct Registry {
    config: Arc<Config>,
    catalog: ArcSwap<Catalog>,
    /// Held from reading the catalog for a change until the next one is published.
    writer: Mutex<change::Writer>,
    store: Store,
    /// In a cluster, the store is a copy of what NATS has.
    replica: Option<Arc<Replica>>,
    pub kv: Kv,
    artifacts: Artifacts,
    compiler: Compiler,
    cache: Cache,
    backends: Arc<Backends>,
    resident: Resident,
    loads: Semaphore,
    unpacks: Arc<Semaphore>,
    /// The runtime for slow work, which must stay off the workers.
    control: Handle,
    _lock: File,
}

impl Registry {
    /// Locks the data folder and reads its records. Programs are loaded when they are first needed.
    pub async fn open(
        config: &Arc<Config>,
        folder: &Folder,
        backends: Arc<Backends>,
    ) -> anyhow::Result<Arc<Self>> {
        let lock = folder.lock()?;
        losses::check_records(folder)?;
        code::clear_unpacked(folder)?;
        let store = Store::open(&folder.database())?;
        let mut keys = Keyring::find(&config.key_file())?;
        // Reading comes first, so that no new key is made in place of one that is missing.
        let mut catalog = Catalog::default();
        Reader::new(&store.view()?, &keys, &|_| true).everything(&mut catalog)?;
        let replica = Replica::open(config, &store, &keys).await?;
        if keys.current().is_none() {
            keys.add_key()?;
        }
        let kv = match &replica {
            Some(replica) => Kv::Shared(replica.cluster.clone()),
            None => {
                losses::check_stores(folder, &catalog)?;
                Kv::Local(kv::Local::open(folder, &config.kv)?)
            }
        };
        let registry = Arc::new(Self {
            config: config.clone(),
            writer: Mutex::new(change::Writer::new(keys, &catalog)),
            catalog: ArcSwap::from_pointee(catalog),
            store,
            kv,
            replica,
            artifacts: Artifacts(folder.clone()),
            compiler: Compiler::new(&config.compile),
            cache: Cache(folder.clone()),
            backends,
            resident: Resident::new(&config.code),
            loads: Semaphore::new(code::MAX_LOADS),
            unpacks: Arc::new(Semaphore::new(code::MAX_UNPACKS)),
            control: Handle::current(),
            _lock: lock,
        });
        match &registry.replica {
            Some(replica) => replica.start(&registry).await?,
            None => registry.reseal_at_start()?,
        }
        Ok(registry)
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        self.replica.as_ref().map(|replica| &*replica.cluster)
    }

    /// The ids of the secrets keys that this server has. The first is the newest.
    pub async fn key_ids(self: &Arc<Self>) -> Result<Vec<String>, Error> {
        self.blocking(|registry| Ok(registry.writer.lock().keys.ids())).await
    }

    /// What is serving now. Do not hold it across a wait.
    pub fn catalog(&self) -> Guard<Arc<Catalog>> {
        self.catalog.load()
    }

    pub fn tenant(&self, name: &Name) -> Result<Arc<Tenant>, Error> {
        self.catalog().tenant(name).cloned()
    }

    pub fn upload(&self) -> Result<Upload, Error> {
        Ok(self.artifacts.upload()?)
    }

    /// How many programs are loaded, and their bytes.
    pub fn loaded(&self) -> (usize, usize) {
        self.resident.size()
    }

    /// Those of these versions that are still kept.
    pub async fn versions(
        self: &Arc<Self>,
        function: &Function,
        numbers: Vec<u64>,
    ) -> Result<Vec<Version>, Error> {
        let key = function_key(&function.state.tenant, &function.state.name);
        self.read(move |view| {
            let found = numbers.iter().filter_map(|&number| {
                view.get(Table::Versions, &numbered(&key, number)).transpose()
            });
            found.collect()
        })
        .await
    }

    async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&View) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.blocking(|registry| Ok(read(&registry.store.view()?)?)).await
    }

    /// Runs `work` to its end, even if the caller goes away.
    async fn detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Error>> + Send + 'static,
    ) -> Result<T, Error> {
        self.control.spawn(work).await.map_err(anyhow::Error::from)?
    }

    /// The same, for work that blocks.
    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let registry = self.clone();
        let started = spawn_blocking(&self.control, move || work(&registry));
        started.map_err(anyhow::Error::from)?.await.map_err(anyhow::Error::from)?
    }
}
