//! One guest's hold on a processor, and which of the ways in it can take.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::context::{Context, RAX};
use super::switch::{self, Stop, Way};
use super::{Call, signals};

thread_local! {
    /// The last run on this thread. The base of `gs` and the x87 registers are still that guest's.
    static LAST_TURN: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
}

pub(super) struct Processor {
    pub context: Box<Context>,
    /// Its own number, and how often it has run.
    turn: (u64, u64),
    is_in_call: bool,
    /// The way back from a runtime call, and the way into any state.
    ways: [Way; 2],
}

impl Processor {
    pub fn new(context: Box<Context>, ways: [Way; 2]) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(1);
        Self { context, turn: (MADE.fetch_add(1, Relaxed), 0), is_in_call: false, ways }
    }

    /// Runs the guest until it stops. If another has had the thread since its last run, `take_over` comes first.
    ///
    /// # Safety
    /// The ways and the context must be those of verified code, whose memory the caller holds alone and has no
    /// reference into. After `take_over`, the thread must have all else that this code relies on.
    // Inlined, so that the processor's stack of return addresses stays in step across a runtime call.
    #[inline(always)]
    pub unsafe fn run(&mut self, take_over: impl FnOnce()) -> Result<Call, Stop> {
        let is_warm = LAST_TURN.get() == self.turn;
        if !is_warm {
            signals::prepare_thread();
            if self.is_in_call {
                self.context.clear_all_but_callee_saved();
            }
            take_over();
        }
        self.turn.1 += 1;
        LAST_TURN.set(self.turn);
        let way = self.ways[usize::from(!(is_warm && self.is_in_call))];
        // SAFETY: the caller vouches for the guest. The thread is prepared for its signals, and the quick way is
        // taken only from a call that was this thread's last run.
        let exit = unsafe { switch::enter(&mut self.context, way) };
        self.is_in_call = exit.is_ok();
        exit
    }

    #[cfg(test)]
    pub fn restart(&mut self, context: Box<Context>) {
        (self.context, self.is_in_call) = (context, false);
    }

    pub fn answer(&mut self, errno: u16) {
        self.context.registers[RAX] = errno.into();
    }
}
