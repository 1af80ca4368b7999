//! What the server tells its operator: logs, traces, metrics and recent percentiles.

mod function_log;
mod guest_log;
pub mod logging;
pub mod metrics;
mod otlp;
mod recorder;
mod request_id;
mod series;
pub mod stats;
pub mod trace;
mod window;

pub use self::function_log::{FunctionLog, LogEntry};
pub use self::guest_log::GuestLog;
pub use self::recorder::{Phases, Recorder, WorkerRecorder};
pub use self::request_id::RequestId;
pub use self::series::Series;
