//! Accepts and serves HTTP/1.1 connections, on either port.

use std::convert::Infallible;
use std::error::Error;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::Service;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::Limits;

/// How long a client may go on sending after its answer. Closing with bytes unread would reset the
/// connection, and the client could lose the answer.
const LINGER: Duration = Duration::from_secs(2);

/// A head that is only a little over the limits is still parsed, and gets a clear refusal.
const HEAD_SLACK_KIB: usize = 32;

/// Waits for a free place, and then for a connection. The rest wait in the kernel's backlog.
pub async fn accept(
    listener: &TcpListener,
    places: &Arc<Semaphore>,
) -> (TcpStream, SocketAddr, OwnedSemaphorePermit) {
    loop {
        let Ok(place) = places.clone().acquire_owned().await else {
            return std::future::pending().await;
        };
        match listener.accept().await {
            Ok((stream, peer)) => return (stream, peer, place),
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                // Most likely out of descriptors, which an immediate retry would not mend.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Serves requests until the client leaves or, after `stop`, the current request is done.
pub async fn serve<S, B>(
    stream: &mut TcpStream,
    service: S,
    limits: &Limits,
    stop: impl Future,
) -> hyper::Result<()>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible>,
    B: Body<Error: Into<Box<dyn Error + Send + Sync>>> + 'static,
{
    let _ = stream.set_nodelay(true);
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(Duration::from_millis(limits.header_timeout_ms))
            .max_buf_size((limits.url_kib + limits.headers_kib + HEAD_SLACK_KIB) << 10)
            .writev(false)
            .serve_connection(TokioIo::new(stream), service)
    );
    tokio::select! {
        biased;
        ended = connection.as_mut() => return ended,
        _ = stop => connection.as_mut().graceful_shutdown(),
    }
    connection.await
}

/// Closes a connection so that the client gets all that was sent.
pub async fn close(mut stream: TcpStream) {
    if stream.shutdown().await.is_ok() {
        let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink()))
            .await;
    }
}
