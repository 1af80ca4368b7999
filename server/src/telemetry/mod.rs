//! What the server tells its operator: logs, traces, metrics and recent percentiles.

mod guest_log;
pub mod logging;
pub mod metrics;
mod otlp;
mod recorder;
mod request_id;
pub mod stats;
pub mod trace;
mod window;

pub use self::guest_log::GuestLog;
pub use self::recorder::{Phases, Recorder, Series, WorkerRecorder};
pub use self::request_id::RequestId;
