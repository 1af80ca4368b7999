//! What is serving: an immutable snapshot that requests read without a lock.

mod function;
mod read;
mod release;
mod routes;
mod tenant;

use std::collections::HashMap;
use std::sync::Arc;

pub(super) use self::function::code_for;
pub use self::function::{Function, FunctionState, Ready};
pub(super) use self::read::Reader;
pub use self::release::Release;
pub use self::tenant::Tenant;
use super::records::{Digest, MAX_HOST_BYTES, TokenRecord, parents};
use super::{Error, no_tenant};
use crate::name::Name;

/// The parts are shared between snapshots, so that a change copies only the one that it touches.
#[derive(Clone, Default)]
pub struct Catalog {
    pub tenants: HashMap<Name, Arc<Tenant>>,
    /// By their hashes.
    pub tokens: Arc<HashMap<Digest, Arc<TokenRecord>>>,
    /// Who owns the names below each domain, and whether the name itself.
    domains: Arc<HashMap<String, (Name, bool)>>,
}

impl Catalog {
    /// A guest can outlive its tenant, whose name another may then have. That one is not it.
    pub fn tenant_of(&self, release: &Release) -> Option<&Arc<Tenant>> {
        self.tenants
            .get(&release.function.tenant)
            .filter(|tenant| Arc::ptr_eq(&tenant.account, &release.account))
    }

    pub fn tenant(&self, name: &Name) -> Result<&Arc<Tenant>, Error> {
        self.tenants.get(name).ok_or_else(|| no_tenant(name))
    }

    pub fn function(&self, tenant: &str, function: &str) -> Option<&Arc<Function>> {
        self.tenants.get(tenant)?.functions.get(function)
    }

    pub fn functions(&self) -> impl Iterator<Item = &Arc<Function>> {
        self.tenants.values().flat_map(|tenant| tenant.functions.values())
    }

    /// The tenant whose domains hold `host`, which is in lower case.
    pub fn owner(&self, host: &str) -> Option<&Arc<Tenant>> {
        if self.domains.is_empty() || host.len() > MAX_HOST_BYTES {
            return None;
        }
        let itself = self.domains.get(host).filter(|(_, itself)| *itself);
        let (owner, _) =
            itself.or_else(|| parents(host).find_map(|parent| self.domains.get(parent)))?;
        self.tenants.get(owner)
    }

    /// Call it after changing any tenant's domains.
    pub(super) fn index_domains(&mut self) {
        let mut domains = HashMap::new();
        for (name, tenant) in &self.tenants {
            for domain in &tenant.record.settings.domains {
                let entry =
                    domains.entry(domain.base().to_owned()).or_insert((name.clone(), false));
                entry.1 |= !domain.is_wildcard();
            }
        }
        self.domains = domains.into();
    }
}
