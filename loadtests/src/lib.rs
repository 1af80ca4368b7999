//! The benchmarks behind `berth bench`.
//!
//! A suite starts `servers`, sends them `load`, watches them through `host`, and returns tables of
//! `results`. Load goes only to loopback servers that the run started, unless the user names a `--url`.

#![forbid(unsafe_code)]

mod args;
mod bench;
mod guests;
mod host;
mod load;
mod results;
mod servers;
mod suites;

pub use args::Args;
pub use suites::Suite;

use std::io::{Write, stdout};

use anyhow::{Context, Result};
use berth_sandbox::Registration;

use args::Command;
use bench::Bench;
use results::Report;

/// Runs the chosen suites on the `registered` backends, and prints their results.
///
/// The current executable must be `berth`, since it is also the server under test. The calling
/// thread is pinned to one core, and an interrupt ends the whole process.
pub fn run(args: &Args, registered: &[Registration]) -> Result<()> {
    match &args.command {
        None => measure(args, registered),
        Some(Command::Compare { old, new, threshold, all, json }) => {
            let table = results::compare(old, new, *threshold, *all)?;
            let text = if *json {
                serde_json::to_string_pretty(&table)? + "\n"
            } else {
                table.to_string()
            };
            Ok(stdout().write_all(text.as_bytes())?)
        }
        Some(Command::Hyper { answer }) => servers::hyper::run(answer),
        Some(Command::Hold { backend, sandboxes, artifact, answer }) => {
            let found = registered.iter().find(|known| known.name == backend);
            let found = found.with_context(|| format!("there is no backend `{backend}`"))?;
            suites::density::hold(found, *sandboxes, artifact, answer.as_deref())
        }
        Some(Command::Tethered { parent, command }) => host::run_tethered(*parent, command),
    }
}

fn measure(args: &Args, registered: &[Registration]) -> Result<()> {
    let parts = args.suite().parts(args)?;
    let bench = Bench::new(args, registered)?;
    let mut report = Report::new(host::Machine::describe(&bench.cores));
    let out = args
        .out
        .clone()
        .unwrap_or_else(|| bench.home.join("runs").join(report.started.replace(':', "")));
    std::fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
    if !args.json {
        writeln!(stdout(), "{}", report.machine)?;
    }
    for (suite, measure) in parts {
        let tables = measure(&bench);
        bench.clear_progress();
        let tables = tables.with_context(|| format!("the {suite} suite failed"))?;
        if !args.json {
            tables.iter().try_for_each(|table| write!(stdout(), "\n{table}"))?;
        }
        report.suites.push((suite.to_string(), tables));
        report.versions = bench.versions();
        // Saved after every suite, so that a later failure loses nothing.
        report.save(&out)?;
    }
    let last = if args.json {
        report.to_json()?
    } else {
        format!("\nThe report is {}", out.join("report.html").display())
    };
    Ok(writeln!(stdout(), "{last}")?)
}
