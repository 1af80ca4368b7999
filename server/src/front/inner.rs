//! A request that comes from within the server, and so has no connection.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use berth_sandbox::{ErrorKind, Failure, RequestBody};
use bytes::Bytes;
use http::header::HOST;
use http::response::Parts;
use http::{HeaderValue, Request, StatusCode};
use hyper::body::{Body, Frame};
use tracing::Span;

use super::launch::Launch;
use super::running::Running;
use super::{Front, headers};
use crate::registry::Release;
use crate::telemetry::{RequestId, trace};
use crate::workers::{Flight, Lineage, Worker};

/// It is the response's body, and is counted when it is dropped. Unless the response is complete by
/// then, its guest is stopped.
pub(super) struct Inner {
    pub id: RequestId,
    pub release: Arc<Release>,
    /// What its caller has paid for its buffers with.
    pub deposit: Option<Arc<()>>,
    front: Arc<Front>,
    worker: Arc<Worker>,
    span: Span,
    received: Instant,
    running: Option<Running>,
    answer: Result<StatusCode, ErrorKind>,
}

impl Inner {
    pub fn new(front: Arc<Front>, worker: Arc<Worker>, release: Arc<Release>) -> Self {
        let (id, received) = (RequestId::random(), Instant::now());
        Self {
            id,
            release,
            deposit: None,
            front,
            worker,
            span: Span::none(),
            received,
            running: None,
            answer: Err(ErrorKind::Cancelled),
        }
    }

    /// Starts the guest. `request` must have no header that only the platform may set.
    pub async fn start(
        &mut self,
        request: Request<RequestBody>,
        caller: Option<Lineage>,
    ) -> Result<(), Failure> {
        let (mut head, body) = request.into_parts();
        let host = HeaderValue::try_from(format!("{}.internal", self.release.function.name));
        host.ok().map(|host| head.headers.insert(HOST, host));
        head.headers.insert(&headers::REQUEST_ID, self.id.header());
        self.span = trace::begin(self.id, &mut head);
        let launch = Launch {
            release: self.release.clone(),
            id: self.id,
            span: self.span.clone(),
            arrived: self.received,
            caller,
        };
        let body =
            |_: &_, flight: &Arc<Flight>| RequestBody::new(Passed { body, flight: flight.clone() });
        let launched = self.front.launch(&self.worker, launch, head, body).await;
        self.running = Some(launched.inspect_err(|failure| self.answer = Err(failure.kind))?);
        Ok(())
    }

    /// Waits for the head of the response.
    pub async fn head(&mut self) -> Result<Parts, ErrorKind> {
        let head = self.running.as_mut().ok_or(ErrorKind::NoResponse)?.head().await;
        self.answer = head.as_ref().map(|head| head.status).map_err(|kind| *kind);
        head
    }

    /// Whether its guest is still at work, which it may be after its response.
    pub fn is_running(&self) -> bool {
        self.running.as_ref().is_some_and(Running::is_at_work)
    }
}

impl Body for Inner {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let Some(running) = &mut self.running else { return Poll::Ready(None) };
        Pin::new(running).poll_frame(context)
    }
}

/// The request's body. As with a client's, one that breaks kills the guest, which could otherwise act on
/// it as if it were whole.
struct Passed {
    body: RequestBody,
    flight: Arc<Flight>,
}

impl Body for Passed {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let mut frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        match &mut frame {
            Some(Ok(frame)) => _ = frame.trailers_mut().map(headers::disown),
            Some(Err(_)) => self
                .flight
                .kill(ErrorKind::BadRequest.because("its caller broke the request's body off")),
            None => {}
        }
        Poll::Ready(frame)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        let outcome = match &self.running {
            None => self.answer.map(drop),
            Some(running) => running.conclude("its caller stopped waiting"),
        };
        let (release, now) = (Some(&*self.release), Instant::now());
        self.front.recorder.on(self.worker.index).request(
            release,
            outcome,
            now - self.received,
            now,
        );
        trace::end(&self.span, release, self.answer.ok(), outcome);
    }
}
