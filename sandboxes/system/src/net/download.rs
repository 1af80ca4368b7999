//! The body of a response to an outbound request, which may stall only for so long.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming};
use tokio::time::{Sleep, sleep};

use super::Trouble;

/// It arrives only while its session is driven.
pub struct Download {
    body: Incoming,
    patience: Duration,
    /// Runs while the guest waits for a piece.
    alarm: Option<Pin<Box<Sleep>>>,
}

impl Download {
    pub(super) fn new(body: Incoming, patience: Duration) -> Self {
        Self { body, patience, alarm: None }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = Trouble;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Trouble>>> {
        let Self { body, patience, alarm } = self.get_mut();
        if let Poll::Ready(frame) = Pin::new(body).poll_frame(context) {
            *alarm = None;
            return Poll::Ready(frame.map(|frame| Ok(frame?)));
        }
        ready!(alarm.get_or_insert_with(|| Box::pin(sleep(*patience))).as_mut().poll(context));
        Poll::Ready(Some(Err(Trouble::ReadTimeout)))
    }
}
