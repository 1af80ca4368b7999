//! A function, its versions and their settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Ceilings, Digest, OutboundRule, Precision, Route, Schedule};
use crate::backends::BackendId;
use crate::input::within;
use crate::time::Time;

const MAX_ENV_BYTES: usize = 64 << 10;
const MAX_VARIABLES: usize = 256;
const MAX_ROUTES: usize = 100;
const MAX_RULES: usize = 100;

/// The percentage of requests for each version. Empty, or totalling 100.
pub type Traffic = BTreeMap<u64, u8>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FunctionRecord {
    /// The last number that was given to a version.
    pub latest: u64,
    /// Random, and new whenever anything else here is.
    pub revision: String,
    pub traffic: Traffic,
    /// The versions that had the most traffic before, oldest first.
    history: Vec<u64>,
    pub versions: BTreeMap<u64, Kept>,
}

/// What retention and the quotas must know of a version, without reading it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kept {
    pub digest: Digest,
    pub artifact_bytes: usize,
    pub settings_bytes: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assets: Option<Bundle>,
}

impl Kept {
    /// Its stored files, each with what it counts as against the tenant's quota.
    pub fn files(&self) -> impl Iterator<Item = (Digest, usize)> + use<> {
        let assets = self.assets.map(|assets| (assets.digest, assets.archive_bytes + assets.bytes));
        [(self.digest, self.artifact_bytes)].into_iter().chain(assets)
    }

    pub fn digests(&self) -> impl Iterator<Item = Digest> + use<> {
        self.files().map(|(digest, _)| digest)
    }
}

/// An archive of assets.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Assets)]
pub struct Bundle {
    pub digest: Digest,
    pub archive_bytes: usize,
    /// Its files and links.
    pub files: u64,
    /// What they take when they are unpacked.
    pub bytes: usize,
}

/// One immutable version of a function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    pub number: u64,
    pub digest: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assets: Option<Bundle>,
    pub created: Time,
    pub settings: Settings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    #[schema(value_type = BackendId)]
    pub backend: String,
    pub limits: Limits,
    /// The guest's variables.
    pub env: BTreeMap<String, String>,
    /// Where it may connect.
    #[serde(default)]
    pub allow_outbound: Vec<OutboundRule>,
    pub routes: Vec<Route>,
    /// With true, only its schedule and its tenant's other functions reach it.
    #[serde(default)]
    pub private: bool,
    #[serde(default)]
    pub schedule: Option<Schedule>,
    /// With false, every request gets a new instance.
    #[serde(default = "rewinds_by_default")]
    pub rewind: bool,
    /// Null leaves it to the backend.
    #[serde(default)]
    pub clock: Option<Precision>,
}

fn rewinds_by_default() -> bool {
    true
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    #[schema(minimum = 1)]
    pub memory_mib: usize,
    #[schema(minimum = 1)]
    pub cpu_ms: u64,
    #[schema(minimum = 1)]
    pub wall_ms: u64,
    #[schema(minimum = 1)]
    pub concurrency: usize,
    /// The quota of each request's `/tmp`. With 0 it has none.
    #[serde(default)]
    pub scratch_mib: u64,
}

impl FunctionRecord {
    /// The versions that take traffic or, if none does, the newest.
    pub fn current(&self) -> Vec<u64> {
        let newest = self.versions.keys().next_back().filter(|_| self.traffic.is_empty());
        self.traffic.keys().chain(newest).copied().collect()
    }

    /// The version with the most traffic, and of those the newest.
    fn main(&self) -> Option<u64> {
        self.traffic.iter().max_by_key(|(_, share)| **share).map(|(number, _)| *number)
    }

    /// What a rollback goes to: the oldest version in a split, and otherwise the last main one.
    pub fn previous(&self) -> Option<u64> {
        self.traffic
            .keys()
            .next()
            .filter(|_| self.traffic.len() > 1)
            .or(self.history.last())
            .copied()
    }

    pub fn release(&mut self, traffic: Traffic) {
        self.history.extend(self.main());
        self.traffic = traffic;
        // Going back to a version forgets those that came after it, so no rollback returns to them.
        let main = self.main();
        self.history =
            self.history.iter().copied().take_while(|number| Some(*number) != main).collect();
    }

    pub fn remove(&mut self, number: u64) -> Option<Kept> {
        self.history.retain(|earlier| *earlier != number);
        self.versions.remove(&number)
    }

    /// Forgets the oldest versions beyond `count`. What a rollback needs goes last, and the newest and
    /// those that serve never do.
    pub fn retain(&mut self, count: usize) {
        let spare = |number: &u64| *number != self.latest && !self.traffic.contains_key(number);
        let mut spare: Vec<_> = self.versions.keys().copied().filter(spare).collect();
        spare.sort_by_key(|&number| Some(number) == self.previous());
        spare.truncate(self.versions.len().saturating_sub(count));
        spare.into_iter().for_each(|number| _ = self.remove(number));
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory_mib: 128, cpu_ms: 1000, wall_ms: 30_000, concurrency: 1000, scratch_mib: 0 }
    }
}

impl Limits {
    /// These limits, lowered to the tenant's ceilings where they are above them.
    pub fn under(&self, ceilings: &Ceilings) -> Self {
        Self {
            memory_mib: self.memory_mib.min(ceilings.memory_mib),
            cpu_ms: self.cpu_ms.min(ceilings.cpu_ms),
            wall_ms: self.wall_ms.min(ceilings.wall_ms),
            concurrency: self.concurrency.min(ceilings.concurrency),
            scratch_mib: self.scratch_mib.min(ceilings.scratch_mib),
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_mib << 20
    }
}

impl Settings {
    pub fn check(&self, ceilings: &Ceilings) -> Result<(), String> {
        let limits = &self.limits;
        within("limits.memory_mib", limits.memory_mib, 1..=ceilings.memory_mib)
            .and(within("limits.cpu_ms", limits.cpu_ms, 1..=ceilings.cpu_ms))
            .and(within("limits.wall_ms", limits.wall_ms, 1..=ceilings.wall_ms))
            .and(within("limits.concurrency", limits.concurrency, 1..=ceilings.concurrency))
            .and(within("limits.scratch_mib", limits.scratch_mib, 0..=ceilings.scratch_mib))
            .map_err(|error| format!("{error}, which is the tenant's quota"))?;
        for (name, value) in &self.env {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                return Err(format!(
                    "env has the variable {name:?}; a name must not be empty or hold `=`, and nothing may hold NUL"
                ));
            }
        }
        if self.private && !self.routes.is_empty() {
            return Err("a private function can have no routes".to_owned());
        }
        if let Some(never) =
            self.schedule.as_ref().filter(|schedule| schedule.after(Time::now()).is_none())
        {
            return Err(format!("the schedule \"{never}\" names a day that never comes"));
        }
        within("the number of routes", self.routes.len(), 0..=MAX_ROUTES)?;
        within("the number of rules in allow_outbound", self.allow_outbound.len(), 0..=MAX_RULES)?;
        within("the number of variables in env", self.env.len(), 0..=MAX_VARIABLES)?;
        within(
            "the size of env in bytes",
            self.env.iter().map(|(name, value)| name.len() + value.len()).sum(),
            0..=MAX_ENV_BYTES,
        )
    }
}
