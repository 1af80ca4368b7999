//! A request's body, and what becomes of a connection whose request is answered before all of it was read.
//!
//! In HTTP/1 the rest stands before the next request. Closing unannounced would break that request, which
//! behind a proxy may be anybody's. So a short rest is discarded, and otherwise the response announces the close.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, EXPECT};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::runtime::Handle;

const MAX_DISCARDED_BYTES: u64 = 256 << 10;
const DISCARD_PATIENCE: Duration = Duration::from_secs(2);

pub struct Upload {
    /// It is taken only when this is dropped.
    body: Option<Incoming>,
    rest: Rest,
}

/// What is done about the part that nobody reads.
enum Rest {
    Nothing,
    /// On the connection's runtime, since a guest may end on any thread.
    Discard(Handle),
    /// The flag is set once there is no such part.
    Close(Arc<AtomicBool>),
}

/// Knows, when the response begins, whether its connection can take another request.
pub(super) struct Reuse {
    is_read: Option<Arc<AtomicBool>>,
}

impl Upload {
    /// A stream of its own can be given up alone.
    pub(super) fn of_http2(request: Request<Incoming>) -> Request<Self> {
        request.map(|body| Self { body: Some(body), rest: Rest::Nothing })
    }

    pub(super) fn of_http1(request: Request<Incoming>) -> (Request<Self>, Reuse) {
        let (rest, is_read) = match request.body().size_hint().exact() {
            Some(0) => (Rest::Nothing, None),
            // A client that waits to be asked for its body may never send it.
            Some(..=MAX_DISCARDED_BYTES) if !request.headers().contains_key(EXPECT) => {
                (Rest::Discard(Handle::current()), None)
            }
            _ => {
                let is_read = Arc::<AtomicBool>::default();
                (Rest::Close(is_read.clone()), Some(is_read))
            }
        };
        (request.map(|body| Self { body: Some(body), rest }), Reuse { is_read })
    }
}

impl Reuse {
    pub fn announce<B>(self, response: &mut Response<B>) {
        let is_unread = self.is_read.is_some_and(|is_read| !is_read.load(Relaxed));
        if is_unread || response.status() == StatusCode::REQUEST_TIMEOUT {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { body: Some(body), rest } = self.get_mut() else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(&mut *body).poll_frame(context));
        if let Rest::Close(is_read) = rest
            && (frame.is_none() || body.is_end_stream())
        {
            is_read.store(true, Relaxed);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map(Body::size_hint).unwrap_or_default()
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Rest::Discard(runtime) = &self.rest
            && let Some(mut body) = self.body.take().filter(|body| !body.is_end_stream())
        {
            runtime.spawn(async move {
                let all = async { while let Some(Ok(_)) = body.frame().await {} };
                let _ = tokio::time::timeout(DISCARD_PATIENCE, all).await;
            });
        }
    }
}
