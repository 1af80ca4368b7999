//! Serves an HTTP/2 connection, and ends it when it idles or its client abuses it.

use std::convert::Infallible;
use std::pin::{Pin, pin};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http2::Builder;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use tokio::time::timeout;

use super::stream::{Streams, Watched};
use super::{Cause, Transport, Upload, head_bytes};
use crate::config::Config;

/// How long a client with no open stream gets to acknowledge a GOAWAY. One that keeps the connection in a
/// pool may not be reading it.
const FAREWELL: Duration = Duration::from_secs(1);

/// Each field counts for at least 33 bytes, so no head can fill a `HeaderMap`, which would then panic.
const MAX_HEAD_BYTES: usize = 768 << 10;

/// What one stream may have queued for its client, beside one chunk.
const SEND_BUFFER_BYTES: usize = 64 << 10;

pub(super) async fn serve<S, B>(
    transport: &mut Transport,
    service: S,
    config: &Config,
    stop: Pin<&mut impl Future>,
) -> hyper::Result<()>
where
    S: Service<Request<Upload>, Response = Response<B>, Error = Infallible>,
    S::Future: Send + 'static,
    B: Body<Data = Bytes, Error: Into<Cause>> + Send + Unpin + 'static,
{
    let Config { limits, http2, .. } = config;
    let streams = Streams::new(config);
    let service = service_fn(move |request: Request<Incoming>| {
        let head_only = request.method() == Method::HEAD;
        let answer = service.call(Upload::of_http2(request));
        async move {
            let Ok(response) = answer.await;
            Ok::<_, Infallible>(response.map(|body| Watched::new(body, head_only)))
        }
    });
    let mut connection = pin!(
        Builder::new(streams.clone())
            .max_concurrent_streams(http2.streams)
            // A browser that leaves a page resets all of its streams at once.
            .max_pending_accept_reset_streams(http2.streams as usize)
            .initial_stream_window_size(http2.stream_window_kib << 10)
            .initial_connection_window_size(http2.connection_window_kib << 10)
            .max_send_buf_size(SEND_BUFFER_BYTES)
            .max_header_list_size(head_bytes(limits).min(MAX_HEAD_BYTES).try_into().unwrap_or(0))
            .serve_connection(TokioIo::new(transport), service)
    );
    // A head that never ends opens no stream, so that is idling too.
    let idle = Duration::from_millis(limits.header_timeout_ms);
    tokio::select! {
        biased;
        () = streams.abused() => return Ok(()),
        ended = connection.as_mut() => return ended,
        _ = stop => {}
        () = quiet(&streams, idle) => {}
    }
    connection.as_mut().graceful_shutdown();
    tokio::select! {
        biased;
        () = streams.abused() => Ok(()),
        ended = connection => ended,
        () = quiet(&streams, FAREWELL) => Ok(()),
    }
}

/// Waits until no stream has been open for `time`.
async fn quiet(streams: &Streams, time: Duration) {
    let mut open = streams.open();
    loop {
        let _ = open.wait_for(|open| *open == 0).await;
        if timeout(time, open.changed()).await.is_err() {
            return;
        }
    }
}
