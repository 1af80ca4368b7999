//! Hands work to a runtime's other threads, on a host that may refuse to start one.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use berth_pool::heap::unmeasured;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

/// As [`Handle::spawn_blocking`], which panics when no thread can be started.
pub fn spawn_blocking<T: Send + 'static>(
    runtime: &Handle,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    catch_unwind(AssertUnwindSafe(|| runtime.spawn_blocking(work)))
        .map_err(|_| io::Error::new(io::ErrorKind::OutOfMemory, "no thread can be started"))
}

/// Does `work` on another thread if this one has a runtime to keep going, and waits for nothing.
pub fn in_background(work: impl FnOnce() + Send + 'static) {
    let work = unmeasured(|| Arc::new(Mutex::new(Some(work))));
    let run = move || work.lock().take().into_iter().for_each(|work| work());
    let hand_over = |runtime| unmeasured(|| spawn_blocking(&runtime, run.clone()).is_ok());
    if !Handle::try_current().is_ok_and(hand_over) {
        run();
    }
    unmeasured(|| drop(run));
}
