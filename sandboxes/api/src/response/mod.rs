//! Carries a response from a sandbox to its connection, and holds every guest ABI to the same rules:
//! a bounded buffer, a valid status, an honest `Content-Length`, and no cut-off body that looks whole.

mod reader;
#[cfg(test)]
mod tests;
mod writer;

use std::sync::Arc;
use std::task::Waker;

use bytes::BytesMut;
use http::response::Parts;
use http::{HeaderMap, Method};
use parking_lot::Mutex;

use crate::ErrorKind;
pub use reader::Reader;
pub use writer::Writer;

/// The writer is asked to wait while this much is unread.
const BUFFER_BYTES: usize = 64 << 10;

/// Makes the two ends for the response to a request with this `method`.
pub fn channel(method: &Method) -> (Writer, Reader) {
    let shared = Arc::new(Mutex::new(Shared::default()));
    (Writer::new(shared.clone(), method == Method::HEAD), Reader::new(shared))
}

#[derive(Default)]
struct Shared {
    head: Option<Parts>,
    unread: BytesMut,
    trailers: Option<Box<HeaderMap>>,
    end: Option<Result<(), ErrorKind>>,
    /// Whether the reader has been dropped.
    deserted: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}
