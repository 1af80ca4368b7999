//! The output stream of a TCP connection.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use berth_system::net::Socket;
use bytes::Bytes;
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use crate::host::limits::CHUNK_BYTES;

pub(super) struct Outflow(pub Arc<Socket>);

fn failed(error: io::Error) -> StreamError {
    match error.kind() {
        ErrorKind::BrokenPipe => StreamError::Closed,
        ErrorKind::WouldBlock => StreamError::trap("the guest wrote more than check-write allowed"),
        _ => StreamError::LastOperationFailed(error.into()),
    }
}

#[async_trait::async_trait]
impl Pollable for Outflow {
    async fn ready(&mut self) {
        self.0.writable().await;
    }
}

impl OutputStream for Outflow {
    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(if self.0.is_writable().map_err(failed)? { CHUNK_BYTES } else { 0 })
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.is_empty() { self.flush() } else { self.0.write(bytes).map_err(failed) }
    }

    /// Every write is already on its way.
    fn flush(&mut self) -> StreamResult<()> {
        self.check_write().map(drop)
    }
}
