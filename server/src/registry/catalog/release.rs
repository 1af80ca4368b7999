//! A version that serves.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use berth_pool::Owner;
use berth_sandbox::{Environment, Obstacle, Renewal};
use berth_scheduler::Forecast;
use berth_system::Rights;

use super::{FunctionState, Ready, Tenant};
use crate::backends::BackendId;
use crate::config::Config;
use crate::registry::code::Code;
use crate::registry::records::{Limits, Precision, PrivateRange, Version};
use crate::registry::secrets::Secrets;
use crate::registry::usage::Meter;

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

impl Release {
    pub(super) fn new(
        tenant: &Tenant,
        function: &Arc<FunctionState>,
        (version, code): Ready,
        secrets: &Arc<Secrets>,
    ) -> Arc<Self> {
        let (allowed, settings) = (&tenant.record.settings, &version.settings);
        let values =
            secrets.all().iter().map(|(name, secret)| (name.clone(), secret.value.clone()));
        let combined = (values.len() > 0).then(|| settings.env.clone().into_iter().chain(values));
        let limits = settings.limits.under(&allowed.quotas.limits);
        let rights = Rights {
            share: tenant.share.clone(),
            rules: settings.allow_outbound.iter().map(|rule| rule.0.clone()).collect(),
            private: allowed.allow_private.iter().map(PrivateRange::range).collect(),
            scratch_bytes: limits.scratch_mib << 20,
        };
        let is_frozen = code.source.backend.registration().freezes_clocks;
        let usual = if is_frozen { Precision::Frozen } else { Precision::Precise };
        Arc::new(Self {
            function: function.clone(),
            limits,
            clock: settings.clock.unwrap_or(usual).max(allowed.clock),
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
        })
    }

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

    pub(super) fn ready(&self) -> Ready {
        (self.version.clone(), self.code.clone())
    }
}
