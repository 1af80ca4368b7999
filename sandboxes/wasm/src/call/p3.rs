//! Calls the handler of `wasi:http` 0.3, which returns its response and may work on afterwards.

use std::future::poll_fn;

use berth_sandbox::{ErrorKind, Failure};
use http::header::HOST;
use http::uri::{Authority, Scheme};
use http_body_util::BodyExt;
use tokio::sync::watch;
use wasmtime::component::Accessor;
use wasmtime::{Store, Trap};
use wasmtime_wasi_http::p3::bindings::Service;
use wasmtime_wasi_http::p3::{self, Response};
use wasmtime_wasi_http::{WasiBody, WasiHttpView};

use super::Request;
use super::handler::{Mailbox, is_secure, no_response};
use crate::host::Host;

/// It is over when the guest's tasks have ended and its response has been passed on. The body may
/// outlast those tasks, since it may be a stream of the host's.
pub(super) async fn handle(
    store: &mut Store<Host>,
    service: &Service,
    request: Request,
    mailbox: Mailbox,
) -> wasmtime::Result<()> {
    let request = incoming(store.data_mut(), request);
    let ran = store.run_concurrent(async |store| {
        let (passing, mut passed) = watch::channel(());
        let answer = service.handle(store, request).await?.map_err(no_response);
        *mailbox.lock() = Some(answer.and_then(|response| outgoing(store, response, passing)));
        poll_fn(|context| store.poll_no_interesting_tasks(context)).await;
        let _ = passed.changed().await;
        wasmtime::error::Ok(())
    });
    match ran.await.flatten() {
        // A task that ends with no result has not crashed: it has not responded.
        Err(error) if error.downcast_ref() == Some(&Trap::NoAsyncResult) => {
            Err(ErrorKind::NoResponse.because("the handler ended without a response").into())
        }
        result => result,
    }
}

fn incoming(host: &mut Host, request: Request) -> p3::Request {
    let scheme = if is_secure(&request) { Scheme::HTTPS } else { Scheme::HTTP };
    let named =
        request.headers().get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let request = request.map(|body| host.incoming_body(body));
    let (mut request, _) = p3::Request::from_http(host.http().hooks, request);
    (request.scheme, request.authority) = (Some(scheme), request.authority.or(named));
    request
}

/// `passing` is dropped with the body, which is when the guest learns that it has been sent.
fn outgoing(
    store: &Accessor<Host>,
    response: Response,
    passing: watch::Sender<()>,
) -> Result<http::Response<WasiBody>, Failure> {
    let mut passed = passing.subscribe();
    let sent = async move { passed.changed().await.or(Ok(())) };
    let response = store.with(|store| response.into_http(store, sent));
    let response =
        response.map_err(|error| ErrorKind::BadResponse.because(format!("{error:#}")))?;
    Ok(response.map(|body| WasiBody::new(body.inspect_err(move |_| _ = &passing))))
}
