//! Work that may block, done on another thread while the guest waits, and charged to it.
//!
//! A guest pays for the host's heap by what is allocated and freed on its own thread. So whatever an
//! errand takes comes back with it, and whatever it allocates is [adopted](adopt).

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use berth_pool::heap::unmeasured;
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::Handle;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;

use crate::account::Account;
use crate::threads::spawn_blocking;

/// The time that this thread has really run, so that no tenant pays for another process's turn.
pub fn thread_cpu() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// Runs `work` on `state` when `turns` has room. It keeps its turn even if the guest is stopped.
pub(crate) async fn errand<S: Send + 'static, T: Send + 'static>(
    account: &Arc<Account>,
    turns: &Arc<Semaphore>,
    state: S,
    work: impl FnOnce(&S) -> Result<T, Errno> + Send + 'static,
) -> Result<T, Errno> {
    let account = account.clone();
    let run = move |turn: OwnedSemaphorePermit| {
        let began = thread_cpu();
        let result = work(&state);
        account.spend(thread_cpu().saturating_sub(began));
        drop(turn);
        Some((result, state))
    };
    let mut running = unmeasured(|| {
        let (turns, now) = (turns.clone(), turns.clone().try_acquire_owned());
        let start = |turn| spawn_blocking(&Handle::current(), || run(turn)).ok();
        Running(match now {
            Ok(turn) => start(turn),
            // Were the guest to wait for the turn itself, it could be handed one and never come back.
            Err(_) => {
                Some(tokio::spawn(async { start(turns.acquire_owned().await.ok()?)?.await.ok()? }))
            }
        })
    });
    poll_fn(|context| running.poll(context)).await.ok_or(Errno::IO)?.0
}

/// Dropping it gives the errand up, unless that has begun.
struct Running<T>(Option<JoinHandle<Option<T>>>);

impl<T> Running<T> {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<T>> {
        let Some(task) = &mut self.0 else { return Poll::Ready(None) };
        unmeasured(|| Pin::new(task).poll(context)).map(|done| done.ok()?)
    }
}

impl<T> Drop for Running<T> {
    fn drop(&mut self) {
        unmeasured(|| drop(self.0.take().inspect(JoinHandle::abort)));
    }
}

/// Runs a future that may compute for long, with an errand for each poll. It holds no turn while it waits.
pub(crate) async fn elsewhere<T: Send + 'static>(
    account: &Arc<Account>,
    future: impl Future<Output = T> + Send + 'static,
) -> Result<T, Errno> {
    struct Bell(Notify);
    impl Wake for Bell {
        fn wake(self: Arc<Self>) {
            self.0.notify_one();
        }
    }
    let (future, bell) = (Arc::new(Mutex::new(Box::pin(future))), Arc::new(Bell(Notify::new())));
    loop {
        let state = (future.clone(), Waker::from(bell.clone()));
        let polled = errand(account, &account.rights.share.errands, state, |(future, waker)| {
            Ok(future.lock().as_mut().poll(&mut Context::from_waker(waker)))
        });
        match polled.await? {
            Poll::Ready(done) => return Ok(done),
            Poll::Pending => bell.0.notified().await,
        }
    }
}

/// A copy that the guest pays for, of something that it did not.
pub(crate) fn adopt<T: Clone>(foreign: T) -> T {
    let own = foreign.clone();
    unmeasured(|| drop(foreign));
    own
}
