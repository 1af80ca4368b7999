//! An output stream into a scratch file.

use bytes::Bytes;
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use crate::host::files::Pen;
use crate::host::limits::CHUNK_BYTES;

/// It has no pen once a write has failed.
pub(super) struct Sink(pub Option<Pen>);

#[async_trait::async_trait]
impl Pollable for Sink {
    async fn ready(&mut self) {}
}

impl OutputStream for Sink {
    fn check_write(&mut self) -> StreamResult<usize> {
        self.flush().map(|()| CHUNK_BYTES)
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.as_mut().ok_or(StreamError::Closed)?.write_all(&bytes).map_err(|error| {
            self.0 = None;
            StreamError::LastOperationFailed(error.into())
        })
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.0.as_ref().map(drop).ok_or(StreamError::Closed)
    }
}
