//! One call of a component's `wasi:http` handler, and the passing on of its response.

use std::fmt::Display;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use berth_pool::heap;
use berth_sandbox::response::Writer;
use berth_sandbox::{ErrorKind, Failure, Origin};
use http_body::Body;
use parking_lot::Mutex;
use wasmtime::bail;
use wasmtime_wasi::I32Exit;
use wasmtime_wasi_http::WasiBody;

use super::{Request, Return, failure, p2, p3, spin};
use crate::instance::{Instance, Task};
use crate::lease::Lease;
use crate::linked::{Exports, Handler};

/// More than a guest's body buffers, so that its end need not wait for room. A stream of the host's may
/// have more when its guest traps, and is cut off.
const LAST_FRAMES: usize = 8;

/// What the guest leaves for the call, which cannot reach into a store that is running.
pub(super) type Mailbox = Arc<Mutex<Option<Result<http::Response<WasiBody>, Failure>>>>;

pub(crate) struct HandlerCall {
    task: Task<(Box<Instance>, wasmtime::Result<()>)>,
    body: Option<WasiBody>,
    mailbox: Mailbox,
}

impl HandlerCall {
    pub(super) fn new(mut instance: Box<Instance>, request: Request) -> Self {
        let mailbox = Mailbox::default();
        let sender = mailbox.clone();
        let task = Box::pin(async move {
            let result = handle(&mut instance, request, sender).await;
            (instance, result)
        });
        Self { task, body: None, mailbox }
    }

    pub(super) fn poll(
        &mut self,
        lease: &mut Lease,
        response: &mut Writer,
        context: &mut Context<'_>,
    ) -> Poll<Return> {
        let Poll::Ready((instance, result)) = lease.enter(|| self.task.as_mut().poll(context))
        else {
            // Taking a chunk wakes a guest that waits for room, so nothing more is needed to resume it.
            return match self.forward(response, context, true) {
                Poll::Ready(Err(failure)) => Return::cut_short(failure),
                _ => Poll::Pending,
            };
        };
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
            Some(Err(failure)) => return Poll::Ready(Err(failure)),
            None => {}
        }
        let mut spare = 0..LAST_FRAMES;
        while let Some(body) = &mut self.body {
            if wait {
                ready!(response.poll_ready(context));
            } else if spare.next().is_none() {
                return Poll::Pending;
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

pub(super) fn is_secure(request: &Request) -> bool {
    request.extensions().get().is_some_and(|origin: &Origin| origin.secure)
}

pub(super) fn no_response(code: impl Display) -> Failure {
    ErrorKind::NoResponse
        .because(format!("the handler gave an error in place of a response: {code}"))
}

async fn handle(
    instance: &mut Instance,
    mut request: Request,
    mailbox: Mailbox,
) -> wasmtime::Result<()> {
    let Instance { store, exports: Exports::Component { handler, reads_headers, .. }, .. } =
        instance
    else {
        bail!("the instance is not a component's")
    };
    if *reads_headers {
        spin::describe(&mut request);
    }
    match handler {
        Handler::P2(proxy) => p2::handle(store, proxy, request, mailbox).await,
        // Its future is much the larger.
        Handler::P3(service) => Box::pin(p3::handle(store, service, request, mailbox)).await,
    }
}
