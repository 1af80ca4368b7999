//! The benchmarks behind `berth bench`.

#![forbid(unsafe_code)]

mod args;

pub use args::Args;

/// Runs the chosen suites and prints their results.
pub fn run(_args: &Args) -> anyhow::Result<()> {
    anyhow::bail!("no suite is available yet")
}
