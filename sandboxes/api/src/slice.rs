//! Whether this thread's current slice is over. The worker's timer says so, and backends ask.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

thread_local! {
    // Constant and without a destructor, so that a signal handler may use it.
    static EXPIRED: AtomicBool = const { AtomicBool::new(false) };
}

/// Starts a new slice.
pub fn begin() {
    EXPIRED.with(|expired| expired.store(false, Relaxed));
}

/// Ends the slice. Safe to call from a signal handler.
pub fn expire() {
    EXPIRED.with(|expired| expired.store(true, Relaxed));
}

/// Whether whatever runs on this thread should yield now.
// Never inlined: a caller on a fiber can resume on another thread, and must not reuse the address
// of the first thread's flag.
#[inline(never)]
pub fn expired() -> bool {
    EXPIRED.with(|expired| expired.load(Relaxed))
}
