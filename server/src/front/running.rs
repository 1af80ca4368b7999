//! A guest that has been launched, as whoever waits for its response sees it.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use berth_sandbox::response::Reader;
use berth_sandbox::{ErrorKind, Failure};
use bytes::Bytes;
use http::response::Parts;
use hyper::body::{Body, Frame, SizeHint};

use super::headers;
use crate::workers::Flight;

/// It is the response's body. No header or trailer that only the platform may set gets through it.
pub(super) struct Running {
    flight: Arc<Flight>,
    reader: Reader,
}

impl Running {
    pub fn new(flight: Arc<Flight>, reader: Reader) -> Self {
        Self { flight, reader }
    }

    pub async fn head(&mut self) -> Result<Parts, ErrorKind> {
        let mut head = poll_fn(|context| self.reader.poll_head(context)).await?;
        headers::censor(&mut head.headers);
        Ok(head)
    }

    /// Whether the guest is still at work, which it may be after its response.
    pub fn is_at_work(&self) -> bool {
        !self.flight.is_over()
    }

    /// How the response ended. If it has not, the guest is stopped for this `reason`.
    pub fn conclude(&self, reason: &str) -> Result<(), ErrorKind> {
        self.reader.outcome().unwrap_or_else(|| {
            self.flight.kill(ErrorKind::Cancelled.because(reason));
            Err(ErrorKind::Cancelled)
        })
    }
}

impl Body for Running {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        Pin::new(&mut self.reader).poll_frame(context).map_ok(|mut frame| {
            frame.trailers_mut().map(headers::censor);
            frame
        })
    }

    fn size_hint(&self) -> SizeHint {
        self.reader.size_hint()
    }
}
