//! A request's body, cut off at its limits of size and silence.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use berth_sandbox::{ErrorKind, Failure};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use hyper::body::{Body, Frame};

use super::headers;
use crate::config::Limits;
use crate::connection::{Silence, Upload};
use crate::workers::Flight;

/// A body that breaks or overruns kills its guest, which could otherwise answer as if it were whole.
pub(super) struct Limited {
    body: Upload,
    remaining: u64,
    /// `None` for gRPC, whose streams may rightly be quiet until the wall limit.
    silence: Option<Silence>,
    flight: Arc<Flight>,
}

impl Limited {
    pub fn new(body: Upload, head: &Parts, limits: &Limits, flight: Arc<Flight>) -> Self {
        let is_grpc = || {
            let kind = head.headers.get(CONTENT_TYPE);
            kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"))
        };
        let silence =
            (!body.is_end_stream() && !is_grpc()).then(|| Silence::new(limits.body_timeout_ms));
        Self { body, remaining: limits.request_body_mib << 20, silence, flight }
    }

    fn poll_in_time(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let polled = Pin::new(&mut self.body).poll_frame(context).map_err(|error| {
            ErrorKind::BadRequest.because(format!("the request's body broke off: {error}"))
        });
        match &mut self.silence {
            Some(silence) if polled.is_ready() => silence.end(),
            Some(silence) => {
                ready!(silence.poll_too_long(context));
                let detail = "none of the request's body came for limits.body_timeout_ms";
                return Poll::Ready(Some(Err(ErrorKind::BodyTimeout.because(detail))));
            }
            None => {}
        }
        polled
    }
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
        let Some(frame) = ready!(self.poll_in_time(context)) else {
            return Poll::Ready(None);
        };
        let frame = frame.and_then(|mut frame| {
            frame.trailers_mut().map(headers::disown);
            let len = frame.data_ref().map_or(0, Bytes::len);
            self.remaining = self.remaining.checked_sub(len as u64).ok_or_else(too_large)?;
            self.flight.release.meter.received(len as u64);
            Ok(frame)
        });
        Poll::Ready(Some(frame.inspect_err(|failure| self.flight.kill(failure.clone()))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
