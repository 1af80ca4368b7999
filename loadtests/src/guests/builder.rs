//! Builds guests on demand, with `scripts/guests` and the sources that this binary carries.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::host::{CoreSet, Process, tethered};

const SOURCES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// The one guest that a build may have had to skip.
const DOWNLOADED: &str = "classify";

/// How the script says that a download failed.
const OFFLINE: i32 = 75;

/// The folder of built guests.
pub struct Guests {
    folder: PathBuf,
    /// Where the sources are unpacked, unless the guests are to be used as they are.
    sources: Option<PathBuf>,
    cores: CoreSet,
}

impl Guests {
    pub fn new(folder: PathBuf, sources: Option<&Path>, cores: CoreSet) -> Result<Self> {
        for (root, (path, bytes)) in
            sources.iter().flat_map(|root| SOURCES.iter().map(move |file| (root, file)))
        {
            let path = root.join(path);
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(Self {
            folder: std::path::absolute(folder)?,
            sources: sources.map(Path::to_owned),
            cores,
        })
    }

    /// The artifact built from `guests/load`, which answers every [`Route`](super::Route).
    pub fn load(&self) -> Result<PathBuf> {
        self.build("load")?.context("the load guest needs no download")
    }

    /// The artifact of the guest `name`, or `None` if it needs a download that cannot be had.
    pub(super) fn build(&self, name: &str) -> Result<Option<PathBuf>> {
        let artifact = self.folder.join(format!("{name}.wasm"));
        let Some(sources) = &self.sources else {
            if name == DOWNLOADED && !artifact.is_file() {
                return Ok(None);
            }
            ensure!(
                artifact.is_file(),
                "{} is missing: leave out --no-build to have it built",
                artifact.display()
            );
            return Ok(Some(artifact));
        };
        let mut script = tethered("bash");
        script.arg(sources.join("scripts/guests")).arg(name).env("BERTH_GUESTS", &self.folder);
        // What it says is progress, and standard output is for results.
        script.stdout(std::io::stderr()).env("BERTH_GUESTS_QUIET", "1");
        match Process::spawn(&mut script, self.cores)?.wait().code() {
            Some(0) => Ok(Some(artifact)),
            Some(OFFLINE) => Ok(None),
            _ => bail!("cannot build the guest {name}; the lines above say why"),
        }
    }
}
