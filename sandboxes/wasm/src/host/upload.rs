//! The request's body, as the guest reads it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use berth_pool::heap;
use berth_sandbox::{ErrorKind, RequestBody};
use bytes::Bytes;
use http_body::{Body, Frame};
use wasmtime_wasi_http::Error;

/// Copies each chunk out of the connection's buffers. Were the guest to free those, it could hide as
/// much hoarded host memory as its client uploads.
pub(crate) struct Upload(pub RequestBody);

impl Body for Upload {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let frame = ready!(heap::unmeasured(|| Pin::new(&mut self.0).poll_frame(context)));
        let copy = |chunk: Bytes| {
            let copy = Bytes::copy_from_slice(&chunk);
            heap::unmeasured(|| drop(chunk));
            copy
        };
        Poll::Ready(frame.map(|frame| match frame {
            Ok(frame) => Ok(frame.map_data(copy)),
            Err(failure) if failure.kind == ErrorKind::BodyTooLarge => {
                Err(Error::HttpRequestBodySize(None))
            }
            Err(_) => Err(Error::ConnectionTerminated),
        }))
    }
}
