//! Proves that a thread has written no new page, far more cheaply than a scan could.
//!
//! A page becomes private only through a fault, since slabs are kept out of huge pages. So while a
//! thread's count of faults stands still, it can write only to pages that were private already.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::thread::{self, ThreadId};

use super::advise::with_written_page;
use crate::{Feature, Kernel};

thread_local! {
    static THREAD: ThreadId = thread::current().id();
    /// The count when this thread last asked. An old one can only make a watch see too many faults.
    static LAST: Cell<Option<i64>> = const { Cell::new(None) };
}

fn count() -> Option<i64> {
    let mut usage = MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: the kernel fills all of `usage` if the call succeeds, and it is read only then.
    let usage = unsafe {
        (libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr()) == 0).then(|| usage.assume_init())
    };
    LAST.set(usage.map(|usage| usage.ru_minflt + usage.ru_majflt));
    LAST.get()
}

/// Whether the kernel counts faults. An emulator may not.
pub(crate) fn are_counted() -> bool {
    count().is_some_and(|before| with_written_page(|_| count().is_some_and(|now| now > before)))
}

/// Watches some work for page faults. The default has seen nothing, and so proves nothing.
#[derive(Default)]
pub struct Watch(Option<(ThreadId, i64)>);

impl Watch {
    /// Begins to watch this thread.
    pub fn begin(kernel: &Kernel) -> Self {
        let since = LAST.get().or_else(count).filter(|_| kernel.has(Feature::FaultCounts));
        Self(since.map(|since| (THREAD.with(|id| *id), since)))
    }

    /// Must be called on each thread that does any of the work, each time that the work comes to it.
    pub fn visit(&mut self) {
        self.0.take_if(|(thread, _)| THREAD.with(|id| id != thread));
    }

    /// Ends the watch, and says whether the work is known to have taken no fault.
    pub fn was_quiet(&mut self) -> bool {
        self.visit();
        self.0.take().is_some_and(|(_, since)| count() == Some(since))
    }
}
