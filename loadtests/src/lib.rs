//! The benchmarks behind `berth bench`.
//!
//! A suite starts `servers`, sends them `load`, watches them through `host`, and returns tables of
//! `results`. Load only ever goes to loopback servers that the run itself started.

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

use std::io::Write;

use anyhow::Context;

use bench::Bench;
use results::Report;

/// Runs the chosen suites and prints their results.
///
/// The current executable must be `berth`, since it is also the server under test. The calling
/// thread is pinned to one core, and an interrupt ends the whole process.
pub fn run(args: &Args) -> anyhow::Result<()> {
    if let Some(out) = &args.out {
        std::fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    }
    let bench = Bench::new(args)?;
    let mut report = Report::new(host::Machine::describe(&bench.cores));
    let mut stdout = std::io::stdout();
    if !args.json {
        writeln!(stdout, "{}", report.machine)?;
    }
    for (suite, measure) in args.suite.parts() {
        let tables = measure(&bench).with_context(|| format!("the {suite} suite failed"))?;
        if !args.json {
            for table in &tables {
                write!(stdout, "\n{table}")?;
            }
        }
        report.suites.insert(suite.to_string(), tables);
        // Saved after every suite, so that a later failure loses nothing.
        if let Some(out) = &args.out {
            report.save(out)?;
        }
    }
    if args.json {
        writeln!(stdout, "{}", report.to_json()?)?;
    }
    Ok(())
}
