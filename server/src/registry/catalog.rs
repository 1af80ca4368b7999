//! What is serving: an immutable snapshot that requests read without a lock.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use berth_sandbox::Program;
use berth_scheduler::{Forecast, InFlight};

use super::records::{Limits, TenantRecord, Version};
use crate::backends::BackendId;
use crate::name::Name;
use crate::telemetry::Series;

#[derive(Clone, Default)]
pub struct Catalog {
    /// Shared between snapshots, so that a change copies one tenant's functions only.
    tenants: HashMap<Name, Arc<Tenant>>,
}

#[derive(Clone)]
pub struct Tenant {
    pub record: TenantRecord,
    pub account: Arc<berth_scheduler::Tenant>,
    functions: HashMap<Name, Arc<Function>>,
}

/// One version of a function, as its requests see it. They keep it alive after it is replaced.
pub struct Function {
    pub tenant: Name,
    pub name: Name,
    pub version: Version,
    pub backend: BackendId,
    /// The version's limits, within the tenant's present quota.
    pub limits: Limits,
    pub account: Arc<berth_scheduler::Tenant>,
    pub forecast: Forecast,
    pub code: Arc<Code>,
    // These two carry over from one version to the next.
    pub in_flight: Arc<InFlight>,
    pub series: Arc<Series>,
}

/// An artifact's program, which is loaded when it is first needed.
#[derive(Default)]
pub struct Code {
    pub program: OnceLock<Arc<dyn Program>>,
    /// Held while loading. It has the time of the last failure.
    pub(super) loading: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

impl Catalog {
    pub fn is_empty(&self) -> bool {
        self.tenants.is_empty()
    }

    pub fn tenant(&self, tenant: &str) -> Option<&Arc<Tenant>> {
        self.tenants.get(tenant)
    }

    pub fn function(&self, tenant: &str, function: &str) -> Option<&Arc<Function>> {
        self.tenants.get(tenant)?.functions.get(function)
    }

    pub(super) fn set_tenant(&mut self, name: &Name, record: TenantRecord) {
        let tenant = Arc::make_mut(self.tenants.entry(name.clone()).or_insert_with(|| {
            let account = Arc::new(berth_scheduler::Tenant::new(record.quota()));
            Arc::new(Tenant { record: record.clone(), account, functions: HashMap::new() })
        }));
        tenant.account.set_quota(record.quota());
        tenant.record = record;
        // Their limits depend on the quota.
        for old in tenant.functions.values().cloned().collect::<Vec<_>>() {
            self.set_function(name, &old.name, old.version.clone(), old.backend, old.code.clone());
        }
    }

    /// Returns `None` if there is no such tenant.
    pub(super) fn set_function(
        &mut self,
        tenant: &Name,
        name: &Name,
        version: Version,
        backend: BackendId,
        code: Arc<Code>,
    ) -> Option<Arc<Function>> {
        let owner = Arc::make_mut(self.tenants.get_mut(tenant)?);
        let (in_flight, series) = match owner.functions.get(name) {
            Some(old) => (old.in_flight.clone(), old.series.clone()),
            None => (Arc::default(), Arc::new(Series::new(tenant, name))),
        };
        let function = Arc::new(Function {
            tenant: tenant.clone(),
            name: name.clone(),
            limits: version.settings.limits.under(&owner.record.quotas.limits),
            version,
            backend,
            account: owner.account.clone(),
            forecast: Forecast::default(),
            code,
            in_flight,
            series,
        });
        owner.functions.insert(name.clone(), function.clone());
        Some(function)
    }
}
