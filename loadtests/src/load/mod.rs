//! Ways to send requests. All of them check every answer, and stop by themselves.

mod closed_loop;
mod connection;
mod direct;
#[cfg(test)]
mod mock;
mod open_loop;
mod tally;
mod target;
mod wrk;

pub use closed_loop::{Clients, Crowd};
pub use direct::Direct;
pub use open_loop::{MOST_CONNECTIONS, at_fixed_rate};
pub use tally::Tally;
pub use target::{Call, Endpoint, Target};
pub use wrk::Wrk;

use std::time::Duration;

/// How long the last answers are awaited after a run has stopped sending.
const GRACE: Duration = Duration::from_secs(5);

/// The outcome of one timed run.
pub struct Run {
    pub tally: Tally,
    /// Right answers per second while the load lasted. Draining a queue afterwards earns nothing.
    pub throughput: f64,
}

/// Runs `load` on the calling thread, and so on its core. Its connections close when it returns.
fn drive<T>(load: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(runtime.block_on(load))
}
