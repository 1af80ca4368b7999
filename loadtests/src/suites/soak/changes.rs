//! What a tenant's owner does while its clients are at work.

use anyhow::{Context, Result, ensure};
use http::Method;
use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use super::history::State;
use super::marker::Marker;
use super::tenant::Tenant;
use crate::guests::{archive, variant};
use crate::servers::{Admin, function_path};

/// The function that is changed. Its time limits are never reached.
pub const MAIN: &str = "main";
/// The same code, with limits that soon are.
pub const STRICT: &str = "strict";
pub const SERVICES: &str = "services";

/// Fewer than the server keeps.
const REMEMBERED_VERSIONS: usize = 5;

pub struct Owner<'a> {
    admin: &'a Admin,
    tenant: &'a Tenant,
    marker: Marker,
    last_stamp: u64,
    /// The number and the stamp of the latest versions of the main function.
    versions: Vec<(u64, u64)>,
}

impl<'a> Owner<'a> {
    pub fn create(admin: &'a Admin, tenant: &'a Tenant) -> Result<Self> {
        let mut owner =
            Self { admin, tenant, marker: Marker::new(), last_stamp: 0, versions: Vec::new() };
        tenant.history.change(owner.state(&[], true), || owner.furnish())?;
        owner.deploy(Some(&tenant.probe)).map(|()| owner)
    }

    pub fn delete(&mut self) -> Result<()> {
        let gone = State { is_ending: true, ..self.state(&[], true) };
        self.tenant
            .history
            .change(gone, || self.admin.call(Method::DELETE, &self.path(""), "").map(drop))
    }

    /// Makes one change, and names it.
    pub fn change(&mut self, random: &mut StdRng) -> Result<&'static str> {
        let (tenant, [one, other]) = (
            self.tenant,
            [(); 2].map(|()| self.versions[random.random_range(..self.versions.len())]),
        );
        let (name, made) = match random.random_range(0..100) {
            0 if tenant.services.is_some() => {
                ("deploy new code", self.deploy(Some(&variant(&tenant.probe, random.random()))))
            }
            0..20 => ("deploy", self.deploy(Some(&tenant.probe))),
            20..35 => ("change settings", self.deploy(None)),
            35..50 if one != other => ("split traffic", self.release(&[one, other])),
            35..65 => ("roll back", self.release(&[one])),
            65..73 => {
                let path = self.path(&format!("/functions/{MAIN}/secrets/KEY"));
                (
                    "set a secret",
                    self.admin
                        .call(Method::PUT, &path, random.random::<u64>().to_string())
                        .map(drop),
                )
            }
            73..85 => ("read logs and stores", self.inspect()),
            85..94 => ("delete a function", self.replace_function()),
            _ => (
                "delete a tenant",
                self.delete()
                    .and_then(|()| Self::create(self.admin, tenant))
                    .map(|new| *self = new),
            ),
        };
        made.map(|()| name).with_context(|| format!("{} could not {name}", tenant.name))
    }

    fn path(&self, rest: &str) -> String {
        format!("/v1/tenants/{}{rest}", self.tenant.name)
    }

    fn state(&self, stamps: &[u64], has_gaps: bool) -> State {
        State { marker: self.marker, stamps: stamps.to_vec(), has_gaps, is_ending: false }
    }

    fn settings(&self) -> Value {
        json!({
            "backend": self.tenant.backend,
            "env": {"MARKER": self.marker.to_string(), "STAMP": self.last_stamp.to_string()},
            "limits": {"memory_mib": 16, "scratch_mib": 4, "cpu_ms": 60_000, "wall_ms": 120_000},
        })
    }

    fn upload(&self, function: &str, artifact: &[u8], settings: &Value) -> Result<String> {
        let assets = archive([("marker".into(), self.marker.to_string().as_bytes())])?;
        let settings = settings.to_string();
        let parts =
            [("artifact", artifact), ("settings", settings.as_bytes()), ("assets", &assets)];
        self.admin.deploy_form(&function_path(&self.tenant.name, function), &parts)
    }

    /// Makes the tenant, and all that it has but the main function.
    fn furnish(&self) -> Result<()> {
        self.admin.create_tenant(&self.tenant.name, 1)?;
        self.admin.call(Method::PUT, &self.path("/kv/default/marker"), self.marker.to_string())?;
        let mut settings = self.settings();
        if let Some(services) = &self.tenant.services {
            self.upload("callee", services, &settings)?;
            self.upload(SERVICES, services, &settings)?;
        }
        settings["limits"] = json!({"cpu_ms": 20, "wall_ms": 200});
        self.upload(STRICT, &self.tenant.probe, &settings).map(drop)
    }

    /// A new version of the main function, with a new stamp.
    fn deploy(&mut self, artifact: Option<&[u8]>) -> Result<()> {
        self.last_stamp += 1;
        let (settings, path) = (self.settings(), function_path(&self.tenant.name, MAIN));
        let answer =
            self.tenant.history.change(
                self.state(&[self.last_stamp], false),
                || match artifact {
                    Some(artifact) => self.upload(MAIN, artifact, &settings),
                    None => self.admin.call(Method::PATCH, &path, settings.to_string()),
                },
            )?;
        let number = serde_json::from_str::<Value>(&answer)?["version"].as_u64();
        self.versions.push((number.context("the answer has no version")?, self.last_stamp));
        self.versions.drain(..self.versions.len().saturating_sub(REMEMBERED_VERSIONS));
        Ok(())
    }

    fn release(&self, versions: &[(u64, u64)]) -> Result<()> {
        let shares = versions.iter().map(|(number, _)| (number.to_string(), 100 / versions.len()));
        let (traffic, path) =
            (Value::from_iter(shares), self.path(&format!("/functions/{MAIN}/traffic")));
        let stamps = Vec::from_iter(versions.iter().map(|&(_, stamp)| stamp));
        let call = || self.admin.call(Method::PUT, &path, traffic.to_string()).map(drop);
        self.tenant.history.change(self.state(&stamps, false), call)
    }

    fn replace_function(&mut self) -> Result<()> {
        let tenant = self.tenant;
        tenant.history.change(self.state(&[], true), || self.admin.delete(&tenant.name, MAIN))?;
        self.versions.clear();
        self.deploy(Some(&tenant.probe))
    }

    fn inspect(&self) -> Result<()> {
        let stored = self.admin.get(&self.path("/kv/default/marker"))?;
        ensure!(stored == self.marker.to_string(), "its store has {stored}");
        let log = self.admin.get(&self.path(&format!("/functions/{MAIN}/logs?limit=1000")))?;
        let foreign = Marker::foreign(log.as_bytes(), &[self.marker]);
        ensure!(foreign.is_none(), "its log has another's {foreign:?}");
        Ok(())
    }
}
