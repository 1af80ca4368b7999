//! Closed-loop load through wrk, for the rates that throughput figures need.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::TempDir;

use super::{Clients, Target};
use crate::bench::Bench;
use crate::host::{CoreSet, Process};

const SCRIPT: &str = include_str!("../../wrk/check.lua");

/// `wrk -t1 -c32` on the load's core, with a script that checks every answer.
pub struct Wrk {
    script: PathBuf,
    cores: CoreSet,
    _folder: TempDir,
}

/// What the script reports.
#[derive(Debug, Deserialize)]
pub struct WrkRun {
    pub ok: u64,
    pub refused: u64,
    pub errors: u64,
    elapsed_us: u64,
    pub p50_us: u64,
    pub p99_us: u64,
}

impl Wrk {
    /// Checks that wrk is installed.
    pub fn find(bench: &Bench) -> Result<Self> {
        let cores = bench.cores.load();
        let mut version = Command::new("wrk");
        version.arg("--version");
        Process::output(version, cores).context(
            "this suite needs wrk on the PATH: install it, on Debian with `apt install wrk`",
        )?;
        let folder = bench.folder()?;
        let script = folder.path().join("check.lua");
        std::fs::write(&script, SCRIPT)?;
        Ok(Self { script, cores, _folder: folder })
    }

    /// Goes round `targets`, which have one server and one answer, for `duration` in whole seconds.
    pub fn run(&self, targets: &[Target], duration: Duration) -> Result<WrkRun> {
        let target = targets.first().context("no request to send")?;
        let seconds = duration.as_millis().div_ceil(1000);
        let mut command = Command::new("wrk");
        command
            .args(["-t1", "-c32", "--timeout=10s", &format!("-d{seconds}s")])
            .arg("-s")
            .arg(&self.script)
            .args([&target.url(), "--", target.answer])
            .args(targets.iter().map(|target| &target.path).filter(|_| targets.len() > 1));
        let run = WrkRun::parse(&Process::output(command, self.cores)?)?;
        // wrk leaves requests behind. One more waits for those, so that the next run has the core
        // to itself, and it explains a wrong answer better than a count can.
        Clients::connect(target, 1)?.time_one_each()?;
        ensure!(run.ok > 0, "{} gave no right answer: {run:?}", target.url());
        Ok(run)
    }
}

impl WrkRun {
    fn parse(output: &str) -> Result<Self> {
        let line = output.lines().rfind(|line| line.starts_with('{'));
        line.and_then(|line| serde_json::from_str(line).ok())
            .with_context(|| format!("wrk gave no result: {}", output.trim()))
    }

    /// Right answers per second.
    pub fn throughput(&self) -> f64 {
        self.ok as f64 * 1e6 / self.elapsed_us as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_right_answers_count_as_throughput() {
        let output = r#"Requests/sec:    500.00
{"ok":600,"refused":300,"errors":100,"elapsed_us":2000000,"p50_us":90,"p99_us":400}
"#;
        assert_eq!(WrkRun::parse(output).unwrap().throughput(), 300.0);
    }

    #[test]
    fn a_failure_is_reported_in_wrks_words() {
        let error = WrkRun::parse("unable to connect\n").unwrap_err();
        assert!(error.to_string().ends_with("unable to connect"));
    }
}
