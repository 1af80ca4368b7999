//! Between our files' types and those of `wasi:filesystem` 0.2.

use wasmtime_wasi::p2::bindings::clocks::wall_clock::Datetime;
use wasmtime_wasi::p2::bindings::filesystem::types;

conversions!(again: ErrorCode::WouldBlock, unknown: DescriptorType::Unknown);

fn time(time: Duration) -> Datetime {
    Datetime { seconds: time.as_secs(), nanoseconds: time.subsec_nanos() }
}

fn duration(Datetime { seconds, nanoseconds }: Datetime) -> Option<Duration> {
    (nanoseconds < 1_000_000_000).then(|| Duration::new(seconds, nanoseconds))
}
