//! The command line of `berth bench`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use http::uri::PathAndQuery;
use http::{HeaderName, HeaderValue, Method, Uri};

use crate::Suite;

/// What to measure, for how long, and where the results go.
#[derive(Clone, Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,

    /// What to measure [default: standard, or workloads if any is named]
    #[arg(value_enum)]
    suite: Option<Suite>,

    /// Backends to measure [default: all where they are compared, else the server's default]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    backends: Vec<String>,

    /// hello, html, xml, jpeg, sha256, classify, python, javascript, or all [default: by suite]
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with = "own")]
    pub(crate) workloads: Vec<String>,

    /// Length of one timed run, such as 5s [default: a few seconds, by suite]
    #[arg(long, value_parser = parse_duration)]
    pub(crate) duration: Option<Duration>,

    /// How often each timed run is repeated [default: a few times, by suite]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub(crate) rounds: Option<u32>,

    /// Where report.html and results.json go [default: a new folder in ~/.cache/berth/bench/runs]
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,

    /// Print the results as JSON
    #[arg(long)]
    pub(crate) json: bool,

    /// workloads, soak: connections in the closed loop [default: by workload, and else 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..), help_heading = "Suites")]
    pub(crate) connections: Option<u16>,

    /// workloads: send this many requests a second in an open loop, in place of wrk's closed one
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000), help_heading = "Suites")]
    pub(crate) rate: Option<u32>,

    /// sweep: the p99 to meet
    #[arg(long, value_name = "DURATION", default_value = "5ms", value_parser = humantime::parse_duration, help_heading = "Suites")]
    pub(crate) p99: Duration,

    /// functions, dashboard: how many to deploy
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(2..), help_heading = "Suites")]
    pub(crate) functions: u32,

    /// density: the most to start [default: 256000 that have answered, and 100000 that wait]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..), help_heading = "Suites")]
    pub(crate) sandboxes: Option<u32>,

    /// memory: how many requests to send after the warm-up
    #[arg(long, value_name = "N", default_value_t = 1_000_000, help_heading = "Suites")]
    pub(crate) requests: u64,

    /// soak: what its random choices follow from
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Suites")]
    pub(crate) seed: u64,

    #[command(flatten)]
    pub(crate) own: Own,

    /// Where the workloads are built [default: ~/.cache/berth/guests]
    #[arg(long, value_name = "DIR", env = "BERTH_GUESTS", help_heading = "Building")]
    pub(crate) guests: Option<PathBuf>,

    /// Use the workloads there as they are, on a machine with no toolchain
    #[arg(long, help_heading = "Building")]
    pub(crate) no_build: bool,
}

/// The user's own function or server, and the request to send it.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Your own function", group = clap::ArgGroup::new("own").args(["function", "url"]))]
pub(crate) struct Own {
    /// A component to measure in place of the workloads
    #[arg(long, value_name = "FILE")]
    pub function: Option<PathBuf>,
    /// A running server of yours to measure, in place of starting any
    #[arg(long, conflicts_with_all = ["backends", "path"])]
    pub url: Option<Uri>,
    /// The path and query to ask the function for [default: /]
    #[arg(long, requires = "function", value_parser = parse_path)]
    pub path: Option<PathAndQuery>,
    /// [default: POST with a body, else GET]
    #[arg(long, requires = "own")]
    pub method: Option<Method>,
    /// A header to send
    #[arg(long, short = 'H', value_name = "NAME: VALUE", requires = "own", value_parser = parse_header)]
    pub header: Vec<(HeaderName, HeaderValue)>,
    /// The body to send
    #[arg(long, value_name = "FILE", requires = "own")]
    pub body: Option<PathBuf>,
    /// The body that every answer must have
    #[arg(long, value_name = "FILE", requires = "own")]
    pub expect: Option<PathBuf>,
}

#[derive(Clone, Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Say which figures of two runs differ by more than their noise
    #[command(after_help = "Example:\n  berth bench compare before after")]
    Compare {
        /// The earlier run's folder, or its results.json
        old: PathBuf,
        /// The later run's
        new: PathBuf,
        /// The least change that counts, since runs differ by more than their own rounds do
        #[arg(long, value_name = "PERCENT", default_value_t = 5.0)]
        threshold: f64,
        /// Also list the figures that did not change
        #[arg(long)]
        all: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    #[command(name = crate::servers::hyper::COMMAND, hide = true)]
    Hyper { answer: PathBuf },
    #[command(name = crate::suites::density::COMMAND, hide = true)]
    Hold { backend: String, sandboxes: usize, artifact: PathBuf, answer: Option<PathBuf> },
    #[command(name = crate::host::TETHERED, hide = true)]
    Tethered {
        parent: i32,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

impl Args {
    pub(crate) fn suite(&self) -> Suite {
        let named = !self.workloads.is_empty() || self.own.is_given() || self.rate.is_some();
        self.suite.unwrap_or(if named { Suite::Workloads } else { Suite::Standard })
    }

    /// The backends that the user named, less the model that no server has.
    pub(crate) fn backends(&self) -> Vec<String> {
        self.backends.iter().filter(|name| *name != crate::suites::MODEL.name).cloned().collect()
    }

    pub(crate) fn names_the_model(&self) -> bool {
        self.backends().len() < self.backends.len()
    }
}

impl Own {
    pub fn is_given(&self) -> bool {
        self.function.is_some() || self.url.is_some()
    }
}

fn parse_path(text: &str) -> Result<PathAndQuery, &'static str> {
    text.parse()
        .ok()
        .filter(|_| text.starts_with('/'))
        .ok_or("it must begin with a slash, and have no spaces")
}

fn parse_header(text: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    let parse =
        |(name, value): (&str, &str)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?));
    text.split_once(':').and_then(parse).ok_or("write it as 'Name: value'")
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if (Duration::from_millis(100)..=Duration::from_secs(24 * 3600)).contains(&duration) {
        Ok(duration)
    } else {
        Err("a run must last from 100ms to a day".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_needs_a_unit_and_a_sensible_length() {
        assert_eq!(parse_duration("5s"), Ok(Duration::from_secs(5)));
        for text in ["5", "0s", "25h", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
