//! What a request has under way beside its guest, which runs in that guest's slices.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;

pub(crate) struct Tasks {
    /// `None` once it is closed.
    all: Mutex<Option<FuturesUnordered<BoxFuture<'static, ()>>>>,
    /// Whether one has had a turn in this drive. The first gets it even if the guest has used up the
    /// slice, since the guest may be spinning for its result.
    served: Arc<AtomicBool>,
    slice_is_over: fn() -> bool,
}

impl Tasks {
    pub fn new(slice_is_over: fn() -> bool) -> Self {
        Self {
            all: Mutex::new(Some(FuturesUnordered::new())),
            served: Arc::default(),
            slice_is_over,
        }
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let (served, slice_is_over) = (self.served.clone(), self.slice_is_over);
        let polite = async move {
            let mut task = pin!(task);
            poll_fn(|context| {
                if served.swap(true, Relaxed) && slice_is_over() {
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
                task.as_mut().poll(context)
            })
            .await;
        };
        self.all.lock().as_mut().inspect(|all| all.push(Box::pin(polite)));
    }

    pub fn drive(&self, context: &mut Context<'_>) {
        self.served.store(false, Relaxed);
        if let Some(all) = self.all.lock().as_mut() {
            while let Poll::Ready(Some(())) = all.poll_next_unpin(context) {}
        }
    }

    pub fn close(&self) {
        // Not under the lock, whatever their destructors do.
        let all = self.all.lock().take();
        drop(all);
    }
}

/// Gives the worker back once, if that is `due`.
pub async fn pause_if(mut due: bool) {
    poll_fn(|context| {
        if !std::mem::take(&mut due) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
