//! Finds what works for this user on this host, by setting up what a server would.

mod features;
mod files;
mod finding;
mod limits;
mod runtime;
mod speculation;

pub use self::finding::{Finding, Status};
use crate::config::Config;
use crate::serve::Host;

/// In the order of the report. A new check is one more line here.
const CHECKS: &[fn(&Host) -> Vec<Finding>] = &[
    runtime::backends,
    runtime::compiler,
    runtime::workers,
    runtime::rewind,
    features::all,
    files::all,
    limits::all,
    speculation::all,
];

/// Changes nothing outside this process, so it may run beside a server.
pub fn examine(config: Config) -> anyhow::Result<Vec<Finding>> {
    let host = Host::open(config.into())?;
    // A bad `outbound.ca_file` is a fault of the configuration, and no check should be blamed for it.
    host.trial_system()?;
    Ok(CHECKS.iter().flat_map(|check| check(&host)).collect())
}
