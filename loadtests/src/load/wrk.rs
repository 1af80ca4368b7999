//! Closed-loop load through wrk, for the rates that throughput figures need.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::TempDir;

use super::{Clients, Run, Tally, Target};
use crate::bench::Bench;
use crate::host::{CoreSet, Process, tethered};

const SCRIPT: &str = include_str!("../../wrk/check.lua");

/// One thread of wrk on the load's core, with a script that checks every answer.
pub struct Wrk {
    folder: TempDir,
    cores: CoreSet,
}

/// What the script reports.
#[derive(Deserialize)]
struct Summary {
    ok: u64,
    refused: u64,
    wrong: u64,
    errors: u64,
    elapsed_us: u64,
    /// Microseconds, and how many requests took them.
    latencies: Vec<(u64, u64)>,
}

impl Wrk {
    /// Checks that wrk is installed.
    pub fn find(bench: &Bench) -> Result<Self> {
        let version = bench.version_of("wrk");
        version.context(
            "this suite needs wrk on the PATH: install it, on Debian with `apt install wrk`",
        )?;
        let folder = bench.folder()?;
        fs::write(folder.path().join("check.lua"), SCRIPT)?;
        Ok(Self { folder, cores: bench.cores.load() })
    }

    /// Goes round `targets`, which differ only in their paths, for `duration` in whole seconds.
    pub fn run(&self, targets: &[Target], connections: usize, duration: Duration) -> Result<Run> {
        let target @ Target { call, .. } = targets.first().context("no request to send")?;
        let mut command = tethered("wrk");
        command.current_dir(self.folder.path()).args(["-t1", "--timeout=30s", "-s", "check.lua"]);
        command.args([
            format!("-c{connections}"),
            format!("-d{}s", duration.as_millis().div_ceil(1000)),
        ]);
        for (name, value) in &call.headers {
            // Wrk knows that it need not add a host only by this spelling.
            let name = if name == "host" { "Host" } else { name.as_str() };
            command.arg("-H").arg(format!("{name}: {}", value.to_str()?));
        }
        command.args([&target.url(), "--", &format!("method={}", call.method)]);
        for (name, bytes) in [
            ("body", Some(&call.body).filter(|body| !body.is_empty())),
            ("answer", call.answer.as_ref()),
        ] {
            if let Some(bytes) = bytes {
                fs::write(self.folder.path().join(name), bytes)?;
                command.arg(format!("{name}={name}"));
            }
        }
        command.args(targets.iter().map(|target| &target.call.path).filter(|_| targets.len() > 1));
        let mut run = parse(&Process::output(command, self.cores)?)?;
        // A few slow requests in turn do not fill the run, and the unfinished one would be much of it.
        if connections == 1 && run.tally.mean_ms() >= 50.0 {
            run.throughput = 1e3 / run.tally.mean_ms();
        }
        // Wrk leaves requests behind. One more waits for those, so that the next run has the core
        // to itself, and it explains a failure better than a count can.
        let last = Clients::connect(target, 1)?.time_one_each();
        if run.tally.ok == 0 {
            last?;
        }
        ensure!(
            run.tally.ok > 0,
            "{} gave no right answer in time; try a longer --duration",
            target.url()
        );
        Ok(run)
    }
}

fn parse(output: &str) -> Result<Run> {
    let line = output.lines().rfind(|line| line.starts_with('{'));
    let summary = line.and_then(|line| serde_json::from_str(line).ok());
    let Summary { ok, refused, wrong, errors, elapsed_us, latencies } =
        summary.with_context(|| format!("wrk gave no result: {}", output.trim()))?;
    // Wrk times refusals and errors too, which are quick for the wrong reason.
    let mut tally =
        Tally::of_latencies(if refused + wrong + errors == 0 { latencies } else { Vec::new() });
    (tally.ok, tally.refused, tally.wrong, tally.errors) = (ok, refused, wrong, errors + wrong);
    Ok(Run { tally, throughput: ok as f64 * 1e6 / elapsed_us as f64 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_right_answers_count_as_throughput() {
        let output = r#"Requests/sec:    500.00
{"ok":600,"refused":300,"wrong":60,"errors":40,"elapsed_us":2000000,"latencies":[[1000,990],[8000,10]]}
"#;
        let Run { tally, throughput } = parse(output).unwrap();
        assert_eq!((throughput, tally.refused, tally.errors), (300.0, 300, 100));
        assert!(tally.mean_ms().is_nan());
        let clean = output.replace(r#"300,"wrong":60,"errors":40"#, r#"0,"wrong":0,"errors":0"#);
        let tally = parse(&clean).unwrap().tally;
        assert_eq!([0.99, 0.999].map(|quantile| tally.latency_ms(quantile).round()), [1.0, 8.0]);
    }

    #[test]
    fn a_failure_is_reported_in_wrks_words() {
        let error = parse("unable to connect\n").err().unwrap();
        assert!(error.to_string().ends_with("unable to connect"));
    }
}
