//! Between our files' types and those of `wasi:filesystem` 0.3.

use wasmtime_wasi::p3::bindings::clocks::system_clock::Instant;
use wasmtime_wasi::p3::bindings::filesystem::types;

conversions!(again: ErrorCode::Busy, unknown: DescriptorType::Other(None));

fn time(time: Duration) -> Instant {
    let seconds = time.as_secs().try_into().unwrap_or(i64::MAX);
    Instant { seconds, nanoseconds: time.subsec_nanos() }
}

/// There is none for a time before 1970.
fn duration(Instant { seconds, nanoseconds }: Instant) -> Option<Duration> {
    let seconds = seconds.try_into().ok().filter(|_| nanoseconds < 1_000_000_000)?;
    Some(Duration::new(seconds, nanoseconds))
}
