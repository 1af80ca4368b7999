//! What is stored for a tenant and for a version. The admin API uses the same JSON.

use std::fmt;

use berth_sandbox::Environment;
use berth_scheduler::Quota;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::config::{DAY_MS, MAX_MIB, settings};
use crate::input::within;

const MAX_ENV_BYTES: usize = 64 << 10;
const MAX_VARIABLES: usize = 256;
const MAX_CONCURRENCY: usize = 1_000_000;

settings!(TenantRecord { weight: u32 = 1, quotas: Quotas = Quotas::default() });

settings!(Quotas {
    concurrency: Option<usize> = None,
    requests_per_s: Option<u32> = None,
    resident_mib: Option<usize> = None,
    limits: Ceilings = Ceilings::default(),
});

// The most that a tenant's functions may ask for.
settings!(Ceilings {
    memory_mib: usize = 1024,
    cpu_ms: u64 = 60_000,
    wall_ms: u64 = 300_000,
    concurrency: usize = 10_000,
});

settings!(Limits {
    memory_mib: usize = 128,
    cpu_ms: u64 = 1000,
    wall_ms: u64 = 30_000,
    concurrency: usize = 1000,
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub backend: String,
    pub limits: Limits,
    pub env: Environment,
}

/// One immutable version of a function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    pub number: u64,
    pub digest: Digest,
    /// Seconds since 1970.
    pub created: u64,
    pub settings: Settings,
}

impl TenantRecord {
    pub fn check(&self) -> Result<(), String> {
        let Quotas { concurrency, requests_per_s, resident_mib, limits } = &self.quotas;
        within("weight", self.weight, 1..=1000)?;
        within("quotas.concurrency", concurrency.unwrap_or(1), 1..=MAX_CONCURRENCY)?;
        within("quotas.requests_per_s", requests_per_s.unwrap_or(1), 1..=100_000_000)?;
        within("quotas.resident_mib", resident_mib.unwrap_or(1), 1..=MAX_MIB)?;
        within("quotas.limits.memory_mib", limits.memory_mib, 1..=4096)?;
        within("quotas.limits.cpu_ms", limits.cpu_ms, 1..=DAY_MS)?;
        within("quotas.limits.wall_ms", limits.wall_ms, 1..=DAY_MS)?;
        within("quotas.limits.concurrency", limits.concurrency, 1..=MAX_CONCURRENCY)
    }

    pub fn quota(&self) -> Quota {
        Quota {
            weight: self.weight,
            concurrency: self.quotas.concurrency,
            requests_per_s: self.quotas.requests_per_s,
            memory_bytes: self.quotas.resident_mib.map(|mib| mib << 20),
        }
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
            .map_err(|error| format!("{error}, which is the tenant's quota"))?;
        for (name, value) in &self.env {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                return Err(format!(
                    "env has the variable {name:?}; a name must not be empty or hold `=`, and nothing may hold NUL"
                ));
            }
        }
        within("the number of variables in env", self.env.len(), 0..=MAX_VARIABLES)?;
        within(
            "the size of env in bytes",
            self.env.iter().map(|(name, value)| name.len() + value.len()).sum(),
            0..=MAX_ENV_BYTES,
        )
    }
}

/// The SHA-256 of an artifact, written as `sha256:` and hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "sha256:{}", self.hex())
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(text.trim_start_matches("sha256:")).map(Self)
    }
}
