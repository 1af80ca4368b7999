//! A function as it is now.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use berth_scheduler::InFlight;

use super::{Release, Tenant};
use crate::name::Name;
use crate::registry::code::{Code, Source};
use crate::registry::records::{FunctionRecord, Route, Version};
use crate::registry::secrets::Secrets;
use crate::telemetry::{FunctionLog, Notable, Series};

/// A version, with the code that runs it.
pub type Ready = (Arc<Version>, Arc<Code>);

pub struct Function {
    pub record: FunctionRecord,
    pub secrets: Arc<Secrets>,
    pub state: Arc<FunctionState>,
    /// The record's current versions in order, each with its percentage. There is at least one.
    releases: Vec<(u8, Arc<Release>)>,
    /// What served before, and goes on until this node has compiled what another has deployed.
    pub standby: Option<Arc<Release>>,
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
        let release = |ready: Ready| {
            let share = record.traffic.get(&ready.0.number).copied().unwrap_or(0);
            (share, Release::new(tenant, &state, ready, &secrets))
        };
        let releases = current.into_iter().map(release).collect();
        Self { record, secrets, state, releases, standby: None }
    }

    /// Has an earlier version take all the requests, provided that the tenant may still use its backend.
    pub(in crate::registry) fn with_standby(self, tenant: &Tenant, standby: Option<Ready>) -> Self {
        let allowed = standby.filter(|(version, _)| {
            tenant.record.settings.allows_backend(&version.settings.backend).is_ok()
        });
        let standby = allowed.map(|ready| Release::new(tenant, &self.state, ready, &self.secrets));
        Self { standby, ..self }
    }

    /// The same versions, under the tenant's present quota and with these secrets.
    pub(in crate::registry) fn renewed(&self, tenant: &Tenant, secrets: Arc<Secrets>) -> Self {
        let current = self.releases.iter().map(|(_, release)| release.ready()).collect();
        Self::new(tenant, &self.state.name, self.record.clone(), current, secrets)
            .with_standby(tenant, self.standby.as_deref().map(Release::ready))
    }

    /// The version for one request, or `None` if none takes traffic.
    pub fn pick(&self) -> Option<&Arc<Release>> {
        let mut draw = if self.releases.len() > 1 { rand::random_range(0..100) } else { 0 };
        let is_drawn =
            |(share, _): &&(u8, _)| u8::checked_sub(draw, *share).map(|rest| draw = rest).is_none();
        let drawn = self.releases.iter().find(is_drawn).map(|(_, release)| release);
        drawn.map(|release| self.standby.as_ref().unwrap_or(release))
    }

    /// The version with the most traffic, and of those the newest. Changes build on it.
    pub fn main(&self) -> &Arc<Release> {
        let main = self.releases.iter().max_by_key(|(share, _)| *share);
        &main.expect("a function has a version").1
    }

    pub fn is_private(&self) -> bool {
        self.all_releases().any(|release| release.version.settings.private)
    }

    fn all_releases(&self) -> impl Iterator<Item = &Arc<Release>> {
        self.releases.iter().map(|(_, release)| release).chain(&self.standby)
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
}

/// Code from `source`: what `others` or the current versions of `function` have already, if they do.
pub fn code_for(
    tenant: &Name,
    source: Source,
    function: Option<&Arc<Function>>,
    others: &[Ready],
) -> Arc<Code> {
    let current = function.into_iter().flat_map(|function| function.all_releases());
    let mut known = others.iter().map(|(_, code)| code).chain(current.map(|release| &release.code));
    known.find(|code| code.source == source).cloned().unwrap_or_else(|| Code::new(tenant, source))
}
