//! Whether this thread's current slice is over. The worker's timer says so, and backends ask.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{io, mem, ptr};

/// The signals that a fault raises, which must reach the thread that caused it.
const FAULTS: [c_int; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGTRAP,
    libc::SIGSYS,
    libc::SIGABRT,
];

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

/// The timer's signal. Its handler must run on the thread's stack for signals.
pub fn signal() -> c_int {
    libc::SIGRTMIN()
}

/// Blocks every asynchronous signal but the timer's on this thread, for good: their handlers would run on a
/// guest's stack.
pub fn block_other_signals() -> io::Result<()> {
    // SAFETY: the set is plain data for which zeros are valid, and it outlives the calls.
    let errno = unsafe {
        let mut blocked: libc::sigset_t = mem::zeroed();
        libc::sigfillset(&mut blocked);
        for open in FAULTS.into_iter().chain([signal()]) {
            libc::sigdelset(&mut blocked, open);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, ptr::null_mut())
    };
    if errno == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(errno)) }
}

/// The registers of the thread that the timer's signal stopped, which it goes on with.
pub struct Interrupted(*mut c_void);

impl Interrupted {
    /// # Safety
    /// `context` must be the third argument of the running signal handler, which the result must not outlive.
    pub unsafe fn new(context: *mut c_void) -> Self {
        Self(context)
    }

    /// It is a `ucontext_t`.
    pub fn as_ptr(&mut self) -> *mut c_void {
        self.0
    }
}
