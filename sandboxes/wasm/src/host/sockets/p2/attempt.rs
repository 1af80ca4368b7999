//! Something that a guest starts in one call, may wait for in another, and collects in a third.

use std::task::{Context, Poll, Waker, ready};

use berth_sandbox::Pending;
use berth_system::net::Trouble;

pub(super) struct Attempt<T> {
    work: Option<Pending<Result<T, Trouble>>>,
    result: Option<Result<T, Trouble>>,
}

impl<T> Attempt<T> {
    /// Sets `work` going.
    pub fn start(work: impl Future<Output = Result<T, Trouble>> + Send + 'static) -> Self {
        let mut attempt = Self { work: Some(Box::pin(work)), result: None };
        let _ = attempt.poll(&mut Context::from_waker(Waker::noop()));
        attempt
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let Some(work) = &mut self.work {
            (self.result, self.work) = (Some(ready!(work.as_mut().poll(context))), None);
        }
        Poll::Ready(())
    }

    pub async fn ready(&mut self) {
        std::future::poll_fn(|context| self.poll(context)).await;
    }

    /// The result, once, when it is there.
    pub fn take(&mut self) -> Option<Result<T, Trouble>> {
        let _ = self.poll(&mut Context::from_waker(Waker::noop()));
        self.result.take()
    }
}
