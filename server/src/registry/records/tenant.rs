//! A tenant, and what the operator allows it.

use berth_scheduler::Quota;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Domain, Domains, Precision, PrivateRange, Settings};
use crate::backends::BackendId;
use crate::config::{DAY_MS, MAX_MIB};
use crate::input::within;
use crate::time::Time;

const MAX_COUNT: usize = 1_000_000;
const MAX_DOMAINS: usize = 1000;
const MAX_RANGES: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TenantRecord {
    /// Tells it from an earlier tenant of the same name.
    pub id: String,
    pub created: Time,
    pub settings: TenantSettings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TenantSettings {
    /// Its share of contended CPU time.
    #[schema(minimum = 1, maximum = 1000)]
    pub weight: u32,
    pub quotas: Quotas,
    /// The backends that it may use, or null for all.
    #[schema(value_type = Option<Vec<BackendId>>, min_items = 1)]
    pub backends: Option<Vec<String>>,
    /// The most precise that its functions' clocks may be.
    pub clock: Precision,
    /// Where its functions may have routes. Each includes the names below it.
    pub domains: Vec<Domain>,
    /// The loopback, private and link-local addresses that its functions' rules may lead to.
    pub allow_private: Vec<PrivateRange>,
    /// Whether its requests and its changes are refused.
    pub suspended: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Quotas {
    /// Requests in flight.
    #[schema(minimum = 1, maximum = 1_000_000)]
    pub concurrency: Option<usize>,
    #[schema(minimum = 1, maximum = 100_000_000)]
    pub requests_per_s: Option<u32>,
    /// The memory of all its live sandboxes.
    #[schema(minimum = 1, maximum = 1_073_741_824)]
    pub resident_mib: Option<usize>,
    #[schema(maximum = 1_000_000)]
    pub functions: usize,
    /// The versions that are kept of each function.
    #[schema(minimum = 1, maximum = 1000)]
    pub versions: usize,
    /// The artifacts, assets and settings of all its versions.
    #[schema(maximum = 1_073_741_824)]
    pub stored_mib: usize,
    /// Deploys that upload or compile at once. Further ones wait.
    #[schema(minimum = 1, maximum = 64)]
    pub compiles: usize,
    /// Outbound connections, idle ones included.
    #[schema(maximum = 1_000_000)]
    pub connections: usize,
    /// Its key-value stores together.
    #[schema(maximum = 1_073_741_824)]
    pub kv_mib: usize,
    pub limits: Ceilings,
}

/// The most that a tenant's functions may ask for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ceilings {
    #[schema(minimum = 1, maximum = 4096)]
    pub memory_mib: usize,
    #[schema(minimum = 1, maximum = 86_400_000)]
    pub cpu_ms: u64,
    #[schema(minimum = 1, maximum = 86_400_000)]
    pub wall_ms: u64,
    #[schema(minimum = 1, maximum = 1_000_000)]
    pub concurrency: usize,
    #[schema(maximum = 4096)]
    pub scratch_mib: u64,
}

impl Default for TenantSettings {
    fn default() -> Self {
        Self {
            weight: 1,
            quotas: Quotas::default(),
            backends: None,
            clock: Precision::default(),
            domains: Vec::new(),
            allow_private: Vec::new(),
            suspended: false,
        }
    }
}

impl Default for Quotas {
    fn default() -> Self {
        Self {
            concurrency: None,
            requests_per_s: None,
            resident_mib: None,
            functions: 1000,
            versions: 20,
            stored_mib: 4096,
            compiles: 2,
            connections: 1024,
            kv_mib: 256,
            limits: Ceilings::default(),
        }
    }
}

impl Default for Ceilings {
    fn default() -> Self {
        Self {
            memory_mib: 1024,
            cpu_ms: 60_000,
            wall_ms: 300_000,
            concurrency: 10_000,
            scratch_mib: 256,
        }
    }
}

impl TenantSettings {
    pub fn check(&self) -> Result<(), String> {
        let Self { quotas, backends, .. } = self;
        within("weight", self.weight, 1..=1000)?;
        within("the number of domains", self.domains.len(), 0..=MAX_DOMAINS)?;
        within("the number of ranges in allow_private", self.allow_private.len(), 0..=MAX_RANGES)?;
        within("quotas.concurrency", quotas.concurrency.unwrap_or(1), 1..=MAX_COUNT)?;
        within("quotas.requests_per_s", quotas.requests_per_s.unwrap_or(1), 1..=100_000_000)?;
        within("quotas.resident_mib", quotas.resident_mib.unwrap_or(1), 1..=MAX_MIB)?;
        within("quotas.functions", quotas.functions, 0..=MAX_COUNT)?;
        within("quotas.versions", quotas.versions, 1..=1000)?;
        within("quotas.stored_mib", quotas.stored_mib, 0..=MAX_MIB)?;
        within("quotas.compiles", quotas.compiles, 1..=64)?;
        within("quotas.kv_mib", quotas.kv_mib, 0..=MAX_MIB)?;
        within("quotas.connections", quotas.connections, 0..=MAX_COUNT)?;
        within("quotas.limits.scratch_mib", quotas.limits.scratch_mib, 0..=4096)?;
        within("quotas.limits.memory_mib", quotas.limits.memory_mib, 1..=4096)?;
        within("quotas.limits.cpu_ms", quotas.limits.cpu_ms, 1..=DAY_MS)?;
        within("quotas.limits.wall_ms", quotas.limits.wall_ms, 1..=DAY_MS)?;
        within("quotas.limits.concurrency", quotas.limits.concurrency, 1..=MAX_COUNT)?;
        if backends.as_ref().is_some_and(Vec::is_empty) {
            return Err("backends is empty; name at least one, or use null to allow all".to_owned());
        }
        let known = |name: &String| BackendId::named(name).map(drop);
        backends.iter().flatten().try_for_each(known).map_err(|error| format!("backends: {error}"))
    }

    pub fn quota(&self) -> Quota {
        Quota {
            weight: self.weight,
            concurrency: self.quotas.concurrency,
            requests_per_s: self.quotas.requests_per_s,
            memory_bytes: self.quotas.resident_mib.map(|mib| mib << 20),
        }
    }

    pub fn allows_backend(&self, backend: &str) -> Result<(), String> {
        match &self.backends {
            Some(allowed) if !allowed.iter().any(|name| name == backend) => Err(format!(
                "the backend {backend} is not among the tenant's backends, which are {}",
                allowed.join(", ")
            )),
            _ => Ok(()),
        }
    }

    /// Whether a version with these settings may take traffic.
    pub fn allows(&self, settings: &Settings) -> Result<(), String> {
        let wanted = if settings.routes.is_empty() { &[] } else { &self.domains[..] };
        self.allows_within(&wanted.iter().collect(), settings)
    }

    /// The same, for one who has gathered its `domains` to ask of many versions.
    pub fn allows_within(&self, domains: &Domains<'_>, settings: &Settings) -> Result<(), String> {
        self.allows_backend(&settings.backend)?;
        match settings.routes.iter().find(|route| domains.covering(route.host()).is_none()) {
            Some(route) => Err(format!(
                "the route {route} is outside the tenant's domains, which the operator sets"
            )),
            None => Ok(()),
        }
    }
}
