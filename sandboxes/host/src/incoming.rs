//! A body from the server, as the guest reads it: its request's, or another function's response.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use berth_pool::heap;
use berth_sandbox::{Failure, RequestBody};
use bytes::Bytes;
use http_body::{Body, Frame};

/// It is the server's memory, so the guest is neither charged nor credited for it.
pub struct Incoming(pub RequestBody);

impl Drop for Incoming {
    fn drop(&mut self) {
        heap::unmeasured(|| self.0 = RequestBody::default());
    }
}

/// A chunk in the connection's buffers, of which a guest holds one at a time. Were it credited with
/// freeing them, it could hide as much hoarded host memory as its client uploads.
struct Lent(Bytes);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        heap::unmeasured(|| self.0 = Bytes::new());
    }
}

impl Body for Incoming {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let frame = ready!(heap::unmeasured(|| Pin::new(&mut self.0).poll_frame(context)));
        let lend = |frame: Frame<Bytes>| frame.map_data(|chunk| Bytes::from_owner(Lent(chunk)));
        Poll::Ready(frame.map(|frame| frame.map(lend)))
    }
}
