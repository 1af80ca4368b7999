//! The request's body, as the guest reads it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use berth_pool::heap;
use berth_sandbox::{ErrorKind, RequestBody};
use bytes::Bytes;
use http_body::{Body, Frame};
use wasmtime_wasi_http::Error;

pub(crate) struct Upload(pub RequestBody);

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

impl Body for Upload {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let frame = ready!(heap::unmeasured(|| Pin::new(&mut self.0).poll_frame(context)));
        Poll::Ready(frame.map(|frame| match frame {
            Ok(frame) => Ok(frame.map_data(|chunk| Bytes::from_owner(Lent(chunk)))),
            Err(failure) if failure.kind == ErrorKind::BodyTooLarge => {
                Err(Error::HttpRequestBodySize(None))
            }
            Err(_) => Err(Error::ConnectionTerminated),
        }))
    }
}
