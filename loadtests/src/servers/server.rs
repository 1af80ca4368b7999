//! Starts any server with a clean environment, and waits until it says where it listens.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use tempfile::TempDir;

use crate::host::{CoreSet, Holdings, Process, Usage, tethered};
use crate::load::Endpoint;

/// Starting can include compiling a language runtime on one slow core.
pub(super) const PATIENCE: Duration = Duration::from_secs(900);

/// Variables that would change a server's settings, or slow its error paths.
const DROPPED_PREFIXES: &[&str] = &["BERTH_", "WASMTIME_", "RUST_", "TOKIO_"];

/// A running server, killed on drop.
pub struct Server {
    /// Where a request reaches it.
    pub root: Endpoint,
    // Fields drop in order: the process must end before its folder goes.
    process: Process,
    pub(super) folder: TempDir,
}

impl Server {
    /// A command for `program` that inherits none of the user's server settings.
    pub(super) fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = tethered(program);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if DROPPED_PREFIXES.iter().any(|start| text.starts_with(start)) {
                command.env_remove(&name);
            }
        }
        command
    }

    /// Runs `command` until `announced_url`, given the output so far, knows the server's URL.
    pub(super) fn start(
        mut command: Command,
        cores: CoreSet,
        folder: TempDir,
        mut announced_url: impl FnMut(&str) -> Option<String>,
    ) -> Result<Self> {
        let log = folder.path().join("output.log");
        let output = File::create(&log)?;
        command.stdout(output.try_clone()?).stderr(output);
        let process = Process::spawn(&mut command, cores)?;
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            if let Some(url) = announced_url(&read(&log)) {
                return Ok(Self { root: Endpoint::parse(&url)?, process, folder });
            }
            if let Some(status) = process.exit_status() {
                bail!("a server did not start ({status}): {}", read(&log).trim());
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        bail!("a server was not ready in {PATIENCE:?}: {}", read(&log))
    }

    /// Ends it, and keeps its folder.
    pub fn kill(self) -> TempDir {
        drop(self.process);
        self.folder
    }

    /// Waits out the requests that a client gave up on, which a peer goes on running on the shared core.
    pub fn await_idle(&self) -> Result<()> {
        let (deadline, pause) = (Instant::now() + PATIENCE, Duration::from_millis(200));
        while Instant::now() < deadline {
            let before = self.usage()?.cpu;
            std::thread::sleep(pause);
            if self.usage()?.cpu.saturating_sub(before) < pause / 4 {
                return Ok(());
            }
        }
        bail!("a server was still busy {PATIENCE:?} after its load had stopped")
    }

    pub fn usage(&self) -> Result<Usage> {
        Usage::of(&self.process)
    }

    pub fn holdings(&self) -> Result<Holdings> {
        Holdings::of(&self.process)
    }

    /// Fails if it has ended, or has logged a panic or an error. Reads all of its log.
    pub fn check_health(&self) -> Result<()> {
        let log = BufReader::new(File::open(self.folder.path().join("output.log"))?);
        let is_bad = |line: &String| line.contains("panicked") || line.contains(" ERROR ");
        let bad = log.lines().map_while(Result::ok).filter(is_bad).take(10).collect::<Vec<_>>();
        match self.process.exit_status() {
            Some(status) => bail!("the server ended ({status}): {}", bad.join("\n")),
            None if bad.is_empty() => Ok(()),
            None => bail!("the server logged: {}", bad.join("\n")),
        }
    }
}

fn read(log: &Path) -> String {
    String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned()
}
