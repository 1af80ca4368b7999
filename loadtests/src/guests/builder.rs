//! Builds guests on demand, with `scripts/guests` and the sources that this binary carries.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::native::Program;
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

    /// The artifact built from `guests/services`.
    pub fn services(&self) -> Result<PathBuf> {
        self.build("services")?.context("the services guest needs no download")
    }

    /// The conformance suite's guest. `name` is `probe`, `probe-p3` or `probe-cgi`.
    pub fn probe(&self, name: &str) -> Result<PathBuf> {
        self.build(name)?.context("the probe needs no download")
    }

    /// A third-party C program, or `None` if its source package cannot be had.
    pub fn program(&self, name: &str) -> Result<Option<Program>> {
        let folder = self.folder.join("programs").join(name);
        let is_built =
            self.make("programs", &["--wasm", name], &folder.join("module.wasm"), true)?;
        is_built.then(|| Program::at(folder)).transpose()
    }

    /// The artifact of the guest `name`, or `None` if it needs a download that cannot be had.
    pub(super) fn build(&self, name: &str) -> Result<Option<PathBuf>> {
        let artifact = self.folder.join(format!("{name}.wasm"));
        Ok(self
            .make("guests", &[name], &artifact, name.starts_with(DOWNLOADED))?
            .then_some(artifact))
    }

    /// Has a script make `file`. Says whether it is there, which it need not be if it `downloads`.
    fn make(&self, script: &str, arguments: &[&str], file: &Path, downloads: bool) -> Result<bool> {
        let Some(sources) = &self.sources else {
            ensure!(
                downloads || file.is_file(),
                "{} is missing: leave out --no-build to have it built",
                file.display()
            );
            return Ok(file.is_file());
        };
        let mut command = tethered("bash");
        command
            .arg(sources.join("scripts").join(script))
            .args(arguments)
            .env("BERTH_GUESTS", &self.folder);
        // What it says is progress, and standard output is for results.
        command.stdout(std::io::stderr()).env("BERTH_GUESTS_QUIET", "1");
        match Process::spawn(&mut command, self.cores)?.wait().code() {
            Some(0) => Ok(true),
            Some(OFFLINE) => Ok(false),
            _ => bail!("cannot build {}; the lines above say why", file.display()),
        }
    }
}
