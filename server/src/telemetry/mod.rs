//! What the server tells its operator: logs, traces, metrics and the recent past.

mod function_log;
mod guest_log;
mod interval;
pub mod logging;
pub mod metrics;
mod notable;
mod otlp;
mod recorder;
mod request_id;
mod series;
pub mod stats;
pub mod timeline;
pub mod trace;
mod window;

pub use self::function_log::{Excerpt, FunctionLog, LogEntry};
pub use self::guest_log::GuestLog;
pub use self::notable::{Ending, Heading, Notable, NotableRequests};
pub use self::recorder::{Phases, Recorder, WorkerRecorder};
pub use self::request_id::RequestId;
pub use self::series::{Series, TenantSeries};
