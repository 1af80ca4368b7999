//! The timer signal that ends each slice. A sleeping thread would be late whenever the cores are busy.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{io, mem, ptr};

use crate::slice::{self, Interrupted};

thread_local! {
    // Constant and without a destructor, so that the handler may use it.
    static STATE: Cell<*const State> = const { Cell::new(ptr::null()) };
}

struct State {
    timer: libc::timer_t,
    interrupt: Box<dyn Fn(&mut Interrupted)>,
    armed: AtomicBool,
    /// Whether guests are being run now, and whether any was since the last tick.
    busy: AtomicBool,
    used: AtomicBool,
}

/// This thread's timer. It keeps ticking from one guest to the next, since arming it costs a system
/// call, and stops by itself after a whole period without one.
pub struct Tick {
    state: Rc<State>,
    period: Duration,
}

impl Tick {
    /// Also blocks every other asynchronous signal on this thread. The signal's handler calls `interrupt`,
    /// which must therefore neither lock nor allocate.
    pub fn install(
        period: Duration,
        interrupt: impl Fn(&mut Interrupted) + 'static,
    ) -> io::Result<Self> {
        slice::block_other_signals()?;
        let signal = slice::signal();
        let mut timer = ptr::null_mut();
        // SAFETY: both structures are plain data for which zeros are valid, and they outlive
        // the calls that read them. `on_tick` does only what a signal handler may.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = on_tick as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
            check(libc::sigaction(signal, &action, ptr::null_mut()))?;

            let mut event: libc::sigevent = mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = signal;
            event.sigev_notify_thread_id = libc::gettid();
            check(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer))?;
        }
        let state = Rc::new(State {
            timer,
            interrupt: Box::new(interrupt),
            armed: false.into(),
            busy: false.into(),
            used: false.into(),
        });
        STATE.set(Rc::as_ptr(&state));
        Ok(Self { state, period })
    }

    /// Runs `guests`, with a tick due within one period.
    pub fn during<T>(&self, guests: impl FnOnce() -> T) -> T {
        let state = &self.state;
        state.busy.store(true, SeqCst);
        state.used.store(true, SeqCst);
        if !state.armed.load(SeqCst) {
            state.set_period(self.period);
        }
        let result = guests();
        state.busy.store(false, SeqCst);
        result
    }

    /// Stops it at once, until the next guest.
    pub fn rest(&self) {
        if self.state.armed.load(SeqCst) {
            self.state.set_period(Duration::ZERO);
        }
    }
}

impl Drop for Tick {
    fn drop(&mut self) {
        STATE.set(ptr::null());
        // SAFETY: the timer is ours, and the handler can no longer reach it.
        unsafe { libc::timer_delete(self.state.timer) };
    }
}

impl State {
    /// A period of zero stops the timer.
    fn set_period(&self, period: Duration) {
        self.armed.store(!period.is_zero(), SeqCst);
        let time = libc::timespec {
            tv_sec: period.as_secs().cast_signed(),
            tv_nsec: period.subsec_nanos().into(),
        };
        // SAFETY: the timer lives as long as `self`, and the call is safe in a signal handler. With a
        // live timer and a valid time it cannot fail, so it leaves `errno` alone.
        unsafe {
            libc::timer_settime(
                self.timer,
                0,
                &libc::itimerspec { it_interval: time, it_value: time },
                ptr::null_mut(),
            )
        };
    }
}

unsafe extern "C" fn on_tick(_: c_int, _: *mut libc::siginfo_t, thread: *mut c_void) {
    // SAFETY: the pointer is set only while this thread's `Tick` is alive, and a `Tick` cannot leave
    // its thread, so it cannot be dropped while this handler runs.
    let Some(state) = (unsafe { STATE.get().as_ref() }) else { return };
    slice::expire();
    if state.busy.load(SeqCst) {
        // SAFETY: the kernel passed this handler the pointer.
        (state.interrupt)(&mut unsafe { Interrupted::new(thread) });
    } else if !state.used.swap(false, SeqCst) {
        state.set_period(Duration::ZERO);
    }
}

fn check(result: c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
