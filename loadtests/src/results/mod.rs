//! What a run found, for a terminal and for `results.json`.

mod samples;
mod table;

pub use samples::Samples;
pub use table::{Row, Table};

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::host::Machine;

/// The whole of `results.json`.
#[derive(Serialize)]
pub struct Report {
    /// Raised whenever a reader of older files would misread this one.
    format: u32,
    started: String,
    pub machine: Machine,
    pub suites: BTreeMap<String, Vec<Table>>,
}

impl Report {
    pub fn new(machine: Machine) -> Self {
        Self {
            format: 1,
            started: humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string(),
            machine,
            suites: BTreeMap::new(),
        }
    }

    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)?)
    }

    /// Writes `results.json` into `folder`.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let path = folder.join("results.json");
        std::fs::write(&path, self.to_json()? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
