//! Work of the server's that a guest waits for. Other threads free what it allocates, and the other way
//! round, so none of that goes on the guest's account.

use std::pin::Pin;
use std::task::{Context, Poll};

use berth_pool::heap::unmeasured;
use berth_sandbox::Pending;

pub(crate) struct Unmeasured<T>(Option<Pending<T>>);

impl<T> Unmeasured<T> {
    pub fn new(work: Pending<T>) -> Self {
        Self(Some(work))
    }
}

impl<T> Future for Unmeasured<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        self.0.as_mut().map_or(Poll::Pending, |work| unmeasured(|| work.as_mut().poll(context)))
    }
}

impl<T> Drop for Unmeasured<T> {
    fn drop(&mut self) {
        unmeasured(|| self.0 = None);
    }
}
