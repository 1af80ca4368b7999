//! Reports how well a guest can tell the time.

use std::hint::black_box;
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::abi::host;
use crate::call::Call;

/// Outlasts several slices on any processor.
fn work() {
    (0..30_000_000_u32).fold(1_u32, |state, step| black_box(state.wrapping_mul(3) ^ step));
}

/// In nanoseconds: how long some work seemed to take, then a sleep of `us` microseconds, and the time of day.
pub async fn read(call: Call) {
    let start = Instant::now();
    work();
    let worked = Instant::now();
    host::sleep(Duration::from_micros(call.arg("us"))).await;
    let times = [worked - start, worked.elapsed(), UNIX_EPOCH.elapsed().expect("a time")];
    call.reply(&times.map(|time| time.as_nanos().to_string()).join(" ")).await;
}

/// Whether each kind of short timer is seen to have fired after some work, and then after a wait for both.
#[cfg(all(target_env = "p2", not(feature = "p3")))]
pub async fn timers(call: Call) {
    use wasip2::clocks::monotonic_clock::{now, subscribe_duration, subscribe_instant};
    // The clock may step meanwhile, and an instant that has passed makes another kind of timer.
    let ahead = loop {
        let due = now() + 1000;
        let timer = subscribe_instant(due);
        if now() < due {
            break timer;
        }
    };
    let timers = [subscribe_duration(1000), ahead];
    let fired = || timers.each_ref().map(|timer| timer.ready());
    work();
    let after_work = fired();
    timers.iter().for_each(|timer| timer.block());
    call.reply(&format!("{after_work:?} {:?}", fired())).await;
}
