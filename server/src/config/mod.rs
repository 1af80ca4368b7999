//! The server's settings and their defaults. `configs/berth.toml` explains each.

mod host;
mod load;

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use berth_pool::{Cleaning, Feature};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

pub use self::host::{cache_folder, default_data, state_folder};
pub use self::nats::Nats;
pub use self::serving::{Http2, Tls};
use crate::backends::BackendId;
use crate::folder::Folder;
use crate::input::within;
use crate::name::Name;

/// Declares a group of settings, each with its default.
macro_rules! settings {
    ($name:ident { $($key:ident: $type:ty = $default:expr),* $(,)? }) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $(pub $key: $type,)* }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}

// After the macro, which it uses.
mod nats;
mod serving;

settings!(Config {
    listen: String = "127.0.0.1:8080".into(),
    admin: String = "127.0.0.1:8081".into(),
    data: PathBuf = default_data(),
    workers: usize = host::cpus(),
    backend: String = "packed".into(),
    shutdown_delay_ms: u64 = 0,
    shutdown_ms: u64 = 30_000,
    tls: Tls = Tls::default(),
    admin_tls: Tls = Tls::default(),
    http2: Http2 = Http2::default(),
    routing: Routing = Routing::default(),
    limits: Limits = Limits::default(),
    files: Files = Files::default(),
    outbound: Outbound = Outbound::default(),
    kv: Kv = Kv::default(),
    pool: Pool = Pool::default(),
    processes: Processes = Processes::default(),
    scheduler: Scheduler = Scheduler::default(),
    compile: Compile = Compile::default(),
    code: Code = Code::default(),
    retention: Retention = Retention::default(),
    secrets: Secrets = Secrets::default(),
    nats: Nats = Nats::default(),
    metrics: Metrics = Metrics::default(),
    log: Log = Log::default(),
});

settings!(Routing {
    domain: String = "localhost".into(),
    by_path: bool = true,
    url: Option<String> = None,
    trusted_proxies: Vec<IpNet> = Vec::new(),
});

settings!(Limits {
    artifact_mib: usize = 128,
    assets_mib: usize = 256,
    request_body_mib: u64 = 100,
    url_kib: usize = 16,
    headers_kib: usize = 64,
    log_kib: usize = 64,
    outbound_requests: usize = 50,
    call_depth: usize = 8,
    connections: usize = 10_000,
    connections_per_address: usize = 256,
    uncapped_addresses: Vec<IpNet> = ["127.0.0.0/8", "::1/128"].iter().flat_map(|range| range.parse()).collect(),
    handshake_timeout_ms: u64 = 10_000,
    header_timeout_ms: u64 = 30_000,
    body_timeout_ms: u64 = 20_000,
    send_timeout_ms: u64 = 60_000,
});

settings!(Files { scratch: PathBuf = "/dev/shm".into() });

settings!(Outbound {
    connect_ms: u64 = 10_000,
    read_ms: u64 = 60_000,
    idle_ms: u64 = 30_000,
    ca_file: Option<PathBuf> = None,
});

settings!(Kv { cache_mib: usize = 64, check: bool = true });

settings!(Pool {
    slots: usize = 4096,
    memory_mib: usize = (host::memory_bytes() / 2) >> 20,
    rewind: bool = true,
    cleaning: Cleaning = Cleaning::Auto,
    batch: usize = 64,
    keep_slot_mib: usize = 16,
    keep_total_mib: usize = 256,
    idle_ms: u64 = 10_000,
    without: Vec<Feature> = Vec::new(),
});

settings!(Processes { most: usize = 256, idle_ms: u64 = 60_000, keep_mib: usize = 64 });

settings!(Scheduler {
    slice_us: u64 = 500,
    queue: usize = 1024,
    queue_ms: u64 = 500,
    sharing: usize = 64,
});

settings!(Compile {
    cpu_s: u64 = 300,
    memory_mib: u64 = 4096,
    wall_s: u64 = 900,
    jobs: usize = 2,
    verify: Verify = if CAN_VERIFY { Verify::Enforce } else { Verify::Off },
});

/// The verifier reads only x86-64 code.
const CAN_VERIFY: bool = cfg!(target_arch = "x86_64");

/// What becomes of machine code that the verifier rejects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verify {
    Enforce,
    Report,
    Off,
}

settings!(Code {
    loaded: usize = 4096,
    loaded_mib: usize = (host::memory_bytes() / 8) >> 20,
    idle_s: u64 = 900,
    recent_s: u64 = DAY_S,
});

settings!(Retention {
    function_log_kib: usize = 256,
    all_logs_mib: usize = 256,
    audit_entries: u64 = 100_000,
    audit_days: u32 = 400,
    usage_days: u32 = 400,
});

settings!(Secrets { key_file: Option<PathBuf> = None });

settings!(Metrics { enabled: bool = true, open: bool = false, max_functions: usize = 1000 });

settings!(Log {
    level: Level = Level::Info,
    format: Format = Format::Text,
    access: bool = false,
    otlp_url: Option<String> = None,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Text,
    Json,
}

const DAY_S: u64 = 86_400;
pub const DAY_MS: u64 = DAY_S * 1000;
/// More memory than any host has, and small enough that it cannot overflow as bytes.
pub const MAX_MIB: usize = 1 << 30;

impl Config {
    pub fn key_file(&self) -> PathBuf {
        self.secrets.key_file.clone().unwrap_or_else(|| Folder::at(&self.data).secrets_key())
    }

    pub fn capacity(&self) -> berth_scheduler::Capacity {
        berth_scheduler::Capacity {
            slots: self.pool.slots,
            memory_bytes: self.pool.memory_mib << 20,
            queue: self.scheduler.queue,
        }
    }

    fn check(&self) -> Result<(), String> {
        let Self { limits, outbound, pool, scheduler, compile, code, retention, .. } = self;
        BackendId::named(&self.backend)?;
        self.check_serving()?;
        self.nats.check()?;
        within("workers", self.workers, 1..=1024)?;
        within("shutdown_delay_ms", self.shutdown_delay_ms, 0..=DAY_MS)?;
        within("shutdown_ms", self.shutdown_ms, 0..=DAY_MS)?;
        within("limits.artifact_mib", limits.artifact_mib, 1..=2048)?;
        within("limits.assets_mib", limits.assets_mib, 1..=65_536)?;
        within("limits.request_body_mib", limits.request_body_mib, 0..=MAX_MIB as u64)?;
        within("limits.url_kib", limits.url_kib, 1..=63)?;
        within("limits.headers_kib", limits.headers_kib, 1..=1024)?;
        within("limits.log_kib", limits.log_kib, 0..=16_384)?;
        within("limits.outbound_requests", limits.outbound_requests, 0..=1000)?;
        within("limits.connections", limits.connections, 1..=10_000_000)?;
        within("limits.header_timeout_ms", limits.header_timeout_ms, 1..=DAY_MS)?;
        within("outbound.connect_ms", outbound.connect_ms, 1..=DAY_MS)?;
        within("outbound.read_ms", outbound.read_ms, 1..=DAY_MS)?;
        within("outbound.idle_ms", outbound.idle_ms, 0..=DAY_MS)?;
        within("limits.call_depth", limits.call_depth, 0..=100)?;
        within("kv.cache_mib", self.kv.cache_mib, 0..=MAX_MIB)?;
        within("pool.slots", pool.slots, 1..=1_000_000)?;
        within("pool.memory_mib", pool.memory_mib, 1..=MAX_MIB)?;
        within("pool.batch", pool.batch, 1..=1024)?;
        within("pool.keep_slot_mib", pool.keep_slot_mib, 0..=4096)?;
        within("pool.keep_total_mib", pool.keep_total_mib, 0..=MAX_MIB)?;
        within("pool.idle_ms", pool.idle_ms, 0..=DAY_MS)?;
        within("processes.most", self.processes.most, 1..=100_000)?;
        within("processes.idle_ms", self.processes.idle_ms, 0..=DAY_MS)?;
        within("processes.keep_mib", self.processes.keep_mib, 0..=MAX_MIB)?;
        within("scheduler.slice_us", scheduler.slice_us, 100..=1_000_000)?;
        within("scheduler.queue", scheduler.queue, 0..=1_000_000)?;
        within("scheduler.queue_ms", scheduler.queue_ms, 1..=DAY_MS)?;
        within("scheduler.sharing", scheduler.sharing, 1..=1_000_000)?;
        within("compile.cpu_s", compile.cpu_s, 1..=DAY_S)?;
        within("compile.memory_mib", compile.memory_mib, 64..=MAX_MIB as u64)?;
        within("compile.wall_s", compile.wall_s, 1..=DAY_S)?;
        within("compile.jobs", compile.jobs, 1..=1024)?;
        if compile.verify != Verify::Off && !CAN_VERIFY {
            return Err(
                "compile.verify must be \"off\" here: only x86-64 code can be verified".into()
            );
        }
        within("code.loaded", code.loaded, 1..=1_000_000)?;
        within("code.loaded_mib", code.loaded_mib, 1..=MAX_MIB)?;
        within("code.idle_s", code.idle_s, 1..=3650 * DAY_S)?;
        within("retention.function_log_kib", retention.function_log_kib, 1..=16_384)?;
        within("retention.all_logs_mib", retention.all_logs_mib, 0..=MAX_MIB)?;
        within("retention.audit_entries", retention.audit_entries, 1..=1_000_000_000)?;
        within("retention.audit_days", retention.audit_days, 1..=36_500)?;
        within("retention.usage_days", retention.usage_days, 1..=36_500)?;
        within("metrics.max_functions", self.metrics.max_functions, 0..=1_000_000)?;
        let domain = &self.routing.domain;
        if domain.split('.').any(|label| label.parse::<Name>().is_err()) {
            return Err(format!(
                "routing.domain is {domain:?}, but must be a lower-case host name, such as example.com"
            ));
        }
        Ok(())
    }
}

impl Routing {
    pub fn trusts(&self, peer: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|range| range.contains(&peer))
    }
}

impl Scheduler {
    pub fn policy(&self) -> berth_scheduler::Policy {
        berth_scheduler::Policy {
            slice: Duration::from_micros(self.slice_us),
            patience: Duration::from_millis(self.queue_ms),
            sharing: self.sharing,
        }
    }
}
