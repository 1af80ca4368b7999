//! The optional `berth.toml` beside a function.

use std::collections::BTreeMap;
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use berth_toolchain::{Language, Recipe};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::input;
use crate::name::Name;
use crate::registry::records::{OutboundRule, Precision, Route, Schedule};

pub(super) const FILE: &str = "berth.toml";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Manifest {
    name: Option<Name>,
    pub tenant: Option<Name>,
    /// Relative to the manifest in the file, and to the working folder once it is read.
    pub artifact: Option<PathBuf>,
    /// Likewise.
    pub assets: Option<PathBuf>,
    lang: Option<Language>,
    main: Option<String>,
    #[serde(default)]
    stores: BTreeMap<String, String>,
    backend: Option<String>,
    allow_outbound: Option<Vec<OutboundRule>>,
    routes: Option<Vec<Route>>,
    private: Option<bool>,
    schedule: Option<Schedule>,
    rewind: Option<bool>,
    clock: Option<Precision>,
    limits: Option<Limits>,
    env: Option<BTreeMap<String, Variable>>,
}

/// One that is left out is sent as null, and so goes back to its default.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Limits {
    memory_mib: Option<u64>,
    cpu_ms: Option<u64>,
    wall_ms: Option<u64>,
    concurrency: Option<u64>,
    scratch_mib: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Variable(String);

impl TryFrom<toml::Value> for Variable {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value {
            toml::Value::String(text) => Ok(Self(text)),
            toml::Value::Integer(_) | toml::Value::Boolean(_) => Ok(Self(value.to_string())),
            // A version such as 1.10 would lose its zero.
            _ => Err("a variable is text; put its value in quotes"),
        }
    }
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(FILE);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let manifest: Self =
            input::toml(&bytes).map_err(|error| anyhow!("{}, {error}", path.display()))?;
        Ok(Some(Self {
            artifact: manifest.artifact.map(|artifact| folder.join(artifact)),
            assets: manifest.assets.map(|assets| folder.join(assets)),
            ..manifest
        }))
    }

    pub fn name(&self) -> Option<Name> {
        self.name.clone().or_else(|| Name::of_file(self.artifact.as_ref()?).ok())
    }

    pub fn recipe(&self) -> Recipe {
        Recipe { language: self.lang, main: self.main.clone(), stores: self.stores.clone() }
    }

    pub fn has_env(&self) -> bool {
        self.env.is_some()
    }

    /// The merge patch that makes each setting that is written here exactly so, and leaves the others.
    /// `present` is the function's settings now.
    pub fn patch(&self, present: &Value) -> Value {
        let mut patch = self.whole(present);
        patch.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        patch
    }

    /// As [`Self::patch`], and the settings that are not written here go back to their defaults.
    pub fn whole(&self, present: &Value) -> Value {
        let mut patch = json!({"backend": self.backend, "allow_outbound": self.allow_outbound, "routes": self.routes, "private": self.private, "schedule": self.schedule, "rewind": self.rewind, "clock": self.clock, "limits": self.limits, "env": self.env});
        if let Some(env) = patch.get_mut("env").and_then(Value::as_object_mut) {
            let names = present["env"].as_object().into_iter().flat_map(|present| present.keys());
            names.for_each(|name| _ = env.entry(name).or_insert(Value::Null));
        }
        patch
    }
}
