//! Calls the handler of `wasi:http` 0.2, which answers through a parameter and is over when it returns.

use berth_host::Incoming;
use wasmtime::Store;
use wasmtime_wasi_http::WasiHttpView;
use wasmtime_wasi_http::p2::bindings::Proxy;
use wasmtime_wasi_http::p2::bindings::http::types::Scheme;

use super::Request;
use super::handler::{Mailbox, is_secure, no_response};
use crate::host::{Host, for_guest};

pub(super) async fn handle(
    store: &mut Store<Host>,
    proxy: &Proxy,
    request: Request,
    mailbox: Mailbox,
) -> wasmtime::Result<()> {
    let mut http = store.data_mut().http();
    let scheme = if is_secure(&request) { Scheme::Https } else { Scheme::Http };
    let request = http.new_incoming_request(scheme, request.map(Incoming).map(for_guest))?;
    let out = http.new_response_outparam_from_callback(move |answer| {
        *mailbox.lock() = Some(answer.map_err(no_response));
    })?;
    proxy.wasi_http_incoming_handler().call_handle(store, request, out).await
}
