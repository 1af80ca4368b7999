//! The connection's end of a response.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::response::Parts;
use http_body::{Body, Frame, SizeHint};
use parking_lot::Mutex;

use super::{Shared, wake};
use crate::{ErrorKind, Failure};

/// Gives the head, and then serves as the body.
pub struct Reader {
    shared: Arc<Mutex<Shared>>,
    paused_before_error: bool,
}

impl Reader {
    pub(super) fn new(shared: Arc<Mutex<Shared>>) -> Self {
        Self { shared, paused_before_error: false }
    }

    /// Waits for the head, or for the failure that takes its place.
    pub fn poll_head(&mut self, context: &mut Context<'_>) -> Poll<Result<Parts, ErrorKind>> {
        let mut shared = self.shared.lock();
        match (shared.head.take(), shared.end) {
            (_, Some(Err(kind @ ErrorKind::BadResponse))) | (None, Some(Err(kind))) => {
                Poll::Ready(Err(kind))
            }
            (Some(head), _) => Poll::Ready(Ok(head)),
            (None, _) => {
                shared.reader = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }

    /// How the response ends for a client that reads no further. `None` if the guest is still
    /// working on it.
    pub fn outcome(&self) -> Option<Result<(), ErrorKind>> {
        let shared = self.shared.lock();
        let unread = !shared.unread.is_empty() || shared.head.is_some();
        shared.end.map(|end| if end.is_ok() && unread { Err(ErrorKind::Cancelled) } else { end })
    }
}

impl Body for Reader {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let this = self.get_mut();
        let mut shared = this.shared.lock();
        if !shared.unread.is_empty() {
            wake(&mut shared.writer);
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut shared.unread).freeze()))));
        }
        match shared.end {
            Some(Ok(())) => {
                Poll::Ready(shared.trailers.take().map(|trailers| Ok(Frame::trailers(*trailers))))
            }
            Some(Err(kind)) if this.paused_before_error => {
                Poll::Ready(Some(Err(kind.because("the body was cut off"))))
            }
            Some(Err(_)) => {
                // A connection drops what it has buffered when it sees an error, and sends it in a pause.
                this.paused_before_error = true;
                context.waker().wake_by_ref();
                Poll::Pending
            }
            None => {
                shared.reader = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        let shared = self.shared.lock();
        match (shared.end, &shared.trailers) {
            (Some(Ok(())), None) => SizeHint::with_exact(shared.unread.len() as u64),
            _ => SizeHint::default(),
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut shared = self.shared.lock();
        shared.deserted = true;
        wake(&mut shared.writer);
    }
}
