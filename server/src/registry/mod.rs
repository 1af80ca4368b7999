//! Tenants and their functions: stored durably, and published to the request path.

mod catalog;
mod deploy;
mod load;
mod records;
mod store;

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use anyhow::Context;
use arc_swap::{ArcSwap, Guard};
use berth_sandbox::Refusal;
use parking_lot::Mutex;
use tokio::runtime::Handle;

pub use self::catalog::{Catalog, Function};
pub use self::deploy::Change;
pub use self::records::{Digest, TenantRecord};
use self::store::Store;
use crate::backends::{BackendId, Backends};
use crate::compile::Compiler;
use crate::config::Config;
use crate::folder::Folder;
use crate::name::Name;

/// Why a change was not made. Each text names the cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0:#}")]
    Internal(#[from] anyhow::Error),
}

type Turn = tokio::sync::Mutex<()>;

pub struct Registry {
    catalog: ArcSwap<Catalog>,
    /// Held from a commit until it is published, so that the catalog changes in the store's order.
    publishing: Mutex<()>,
    /// Deploys of one function take turns, since each builds on the settings of the last.
    turns: Mutex<HashMap<(Name, Name), Weak<Turn>>>,
    store: Store,
    compiler: Compiler,
    backends: Arc<Backends>,
    default_backend: String,
    /// The runtime for slow work, which must stay off the workers.
    control: Handle,
}

impl Registry {
    /// Reads what is stored. Programs are loaded when they are first needed.
    pub fn open(
        config: &Config,
        folder: &Folder,
        backends: Arc<Backends>,
    ) -> anyhow::Result<Arc<Self>> {
        let store = Store::open(folder)?;
        let mut catalog = Catalog::default();
        for (tenant, record) in store.tenants()? {
            catalog.set_tenant(&tenant, record);
        }
        for (tenant, name, version) in store.functions()? {
            let backend = BackendId::named(&version.settings.backend).map_err(anyhow::Error::msg);
            let backend = backend.with_context(|| format!("cannot serve {tenant}/{name}"))?;
            let function = catalog.set_function(&tenant, &name, version, backend, Arc::default());
            function.with_context(|| {
                format!("the database is damaged: {tenant}/{name} has no tenant")
            })?;
        }
        Ok(Arc::new(Self {
            catalog: ArcSwap::from_pointee(catalog),
            publishing: Mutex::default(),
            turns: Mutex::default(),
            store,
            compiler: Compiler::new(&config.compile, folder),
            backends,
            default_backend: config.backend.clone(),
            control: Handle::current(),
        }))
    }

    /// What is serving now. Do not hold it across a wait.
    pub fn catalog(&self) -> Guard<Arc<Catalog>> {
        self.catalog.load()
    }

    pub fn tenant(&self, tenant: &Name) -> Result<TenantRecord, Error> {
        let record = self.catalog().tenant(tenant.as_str()).map(|found| found.record.clone());
        record.ok_or_else(|| {
            Error::NotFound(format!(
                "there is no tenant {tenant}; create it with PUT /v1/tenants/{tenant}"
            ))
        })
    }

    pub fn function(&self, tenant: &Name, name: &Name) -> Result<Arc<Function>, Error> {
        self.tenant(tenant)?;
        let function = self.catalog().function(tenant.as_str(), name.as_str()).cloned();
        function.ok_or_else(|| {
            Error::NotFound(format!("{tenant} has no function {name}; deploy it with PUT"))
        })
    }

    /// Creates or replaces a tenant's record, and says whether the tenant is new.
    pub async fn put_tenant(
        self: &Arc<Self>,
        tenant: Name,
        record: TenantRecord,
    ) -> Result<bool, Error> {
        record.check().map_err(Error::Invalid)?;
        let put = move |store: &Store, catalog: &mut Catalog| {
            let created = catalog.tenant(tenant.as_str()).is_none();
            store.put_tenant(&tenant, &record)?;
            catalog.set_tenant(&tenant, record);
            Ok(created)
        };
        self.publish(put).await
    }

    /// Runs `change`, which commits to the store and then edits the next catalog, to its end even if
    /// the caller goes away.
    async fn publish<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&Store, &mut Catalog) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.blocking(|registry| {
            let _publishing = registry.publishing.lock();
            let mut catalog = Catalog::clone(&registry.catalog());
            let result = change(&registry.store, &mut catalog)?;
            registry.catalog.store(Arc::new(catalog));
            Ok(result)
        })
        .await
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let registry = self.clone();
        self.control.spawn_blocking(move || work(&registry)).await.map_err(anyhow::Error::from)?
    }
}
