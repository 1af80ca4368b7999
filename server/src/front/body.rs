//! A request's body, cut off at the limit.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use berth_sandbox::{ErrorKind, Failure};
use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming};

use crate::workers::Flight;

/// A body that breaks or overruns kills its guest, which could otherwise answer as if it were whole.
pub(super) struct Limited {
    pub body: Incoming,
    pub remaining: u64,
    pub flight: Arc<Flight>,
}

pub(super) fn too_large() -> Failure {
    ErrorKind::BodyTooLarge.because("the request's body is larger than limits.request_body_mib")
}

impl Body for Limited {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let Some(frame) = ready!(Pin::new(&mut self.body).poll_frame(context)) else {
            return Poll::Ready(None);
        };
        let frame = frame.map_err(|error| {
            ErrorKind::BadRequest.because(format!("the request's body broke off: {error}"))
        });
        let frame = frame.and_then(|frame| {
            let len = frame.data_ref().map_or(0, Bytes::len);
            self.remaining = self.remaining.checked_sub(len as u64).ok_or_else(too_large)?;
            self.flight.release.meter.received(len as u64);
            Ok(frame)
        });
        Poll::Ready(Some(frame.inspect_err(|failure| self.flight.kill(failure.clone()))))
    }
}
