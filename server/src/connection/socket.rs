//! A TCP connection that can be looked into, and that gives up on a client who stops reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::Silence;

/// Enough for most first requests, so that looking at one takes no read of its own.
const AHEAD_BYTES: usize = 4096;

pub struct Socket {
    stream: TcpStream,
    /// What was read to tell the protocol, and is yet to be passed on.
    ahead: Vec<u8>,
    unread: Silence,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, send_timeout_ms: u64) -> Self {
        let _ = stream.set_nodelay(true);
        Self { stream, ahead: Vec::new(), unread: Silence::new(send_timeout_ms) }
    }

    /// Reads until it can tell whether the client's bytes begin so. They all remain to be read.
    pub(super) async fn begins_with(&mut self, start: &[u8]) -> io::Result<bool> {
        self.ahead.reserve(AHEAD_BYTES);
        while self.ahead.len() < start.len() && start.starts_with(&self.ahead) {
            if self.stream.read_buf(&mut self.ahead).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(self.ahead.starts_with(start))
    }

    /// Makes dropping it reset the connection, and discard what the kernel has yet to send.
    pub(super) fn reset_on_drop(&self) {
        let _ = rustix::net::sockopt::set_socket_linger(&self.stream, Some(Duration::ZERO));
    }

    fn timed(
        &mut self,
        written: Poll<io::Result<usize>>,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.unread.end();
            return written;
        }
        ready!(self.unread.poll_too_long(context));
        self.reset_on_drop();
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.ahead.is_empty() {
            return Pin::new(&mut self.stream).poll_read(context, buffer);
        }
        let len = self.ahead.len().min(buffer.remaining());
        buffer.put_slice(&self.ahead[..len]);
        self.ahead = self.ahead[len..].to_vec();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.timed(written, context)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, pieces);
        self.timed(written, context)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
