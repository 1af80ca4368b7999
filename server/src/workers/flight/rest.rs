//! Keeps a request's task while its guest waits, and queues it again when anything wakes it.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use berth_scheduler::Reason;

use super::Flight;
use crate::workers::{Task, Worker};

#[derive(Default)]
pub(super) struct Rest {
    /// The task while its guest waits, and where it last ran. The wall limit always wakes it.
    parked: Option<(Task, Arc<Worker>)>,
    /// Whether a wake came while it was not parked.
    woken: bool,
    /// The worker that holds the task while its guest is on leave.
    holder: Option<Waker>,
}

impl Flight {
    /// Whether a wake has come since the last call.
    pub(in crate::workers) fn take_wake(&self) -> bool {
        std::mem::take(&mut self.rest.lock().woken)
    }

    /// Waits until [`Self::take_wake`] would say yes.
    pub(in crate::workers) fn poll_woken(&self, context: &mut Context<'_>) -> Poll<()> {
        let mut rest = self.rest.lock();
        if rest.woken {
            return Poll::Ready(());
        }
        rest.holder = Some(context.waker().clone());
        Poll::Pending
    }

    /// Keeps `task` until the next wake, unless that has come already.
    pub(in crate::workers) fn park(&self, worker: &Arc<Worker>, task: Task) {
        let mut rest = self.rest.lock();
        if rest.woken {
            drop(rest);
            worker.push(task, Reason::Woken);
        } else {
            rest.parked = Some((task, worker.clone()));
        }
    }

    /// Says whether the task was parked.
    pub(super) fn resume(&self, reason: Reason) -> bool {
        let parked = {
            let mut rest = self.rest.lock();
            rest.woken = true;
            rest.holder.take().into_iter().for_each(Waker::wake);
            rest.parked.take()
        };
        parked.map(|(task, worker)| worker.push(task, reason)).is_some()
    }
}

impl Wake for Flight {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        // Queueing allocates on behalf of this request, even when another's guest causes the wake.
        berth_pool::heap::unmeasured(|| self.resume(Reason::Woken));
    }
}
