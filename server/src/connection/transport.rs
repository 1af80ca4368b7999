//! A connection's bytes, with or without TLS: how they begin, and how they end.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::Port;
use super::socket::Socket;

/// How long a client may go on sending after its answer. Closing with bytes unread would reset the
/// connection, and the client could lose the answer.
const LINGER: Duration = Duration::from_secs(2);

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HANDSHAKE_RECORD: &[u8] = &[0x16];
const NOT_TLS: &[u8] = b"HTTP/1.1 400 Bad Request\r\nberth-error: bad-request\r\nconnection: close\r\n\
    content-type: text/plain\r\ncontent-length: 47\r\n\r\nbad-request: this port needs TLS; use https://\n";

pub(super) enum Protocol {
    Http1,
    Http2,
}

pub enum Transport {
    Plain(Socket),
    Secure(Box<TlsStream<Socket>>),
}

impl Transport {
    /// Does any handshake, and finds out what the client speaks.
    pub(super) async fn open(stream: TcpStream, port: &Port) -> io::Result<(Self, Protocol)> {
        let limits = &port.config.limits;
        let mut socket = Socket::new(stream, limits.send_timeout_ms);
        let (transport, is_http2) = match &port.tls {
            None => {
                let patience = Duration::from_millis(limits.header_timeout_ms);
                let is_http2 = timeout(patience, socket.begins_with(HTTP2_PREFACE)).await??;
                (Self::Plain(socket), is_http2)
            }
            Some(tls) => {
                let patience = Duration::from_millis(limits.handshake_timeout_ms);
                let secured = Box::pin(timeout(patience, handshake(socket, tls))).await?;
                let stream =
                    secured.inspect_err(|error| tracing::debug!(%error, "a handshake failed"))?;
                let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
                (Self::Secure(stream), is_http2)
            }
        };
        Ok((transport, if is_http2 { Protocol::Http2 } else { Protocol::Http1 }))
    }

    /// Closes it so that the client gets all that was sent.
    pub async fn close(mut self) {
        if self.shutdown().await.is_ok() {
            let _ = timeout(LINGER, tokio::io::copy(self.socket(), &mut tokio::io::sink())).await;
        }
    }

    /// Closes it so that the client sees an error.
    pub fn abort(mut self) {
        self.socket().reset_on_drop();
    }

    fn socket(&mut self) -> &mut Socket {
        match self {
            Self::Plain(socket) => socket,
            Self::Secure(stream) => stream.get_mut().0,
        }
    }
}

async fn handshake(mut socket: Socket, tls: &TlsAcceptor) -> io::Result<Box<TlsStream<Socket>>> {
    if socket.begins_with(HANDSHAKE_RECORD).await? {
        return tls.accept(socket).await.map(Box::new);
    }
    socket.write_all(NOT_TLS).await?;
    Transport::Plain(socket).close().await;
    Err(io::Error::other("the client does not speak TLS"))
}

macro_rules! on_either {
    ($transport:ident.$method:ident($($argument:ident),*)) => {
        match $transport.get_mut() {
            Transport::Plain(socket) => Pin::new(socket).$method($($argument),*),
            Transport::Secure(stream) => Pin::new(stream).$method($($argument),*),
        }
    };
}

impl AsyncRead for Transport {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        on_either!(self.poll_read(context, buffer))
    }
}

impl AsyncWrite for Transport {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        on_either!(self.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        on_either!(self.poll_write_vectored(context, pieces))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_either!(self.poll_flush(context))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        on_either!(self.poll_shutdown(context))
    }
}
