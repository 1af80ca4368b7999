//! The command line of `berth bench`.

use std::path::PathBuf;
use std::time::Duration;

/// What to measure, for how long, and where the results go.
#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// The suite to run
    #[arg(default_value = "workloads")]
    pub suite: String,

    /// Backends to measure [default: all that are available]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub backends: Vec<String>,

    /// Workloads to measure [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub workloads: Vec<String>,

    /// Length of one timed run
    #[arg(long, default_value = "3s", value_parser = humantime::parse_duration)]
    pub duration: Duration,

    /// How many times each timed run is repeated
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub rounds: u32,

    /// Write results.json into this folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,

    /// Print the results as JSON
    #[arg(long)]
    pub json: bool,

    /// The folder of built guests
    #[arg(long, value_name = "DIR", env = "BERTH_GUESTS")]
    pub guests: Option<PathBuf>,
}
