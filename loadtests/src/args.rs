//! The command line of `berth bench`.

use std::path::PathBuf;
use std::time::Duration;

use crate::Suite;

/// What to measure, for how long, and where the results go.
#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// What to measure
    #[arg(value_enum, default_value_t = Suite::Workloads)]
    pub suite: Suite,

    /// Backends to measure [default: all for workloads and neighbour, else the server's default]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub backends: Vec<String>,

    /// Functions for the workloads and functions suites: rust, python, javascript [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub workloads: Vec<String>,

    /// Length of one timed run, such as 5s [default: a few seconds, by suite]
    #[arg(long, value_parser = parse_duration)]
    pub duration: Option<Duration>,

    /// How often each timed run is repeated [default: a few times, by suite]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub rounds: Option<u32>,

    /// How many requests the memory suite sends after its warm-up
    #[arg(long, value_name = "N", default_value_t = 1_000_000)]
    pub requests: u64,

    /// How many functions the functions suite deploys
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(2..))]
    pub functions: u32,

    /// Write results.json into this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,

    /// Print the results as JSON
    #[arg(long)]
    pub json: bool,

    /// Where scripts/guests put the built functions [default: ~/.cache/berth/guests]
    #[arg(long, value_name = "DIR", env = "BERTH_GUESTS")]
    pub guests: Option<PathBuf>,
}

/// The upper bound keeps a run within the longest wall limit that a function may have by default.
fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if (Duration::from_millis(100)..=Duration::from_secs(240)).contains(&duration) {
        Ok(duration)
    } else {
        Err("a run must last from 100ms to 4m; use --rounds to measure for longer".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_needs_a_unit_and_a_sensible_length() {
        assert_eq!(parse_duration("5s"), Ok(Duration::from_secs(5)));
        for text in ["5", "0s", "1h", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
