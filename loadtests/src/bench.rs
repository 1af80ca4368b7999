//! What every suite of one run shares: options, cores, guests and folders.

use std::env;
use std::fmt::Display;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit, setrlimit};
use tempfile::TempDir;

use crate::Args;
use crate::guests::Guests;
use crate::host::{self, Cores};

/// One run of `berth bench`.
pub struct Bench<'a> {
    pub args: &'a Args,
    pub cores: Cores,
    pub guests: Guests,
    /// Outlives the run, because a language runtime takes most of a minute to compile.
    pub compiled: PathBuf,
    scratch: TempDir,
    started: Instant,
}

impl<'a> Bench<'a> {
    /// Prepares the folders, and moves this thread, with all that it starts, to the load's core.
    pub fn new(args: &'a Args) -> Result<Self> {
        let cache = cache_folder()?;
        let home = cache.join("bench");
        let compiled = home.join("compiled");
        fs::create_dir_all(&compiled)
            .with_context(|| format!("cannot create {}", compiled.display()))?;
        // On the same file system as `compiled`, so that a server can rename files into it.
        let scratch = TempDir::with_prefix_in("run-", &home)?;
        host::clean_up_on_interrupt(scratch.path().to_owned())?;

        // An overloaded server has thousands of connections open.
        let mut files = getrlimit(Resource::Nofile);
        files.current = files.maximum;
        setrlimit(Resource::Nofile, files).context("cannot raise the limit on open files")?;

        let cores = Cores::allowed()?;
        cores.load().pin_this_thread()?;
        Ok(Self {
            args,
            cores,
            guests: Guests::new(args.guests.clone().unwrap_or_else(|| cache.join("guests"))),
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

    /// Says on stderr what is about to happen.
    pub fn progress(&self, step: impl Display) {
        let seconds = self.started.elapsed().as_secs();
        let _ = writeln!(std::io::stderr(), "[{seconds:>4}s] {step}");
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
