//! Serves a connection of either port, in whichever protocol its client speaks.

mod http2;
mod port;
mod silence;
mod socket;
mod stream;
mod transport;
mod upload;

use std::convert::Infallible;
use std::error::Error;
use std::pin::{Pin, pin};
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryFutureExt;
use http::{Request, Response};
use hyper::body::Body;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;

pub use self::port::{Place, Port};
pub use self::silence::Silence;
use self::transport::{Protocol, Transport};
pub use self::upload::Upload;
use crate::config::Limits;

/// A head that is only a little over the limits is still parsed, and gets a clear refusal.
const HEAD_SLACK_KIB: usize = 32;

type Cause = Box<dyn Error + Send + Sync>;

/// A connection on which no more is served.
pub struct Served {
    pub transport: Transport,
    /// Whether it ended in the middle of something.
    pub broken: bool,
}

/// Serves requests until the client leaves or, after `stop`, the current ones are done. `None` if the
/// client never got as far as HTTP.
pub async fn serve<S, B>(
    port: &Port,
    stream: TcpStream,
    service: S,
    stop: impl Future,
) -> Option<Served>
where
    S: Service<Request<Upload>, Response = Response<B>, Error = Infallible>,
    S::Future: Send + 'static,
    B: Body<Data = Bytes, Error: Into<Cause>> + Send + Unpin + 'static,
{
    let mut stop = pin!(stop);
    let (mut transport, protocol) = tokio::select! {
        biased;
        opened = Transport::open(stream, port) => opened.ok()?,
        _ = stop.as_mut() => return None,
    };
    let config = &port.config;
    let ended = match protocol {
        Protocol::Http1 => serve_http1(&mut transport, service, &config.limits, stop).await,
        // Boxed, so that no HTTP/1.1 connection pays for its size.
        Protocol::Http2 => Box::pin(http2::serve(&mut transport, service, config, stop)).await,
    };
    Some(Served { transport, broken: ended.is_err() })
}

async fn serve_http1<S, B>(
    transport: &mut Transport,
    service: S,
    limits: &Limits,
    stop: Pin<&mut impl Future>,
) -> hyper::Result<()>
where
    S: Service<Request<Upload>, Response = Response<B>, Error = Infallible>,
    B: Body<Error: Into<Cause>> + 'static,
{
    let service = service_fn(move |request| {
        let (request, reuse) = Upload::of_http1(request);
        service.call(request).map_ok(|mut response| {
            reuse.announce(&mut response);
            response
        })
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(Duration::from_millis(limits.header_timeout_ms))
            .max_buf_size(head_bytes(limits))
            .writev(false)
            .serve_connection(TokioIo::new(transport), service)
    );
    tokio::select! {
        biased;
        ended = connection.as_mut() => return ended,
        _ = stop => connection.as_mut().graceful_shutdown(),
    }
    connection.await
}

/// The largest head that is parsed.
fn head_bytes(limits: &Limits) -> usize {
    (limits.url_kib + limits.headers_kib + HEAD_SLACK_KIB) << 10
}
