//! Sends log records to standard error, and spans to a collector if there is one.

use std::io::{self, IsTerminal};

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

use super::{otlp, trace};
use crate::config::{Format, Level, Log};

/// Records beyond this are dropped and counted: a slow reader of the log must not stall a worker.
const BUFFERED_RECORDS: usize = 4096;

/// Dropping it flushes both.
pub struct Logging {
    pub dropped: ErrorCounter,
    traces: Option<SdkTracerProvider>,
    _writer: WorkerGuard,
}

impl Logging {
    pub fn start(config: &Log) -> anyhow::Result<Self> {
        let level = match config.level {
            Level::Error => LevelFilter::ERROR,
            Level::Warn => LevelFilter::WARN,
            Level::Info => LevelFilter::INFO,
            Level::Debug => LevelFilter::DEBUG,
            Level::Trace => LevelFilter::TRACE,
        };
        // Libraries are kept to warnings: below that, Wasmtime logs the arguments of host calls.
        let wanted = Targets::new()
            .with_default(level.min(LevelFilter::WARN))
            .with_target("berth", level)
            .with_target("berth::access", LevelFilter::INFO);
        let (writer, guard) = NonBlockingBuilder::default()
            .buffered_lines_limit(BUFFERED_RECORDS)
            .thread_name("log")
            .finish(io::stderr());
        let dropped = writer.error_counter();
        let records = fmt::layer().with_writer(writer);
        let records = match config.format {
            Format::Text => records.with_ansi(io::stderr().is_terminal()).boxed(),
            Format::Json => records.json().flatten_event(true).with_span_list(false).boxed(),
        };

        let traces = config.otlp_url.as_deref().map(otlp::provider).transpose()?;
        let mut layers = vec![records.with_filter(wanted).boxed()];
        layers.extend(traces.as_ref().map(|provider| {
            let requests = Targets::new().with_target(trace::TARGET, LevelFilter::DEBUG);
            let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("berth"));
            layer.with_location(false).with_threads(false).with_filter(requests).boxed()
        }));
        tracing_subscriber::registry().with(layers).try_init()?;
        Ok(Self { dropped, traces, _writer: guard })
    }
}

impl Drop for Logging {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.traces.as_ref().map(SdkTracerProvider::shutdown) {
            tracing::warn!(%error, "cannot export the last spans");
        }
    }
}
