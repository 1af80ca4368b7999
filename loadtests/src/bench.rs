//! What every suite of one run shares: options, cores, guests and folders.

use std::collections::BTreeMap;
use std::env;
use std::fmt::Display;
use std::fs;
use std::io::{IsTerminal, Write, stderr};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use berth_pool::{Kernel, Options};
use berth_sandbox::{Format, Registration};
use berth_system::descriptors;
use tempfile::TempDir;

use crate::Args;
use crate::guests::Guests;
use crate::host::{self, Cores, Process};
use crate::load::MOST_CONNECTIONS;
use crate::results::Table;

/// One run of `berth bench`.
pub struct Bench<'a> {
    pub args: &'a Args,
    pub cores: Cores,
    pub guests: Guests,
    /// What outlives a run is under this folder.
    pub home: PathBuf,
    pub registered: &'a [Registration],
    versions: Mutex<BTreeMap<String, String>>,
    /// Outlives the run, because a language runtime takes most of a minute to compile.
    pub compiled: PathBuf,
    scratch: TempDir,
    started: Instant,
}

impl<'a> Bench<'a> {
    /// Prepares the folders, and moves this thread, with all that it starts, to the load's core.
    pub fn new(args: &'a Args, registered: &'a [Registration]) -> Result<Self> {
        let cache = cache_folder()?;
        let home = cache.join("bench");
        let compiled = home.join("compiled");
        fs::create_dir_all(&compiled)
            .with_context(|| format!("cannot create {}", compiled.display()))?;
        // On the same file system as `compiled`, so that a server can rename files into it.
        let scratch = TempDir::with_prefix_in("run-", &home)?;
        host::clean_up_on_interrupt(scratch.path().to_owned())?;

        // An overloaded server has thousands of connections open, and a stall here would count against it.
        descriptors::raise_limit().context("cannot raise the limit on open files")?;
        descriptors::size_table(2 * MOST_CONNECTIONS);

        let cores = Cores::allowed()?;
        cores.load().pin_this_thread()?;
        let guests = args.guests.clone().unwrap_or_else(|| cache.join("guests"));
        let sources = scratch.path().join("sources");
        Ok(Self {
            args,
            guests: Guests::new(guests, (!args.no_build).then_some(&sources), cores.all())?,
            cores,
            home,
            registered,
            versions: Mutex::default(),
            compiled,
            scratch,
            started: Instant::now(),
        })
    }

    /// The length of one timed run, unless the user chose another.
    pub fn duration_or(&self, seconds: u64) -> Duration {
        self.args.duration.unwrap_or(Duration::from_secs(seconds))
    }

    /// The number of rounds, unless the user chose another.
    pub fn rounds_or(&self, rounds: u32) -> u32 {
        self.args.rounds.unwrap_or(rounds)
    }

    /// An empty folder that is removed on drop, or with the run if that is interrupted.
    pub fn folder(&self) -> Result<TempDir> {
        TempDir::new_in(self.scratch.path()).context("cannot create a temporary folder")
    }

    /// The backends that the user chose, for a suite that runs them in this process. With no choice
    /// they are all the Wasm ones that work on this host, and `table` is told of the others.
    pub fn registrations(&self, table: &mut Table) -> Result<Vec<&Registration>> {
        let options = Options::new(Kernel::probe(&[]), 1).into();
        let check = |backend: &'a Registration| {
            let refused =
                |reason| anyhow!("cannot measure the backend `{}`: {reason}", backend.name);
            (backend.open)(&options).map(|_| backend).map_err(refused)
        };
        let find = |name: &String| {
            let found = self.registered.iter().find(|backend| backend.name == name);
            check(found.with_context(|| format!("there is no backend `{name}`"))?)
        };
        match &self.args.backends()[..] {
            [] => Ok(self
                .registered
                .iter()
                .filter(|backend| backend.takes == Format::Wasm && !backend.is_apart)
                .filter_map(|backend| {
                    check(backend).map_err(|error| table.note(format!("{error}."))).ok()
                })
                .collect()),
            names => names.iter().map(find).collect(),
        }
    }

    /// What `program` says its version is, if it is on the PATH. The results will name it.
    pub fn version_of(&self, program: &str) -> Option<String> {
        let mut command = Command::new(program);
        command.arg("--version");
        let output = Process::output(command, self.cores.load()).ok()?;
        let version = output.split_whitespace().take(2).collect::<Vec<_>>().join(" ");
        self.versions
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(program.into(), version.clone());
        Some(version)
    }

    pub fn versions(&self) -> BTreeMap<String, String> {
        self.versions.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Says on stderr what is about to happen. On a terminal, each step replaces the last.
    pub fn progress(&self, step: impl Display) {
        let line = format!("[{:>4}s] {step}", self.started.elapsed().as_secs());
        let _ = if stderr().is_terminal() {
            write!(stderr(), "\x1b[K{line:.78}\r")
        } else {
            writeln!(stderr(), "{line}")
        };
    }

    pub fn clear_progress(&self) {
        if stderr().is_terminal() {
            let _ = write!(stderr(), "\x1b[K");
        }
    }
}

fn cache_folder() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let base = variable("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| env::home_dir().map(|home| home.join(".cache")))
        .context("no cache folder: set HOME or XDG_CACHE_HOME")?;
    Ok(std::path::absolute(base)?.join("berth"))
}
