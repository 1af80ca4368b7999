//! A request as its client sees it. It is counted and logged exactly once, when this is dropped.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use berth_sandbox::{ErrorKind, Failure, Origin};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode, Uri};
use hyper::body::{Body, Frame, SizeHint};
use tracing::Span;

use super::running::Running;
use super::{Client, headers, origin};
use crate::registry::Release;
use crate::telemetry::{RequestId, trace};

pub(super) const SEE_THE_LOG: &str = "the function's log has the cause, under this request's id";

/// The platform's own answer.
pub(super) fn refusal(kind: ErrorKind, status: StatusCode, reason: &str) -> Response<Bytes> {
    let mut response = Response::new(format!("{}: {reason}\n", kind.name()).into());
    *response.status_mut() = status;
    let fields = response.headers_mut();
    fields.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    fields.insert(&headers::ERROR, HeaderValue::from_static(kind.name()));
    if matches!(kind, ErrorKind::TenantQuota | ErrorKind::Overloaded) {
        fields.insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}

pub(super) struct Exchange {
    pub id: RequestId,
    pub id_header: HeaderValue,
    pub span: Span,
    pub origin: Origin,
    pub release: Option<Arc<Release>>,
    pub running: Option<Running>,
    client: Arc<Client>,
    pub received: Instant,
    /// The request line, kept only for the access log.
    line: Option<Box<(Method, Uri)>>,
    status: Option<StatusCode>,
    refused: Option<ErrorKind>,
    bytes: u64,
}

impl Exchange {
    pub fn begin(client: Arc<Client>, head: &mut Parts) -> Box<Self> {
        let (received, id) = (Instant::now(), RequestId::random());
        Box::new(Self {
            id,
            id_header: id.header(),
            span: trace::begin(id, head),
            origin: origin::establish(head, &client),
            release: None,
            running: None,
            line: client
                .front
                .config
                .log
                .access
                .then(|| Box::new((head.method.clone(), head.uri.clone()))),
            client,
            received,
            status: None,
            refused: None,
            bytes: 0,
        })
    }

    /// Waits for the guest's response.
    pub async fn answer(mut self: Box<Self>) -> Response<Reply> {
        let head = match &mut self.running {
            Some(running) => running.head().await,
            None => Err(ErrorKind::NoResponse),
        };
        match head {
            Ok(head) => self.send(Response::from_parts(head, None)),
            // The detail may hold the guest's backtrace, so it goes only to the log.
            Err(kind) => self.refuse(kind, kind.status(), SEE_THE_LOG),
        }
    }

    /// Answers for a request that no guest has seen.
    pub fn fail(self: Box<Self>, failure: &Failure) -> Response<Reply> {
        self.refuse(failure.kind, failure.kind.status(), &failure.detail)
    }

    pub fn refuse(
        mut self: Box<Self>,
        kind: ErrorKind,
        status: StatusCode,
        reason: &str,
    ) -> Response<Reply> {
        self.refused = Some(kind);
        self.send(refusal(kind, status, reason).map(Some))
    }

    fn send(mut self: Box<Self>, mut response: Response<Option<Bytes>>) -> Response<Reply> {
        self.status = Some(response.status());
        response.headers_mut().insert(&headers::REQUEST_ID, self.id_header.clone());
        response.map(|text| Reply { text, exchange: self })
    }

    fn outcome(&self) -> Result<(), ErrorKind> {
        match (self.refused, &self.running) {
            (Some(kind), _) => Err(kind),
            (None, None) => Err(ErrorKind::Cancelled),
            (None, Some(running)) => running.conclude("the client hung up"),
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let (outcome, now) = (self.outcome(), Instant::now());
        let (client, release, latency) =
            (&self.client, self.release.as_deref(), now - self.received);
        client.front.recorder.on(client.worker.index).request(release, outcome, latency, now);
        if let Some(release) = release.filter(|_| self.refused.is_none()) {
            release.meter.sent(self.bytes);
        }
        trace::end(&self.span, release, self.status, outcome);
        if let Some((method, uri)) = self.line.as_deref() {
            tracing::info!(
                target: "berth::access",
                request_id = %self.id,
                client = %self.origin.address,
                method = method.as_str(),
                // Without the query, which often holds secrets.
                path = uri.path(),
                tenant = release.map(|release| release.function.tenant.as_str()),
                function = release.map(|release| release.function.name.as_str()),
                version = release.map(|release| release.version.number),
                status = self.status.map(|status| status.as_u16()),
                outcome = outcome.map_or_else(ErrorKind::name, |()| "ok"),
                bytes = self.bytes,
                duration_ms = latency.as_secs_f64() * 1000.0,
                "access"
            );
        }
    }
}

/// A response's body: the platform's own text, or else the guest's stream.
pub(super) struct Reply {
    text: Option<Bytes>,
    exchange: Box<Exchange>,
}

impl Body for Reply {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let Self { text, exchange } = self.get_mut();
        let frame = match (text, &mut exchange.running) {
            (None, Some(running)) => ready!(Pin::new(running).poll_frame(context)),
            (text, _) => text
                .as_mut()
                .map(std::mem::take)
                .filter(|text| !text.is_empty())
                .map(|text| Ok(Frame::data(text))),
        };
        if let Some(Ok(frame)) = &frame {
            exchange.bytes += frame.data_ref().map_or(0, Bytes::len) as u64;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        match (&self.text, &self.exchange.running) {
            (None, Some(running)) => running.size_hint(),
            (text, _) => SizeHint::with_exact(text.as_ref().map_or(0, Bytes::len) as u64),
        }
    }
}
