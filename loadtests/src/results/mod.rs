//! What a run found, for a terminal, `results.json` and `report.html`.

mod compare;
mod html;
mod plot;
mod samples;
mod table;

pub use compare::compare;
pub use plot::{Plot, Point};
pub use samples::Samples;
pub use table::{Row, Table};

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Serialize, Serializer};

use crate::host::Machine;

/// Raised whenever a reader of older files would misread this one.
const FORMAT: u32 = 1;

/// The whole of `results.json`.
#[derive(Serialize)]
pub struct Report {
    format: u32,
    pub started: String,
    pub machine: Machine,
    /// Of the other programs that took part.
    pub versions: BTreeMap<String, String>,
    #[serde(serialize_with = "as_map")]
    pub suites: Vec<(String, Vec<Table>)>,
}

fn as_map<S: Serializer>(
    suites: &[(String, Vec<Table>)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(suites.iter().map(|(name, tables)| (name, tables)))
}

impl Report {
    pub fn new(machine: Machine) -> Self {
        Self {
            format: FORMAT,
            started: humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string(),
            machine,
            versions: BTreeMap::new(),
            suites: Vec::new(),
        }
    }

    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string(self)?)
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        for (name, text) in
            [("results.json", self.to_json()? + "\n"), ("report.html", html::page(self)?)]
        {
            let path = folder.join(name);
            std::fs::write(&path, text)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }
}
