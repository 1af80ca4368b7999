//! A function as it is now, and each of its versions that serves.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use berth_pool::Owner;
use berth_sandbox::{Environment, Obstacle, Renewal};
use berth_scheduler::{Forecast, InFlight};
use berth_system::Rights;

use super::Tenant;
use crate::backends::BackendId;
use crate::config::Config;
use crate::name::Name;
use crate::registry::code::{Code, Source};
use crate::registry::records::{FunctionRecord, Limits, Precision, PrivateRange, Route, Version};
use crate::registry::secrets::Secrets;
use crate::registry::usage::Meter;
use crate::telemetry::{FunctionLog, Notable, Series};

/// A version, with the code that runs it.
pub type Ready = (Arc<Version>, Arc<Code>);

pub struct Function {
    pub record: FunctionRecord,
    pub secrets: Arc<Secrets>,
    pub state: Arc<FunctionState>,
    /// The record's current versions in order, each with its percentage. There is at least one.
    releases: Vec<(u8, Arc<Release>)>,
}

/// What a function keeps from one version to the next.
pub struct FunctionState {
    pub tenant: Name,
    pub name: Name,
    pub in_flight: Arc<InFlight>,
    pub series: Arc<Series>,
    pub log: FunctionLog,
    pub notable: Notable,
    /// Requests since its activity was last saved.
    pub requests: AtomicU64,
}

/// One version, as its requests see it. They keep it alive after it is replaced.
pub struct Release {
    pub function: Arc<FunctionState>,
    pub version: Arc<Version>,
    pub code: Arc<Code>,
    /// The version's limits, within the tenant's present quota.
    pub limits: Limits,
    /// Likewise.
    pub clock: Precision,
    pub rights: Arc<Rights>,
    pub secrets: Arc<Secrets>,
    pub account: Arc<berth_scheduler::Tenant>,
    pub meter: Arc<Meter>,
    pub forecast: Forecast,
    /// Its sandboxes are rewound for no other release.
    pub owner: Owner,
    /// The place in [`Obstacle::ALL`] of what last kept one from being rewound, or else beyond it.
    last_obstacle: AtomicUsize,
    /// The variables and the secrets together, if there are any secrets.
    combined: Option<Environment>,
}

impl Function {
    /// `current` has each of the record's current versions.
    pub(in crate::registry) fn new(
        tenant: &Tenant,
        name: &Name,
        record: FunctionRecord,
        current: Vec<Ready>,
        secrets: Arc<Secrets>,
    ) -> Self {
        let state = tenant.functions.get(name).map(|old| old.state.clone()).unwrap_or_else(|| {
            Arc::new(FunctionState {
                tenant: tenant.name.clone(),
                name: name.clone(),
                in_flight: Arc::default(),
                series: Arc::new(Series::new(&tenant.series, name)),
                log: FunctionLog::default(),
                notable: Notable::default(),
                requests: 0.into(),
            })
        });
        let release = |(version, code): Ready| {
            let values =
                secrets.all().iter().map(|(name, secret)| (name.clone(), secret.value.clone()));
            let combined =
                (values.len() > 0).then(|| version.settings.env.clone().into_iter().chain(values));
            let share = record.traffic.get(&version.number).copied().unwrap_or(0);
            let limits = version.settings.limits.under(&tenant.record.settings.quotas.limits);
            let rights = Rights {
                share: tenant.share.clone(),
                rules: version.settings.allow_outbound.iter().map(|rule| rule.0.clone()).collect(),
                private: tenant
                    .record
                    .settings
                    .allow_private
                    .iter()
                    .map(PrivateRange::range)
                    .collect(),
                scratch_bytes: limits.scratch_mib << 20,
            };
            let is_frozen = code.source.backend.registration().freezes_clocks;
            let usual = if is_frozen { Precision::Frozen } else { Precision::Precise };
            let clock = version.settings.clock.unwrap_or(usual);
            let release = Release {
                function: state.clone(),
                limits,
                clock: clock.max(tenant.record.settings.clock),
                rights: Arc::new(rights),
                combined: combined.map(BTreeMap::from_iter),
                version,
                code,
                secrets: secrets.clone(),
                account: tenant.account.clone(),
                meter: tenant.meter.clone(),
                forecast: Forecast::default(),
                owner: Owner::unique(),
                last_obstacle: usize::MAX.into(),
            };
            (share, Arc::new(release))
        };
        let releases = current.into_iter().map(release).collect();
        Self { record, secrets, state, releases }
    }

    /// The same versions, under the tenant's present quota and with these secrets.
    pub(in crate::registry) fn renewed(&self, tenant: &Tenant, secrets: Arc<Secrets>) -> Self {
        let current = self.releases.iter().map(|(_, release)| release.ready()).collect();
        Self::new(tenant, &self.state.name, self.record.clone(), current, secrets)
    }

    /// The version for one request, or `None` if none takes traffic.
    pub fn pick(&self) -> Option<&Arc<Release>> {
        let mut draw = if self.releases.len() > 1 { rand::random_range(0..100) } else { 0 };
        let is_drawn =
            |(share, _): &&(u8, _)| u8::checked_sub(draw, *share).map(|rest| draw = rest).is_none();
        self.releases.iter().find(is_drawn).map(|(_, release)| release)
    }

    /// The version with the most traffic, and of those the newest. Changes build on it.
    pub fn main(&self) -> &Arc<Release> {
        let main = self.releases.iter().max_by_key(|(share, _)| *share);
        &main.expect("a function has a version").1
    }

    pub fn is_private(&self) -> bool {
        self.releases.iter().any(|(_, release)| release.version.settings.private)
    }

    pub fn serving(&self) -> impl Iterator<Item = &Arc<Release>> {
        self.releases.iter().filter(|(share, _)| *share > 0).map(|(_, release)| release)
    }

    pub fn release(&self, version: u64) -> Option<&Arc<Release>> {
        self.releases
            .iter()
            .map(|(_, release)| release)
            .find(|release| release.version.number == version)
    }

    pub(super) fn routes(&self) -> impl Iterator<Item = &Route> {
        self.serving().flat_map(|release| &release.version.settings.routes)
    }

    /// The code that one of its current versions has from `source`.
    pub(in crate::registry) fn code(&self, source: Source) -> Option<Arc<Code>> {
        self.releases
            .iter()
            .map(|(_, release)| &release.code)
            .find(|code| code.source == source)
            .cloned()
    }
}

impl Release {
    pub fn backend(&self) -> BackendId {
        self.code.source.backend
    }

    /// Counts a guest that has run to its end.
    pub fn ran(&self, cpu: Duration, renewal: Renewal) {
        self.meter.ran(cpu);
        self.function.requests.fetch_add(1, Relaxed);
        // Writing every time would pass this cache line from core to core.
        if let Some(obstacle) =
            renewal.obstacle().filter(|&obstacle| Some(obstacle) != self.last_obstacle())
        {
            self.last_obstacle.store(obstacle as usize, Relaxed);
        }
    }

    pub fn last_obstacle(&self) -> Option<Obstacle> {
        Obstacle::ALL.get(self.last_obstacle.load(Relaxed)).copied()
    }

    pub fn may_rewind(&self, config: &Config) -> bool {
        config.pool.rewind && self.version.settings.rewind
    }

    /// What becomes of a sandbox whose request goes well. It is not known while the code is not loaded.
    pub fn renewal(&self, config: &Config) -> Option<Renewal> {
        let obstacle = if self.may_rewind(config) {
            self.code.loaded()?.program.obstacle()
        } else {
            Some(Obstacle::TurnedOff)
        };
        Some(obstacle.map_or(Renewal::Rewind, Renewal::NewInstance))
    }

    /// A secret hides a variable of the same name.
    pub fn environment(&self) -> &Environment {
        self.combined.as_ref().unwrap_or(&self.version.settings.env)
    }

    fn ready(&self) -> Ready {
        (self.version.clone(), self.code.clone())
    }
}
