//! One component instance, from instantiation to the cleaning of its slots.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use berth_pool::heap;
use berth_sandbox::response::Writer;
use berth_sandbox::{ErrorKind, Failure, Invocation, Program, RequestBody, Sandbox};
use http_body::Body;
use parking_lot::Mutex;
use wasmtime::{Store, ensure};
use wasmtime_wasi::I32Exit;
use wasmtime_wasi_http::WasiHttpView;
use wasmtime_wasi_http::p2::bindings::http::types::{ErrorCode, Scheme};
use wasmtime_wasi_http::p2::body::HyperOutgoingBody;

use crate::backend::WasmProgram;
use crate::host::{self, Host, HostHeap, Upload};
use crate::slots::{Leased, lease_is_used_up};

type Guest = Pin<Box<dyn Future<Output = (Store<Host>, Result<(), Failure>)> + Send>>;

/// What the guest leaves for the sandbox, which cannot reach into a store that is running.
#[derive(Default)]
struct Mailbox {
    entered: OnceLock<Instant>,
    response: Mutex<Option<Result<http::Response<HyperOutgoingBody>, ErrorCode>>>,
}

pub(crate) struct WasmSandbox {
    guest: Option<Guest>,
    /// Kept from the guest's end until the reset: dropping it makes an unfinished body look finished.
    store: Option<Store<Host>>,
    body: Option<HyperOutgoingBody>,
    mailbox: Arc<Mailbox>,
    heap: HostHeap,
    lease: Leased,
}

impl WasmSandbox {
    pub fn new(program: Arc<WasmProgram>, lease: Leased, invocation: Invocation) -> Self {
        let mailbox = Arc::new(Mailbox::default());
        let heap = HostHeap::new(invocation.services.clone());
        let guest = Box::pin(run(program, invocation, mailbox.clone()));
        Self { guest: Some(guest), store: None, body: None, mailbox, heap, lease }
    }

    fn advance(
        &mut self,
        response: &mut Writer,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Failure>> {
        let Some(guest) = &mut self.guest else { return Poll::Ready(Ok(())) };
        let Poll::Ready((store, outcome)) = self.lease.enter(|| guest.as_mut().poll(context))
        else {
            // Taking a chunk wakes a guest that waits for room, so nothing more is needed to resume it.
            return match self.forward(response, context, true) {
                Poll::Ready(Err(failure)) => Poll::Ready(Err(failure)),
                _ => Poll::Pending,
            };
        };
        (self.guest, self.store) = (None, Some(store));
        // What is left is at most the few chunks that a body buffers, so it need not wait for room.
        match self.forward(response, context, false) {
            Poll::Ready(Err(failure)) => Poll::Ready(Err(failure)),
            _ => Poll::Ready(outcome),
        }
    }

    /// Passes on as much of the response as the guest has made.
    fn forward(
        &mut self,
        response: &mut Writer,
        context: &mut Context<'_>,
        wait: bool,
    ) -> Poll<Result<(), Failure>> {
        match self.mailbox.response.lock().take() {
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

impl Sandbox for WasmSandbox {
    fn poll(
        &mut self,
        response: &mut Writer,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Failure>> {
        let (progress, allocated) = heap::measure(|| self.advance(response, context));
        if progress.is_pending() {
            self.heap.charge(allocated)?;
        }
        progress
    }

    fn entered(&self) -> Option<Instant> {
        self.mailbox.entered.get().copied()
    }

    fn reset(&mut self) -> bool {
        let running = (self.guest.take(), self.store.take());
        if running.0.is_some() || running.1.is_some() {
            self.lease.enter(|| drop(running));
        }
        self.lease.reset()
    }
}

async fn run(
    program: Arc<WasmProgram>,
    invocation: Invocation,
    mailbox: Arc<Mailbox>,
) -> (Store<Host>, Result<(), Failure>) {
    let Invocation { request, memory_limit, services } = invocation;
    let mut store = host::store(program.handler.engine(), program.needs(), memory_limit, services);
    let outcome = match handle(&program, &mut store, request, mailbox).await {
        Ok(()) => Ok(()),
        Err(error) if matches!(error.downcast_ref(), Some(I32Exit(0))) => Ok(()),
        Err(error) => Err(match store.data().refusal() {
            Some(refusal) => {
                refusal.kind.because(format!("{}, and then: {error:#}", refusal.detail))
            }
            None => ErrorKind::Trap.because(format!("{error:#}")),
        }),
    };
    (store, outcome)
}

async fn handle(
    program: &WasmProgram,
    store: &mut Store<Host>,
    request: http::Request<RequestBody>,
    mailbox: Arc<Mailbox>,
) -> wasmtime::Result<()> {
    let instance = program.handler.instantiate_async(&mut *store).await?;
    ensure!(lease_is_used_up(), "the component created fewer memories than were prepared for it");
    mailbox.entered.get_or_init(Instant::now);

    let mut http = store.data_mut().http();
    let request = http.new_incoming_request(Scheme::Http, request.map(Upload))?;
    let out = http.new_response_outparam_from_callback(move |response| {
        *mailbox.response.lock() = Some(response)
    })?;
    instance.wasi_http_incoming_handler().call_handle(store, request, out).await
}
