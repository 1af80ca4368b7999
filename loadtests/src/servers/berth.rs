//! A Berth server of the run's own, started from the current executable.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;

use super::Server;
use super::admin::Admin;
use super::server::PATIENCE;
use crate::bench::Bench;
use crate::host::CoreSet;
use crate::load::Endpoint;

/// The name under which each tenant's only function is deployed.
const FUNCTION: &str = "bench";

/// How a server differs from the defaults.
#[derive(Clone, Copy)]
pub struct BerthOptions<'a> {
    /// It starts a worker for each.
    pub cores: CoreSet,
    pub backend: Option<&'a str>,
    /// `BERTH_*` variables.
    pub settings: &'a [(&'a str, &'a str)],
}

impl<'a> BerthOptions<'a> {
    /// Default settings and one worker, on a core that the load does not use.
    pub fn one_core(bench: &Bench, backend: &'a str) -> Self {
        Self { cores: bench.cores.server(1), backend: Some(backend), settings: &[] }
    }
}

/// A server on a data folder of the run's own, and the way to its admin API.
pub struct Berth {
    pub server: Server,
    pub admin: Admin,
}

/// The part of `server.json` that says where the server listens.
#[derive(Deserialize)]
struct Announcement {
    url: String,
    admin_url: String,
}

impl Berth {
    pub fn start(bench: &Bench, options: BerthOptions) -> Result<Self> {
        let folder = bench.folder()?;
        let data = folder.path().join("data");
        fs::create_dir(&data)?;
        std::os::unix::fs::symlink(&bench.compiled, data.join("cache"))?;
        Self::start_in(options, folder)
    }

    /// Starts one in a new folder or one that [`Berth::start`] made, and waits until it is ready.
    pub fn start_in(options: BerthOptions, folder: TempDir) -> Result<Self> {
        let data = folder.path().join("data");
        // A server that was killed leaves this behind.
        let _ = fs::remove_file(data.join("server.json"));
        let mut command = Server::command(std::env::current_exe()?);
        command
            .args(["serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"])
            .arg("--data")
            .arg(&data)
            // The user's own commands must keep finding the user's own server.
            .env("XDG_STATE_HOME", folder.path().join("state"))
            .envs(options.settings.iter().copied());
        if let Some(backend) = options.backend {
            command.args(["--backend", backend]);
        }

        let mut admin_url = String::new();
        let server = Server::start(command, options.cores, folder, |_| {
            let text = fs::read(data.join("server.json")).ok()?;
            let announced: Announcement = serde_json::from_slice(&text).ok()?;
            admin_url = announced.admin_url;
            Some(announced.url)
        })?;
        let token = fs::read_to_string(data.join("admin.token"));
        let token = token.context("the server made no admin token")?;
        let admin = Admin::new(admin_url, token.trim());
        let deadline = Instant::now() + PATIENCE;
        while !admin.is_ready() {
            ensure!(Instant::now() < deadline, "the server was not ready in {PATIENCE:?}");
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(Self { server, admin })
    }

    pub fn data(&self) -> PathBuf {
        self.server.folder.path().join("data")
    }

    /// The only artifact of a server to which nothing has been deployed.
    pub fn built_in_hello(&self) -> Result<Vec<u8>> {
        let mut artifacts = fs::read_dir(self.data().join("artifacts"))?;
        Ok(fs::read(artifacts.next().context("the server has no artifact")??.path())?)
    }

    /// Deploys `artifact` with default limits, for a new tenant of the given weight.
    pub fn deploy(&self, tenant: &str, weight: u32, artifact: &Path) -> Result<Endpoint> {
        let bytes =
            fs::read(artifact).with_context(|| format!("cannot read {}", artifact.display()))?;
        self.deploy_bytes(tenant, weight, &bytes)
    }

    pub fn deploy_bytes(&self, tenant: &str, weight: u32, artifact: &[u8]) -> Result<Endpoint> {
        self.admin.create_tenant(tenant, weight)?;
        self.admin.deploy(tenant, FUNCTION, artifact)?;
        Ok(self.endpoint(tenant))
    }

    pub fn endpoint(&self, tenant: &str) -> Endpoint {
        self.server.root.function(tenant, FUNCTION)
    }

    pub fn delete(&self, tenant: &str) -> Result<()> {
        self.admin.delete(tenant, FUNCTION)
    }

    /// Gives a tenant's function all the time that a tenant may have.
    pub fn allow_time(&self, tenant: &str) -> Result<()> {
        self.admin.set_limits(tenant, FUNCTION, &json!({"cpu_ms": 60_000, "wall_ms": 300_000}))
    }

    pub fn allow_memory(&self, tenant: &str, mib: u32) -> Result<()> {
        self.admin.set_limits(tenant, FUNCTION, &json!({"memory_mib": mib}))
    }

    /// Gives it the memory and time for the load guest's greediest routes.
    pub fn raise_limits(&self, tenant: &str) -> Result<()> {
        self.allow_time(tenant).and_then(|()| self.allow_memory(tenant, 320))
    }
}
