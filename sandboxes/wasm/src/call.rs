//! One call of an instance's handler, and the passing on of its response.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use berth_pool::heap;
use berth_sandbox::response::Writer;
use berth_sandbox::{ErrorKind, Failure, RequestBody};
use http_body::Body;
use parking_lot::Mutex;
use wasmtime_wasi::I32Exit;
use wasmtime_wasi_http::WasiHttpView;
use wasmtime_wasi_http::p2::bindings::http::types::{ErrorCode, Scheme};
use wasmtime_wasi_http::p2::body::HyperOutgoingBody;

use crate::host::{Host, Upload};
use crate::instance::{Instance, Task};
use crate::lease::Lease;

/// What the guest leaves for the call, which cannot reach into a store that is running.
type Mailbox = Arc<Mutex<Option<Result<http::Response<HyperOutgoingBody>, ErrorCode>>>>;

pub(crate) struct Call {
    task: Task<(Box<Instance>, wasmtime::Result<()>)>,
    body: Option<HyperOutgoingBody>,
    mailbox: Mailbox,
}

/// A call that is over.
pub(crate) struct Return {
    /// `None` if the guest was cut short. Dropping it makes an unfinished body look finished, so it
    /// must be kept until the response is closed.
    pub instance: Option<Box<Instance>>,
    /// Whether the handler returned, and did not trap or exit.
    pub orderly: bool,
    pub outcome: Result<(), Failure>,
}

/// What a trap means for its request.
pub(crate) fn failure(host: &Host, error: &wasmtime::Error) -> Failure {
    match host.refusal() {
        Some(refusal) => refusal.kind.because(format!("{}, and then: {error:#}", refusal.detail)),
        None => ErrorKind::Trap.because(format!("{error:#}")),
    }
}

impl Call {
    pub fn new(mut instance: Box<Instance>, request: http::Request<RequestBody>) -> Self {
        let mailbox = Mailbox::default();
        let sender = mailbox.clone();
        let task = Box::pin(async move {
            let result = handle(&mut instance, request, sender).await;
            (instance, result)
        });
        Self { task, body: None, mailbox }
    }

    pub fn poll(
        &mut self,
        lease: &mut Lease,
        response: &mut Writer,
        context: &mut Context<'_>,
    ) -> Poll<Return> {
        let Poll::Ready((instance, result)) = lease.enter(|| self.task.as_mut().poll(context))
        else {
            // Taking a chunk wakes a guest that waits for room, so nothing more is needed to resume it.
            return match self.forward(response, context, true) {
                Poll::Ready(outcome @ Err(_)) => {
                    Poll::Ready(Return { instance: None, orderly: false, outcome })
                }
                _ => Poll::Pending,
            };
        };
        // What is left is at most the few chunks that a body buffers, so it need not wait for room.
        let outcome = match (self.forward(response, context, false), &result) {
            (Poll::Ready(outcome @ Err(_)), _) => outcome,
            (_, Err(error)) if !matches!(error.downcast_ref(), Some(I32Exit(0))) => {
                Err(failure(instance.store.data(), error))
            }
            _ => Ok(()),
        };
        Poll::Ready(Return { instance: Some(instance), orderly: result.is_ok(), outcome })
    }

    /// Passes on as much of the response as the guest has made.
    fn forward(
        &mut self,
        response: &mut Writer,
        context: &mut Context<'_>,
        wait: bool,
    ) -> Poll<Result<(), Failure>> {
        match self.mailbox.lock().take() {
            Some(Ok(answer)) => {
                let (head, body) = answer.into_parts();
                self.body = Some(body);
                response.head(head)?;
            }
            Some(Err(code)) => {
                let detail = format!("the handler gave an error in place of a response: {code}");
                return Poll::Ready(Err(ErrorKind::NoResponse.because(detail)));
            }
            None => {}
        }
        while let Some(body) = &mut self.body {
            if wait {
                ready!(response.poll_ready(context));
            }
            let end = match ready!(Pin::new(body).poll_frame(context)) {
                Some(Ok(frame)) => match frame.into_data() {
                    Ok(chunk) => {
                        // The connection frees the copy, so it is not the guest's to pay for.
                        heap::unmeasured(|| response.write(&chunk))?;
                        continue;
                    }
                    Err(frame) => response.finish(frame.into_trailers().ok()),
                },
                Some(Err(_)) => response.abandon(),
                None => response.finish(None),
            };
            self.body = None;
            end?;
        }
        Poll::Ready(Ok(()))
    }
}

async fn handle(
    instance: &mut Instance,
    request: http::Request<RequestBody>,
    mailbox: Mailbox,
) -> wasmtime::Result<()> {
    let Instance { store, proxy, .. } = instance;
    store.set_epoch_deadline(1);
    let mut http = store.data_mut().http();
    let request = http.new_incoming_request(Scheme::Http, request.map(Upload))?;
    let out =
        http.new_response_outparam_from_callback(move |response| *mailbox.lock() = Some(response))?;
    proxy.wasi_http_incoming_handler().call_handle(store, request, out).await
}
