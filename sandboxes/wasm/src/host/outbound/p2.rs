//! `wasi:http` 0.2.

use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi_http::p2::bindings::LinkOptions;
use wasmtime_wasi_http::p2::bindings::http::outgoing_handler::Host as _;
use wasmtime_wasi_http::p2::bindings::http::types::{self, ErrorCode, Method, Scheme};
use wasmtime_wasi_http::p2::types::{HostFutureIncomingResponse, HostOutgoingRequest};
use wasmtime_wasi_http::{Error, RequestOptions, WasiHttp, WasiHttpView};

use super::{Refused, Target};
use crate::host::Host;

type Outgoing = (Resource<HostOutgoingRequest>, Option<Resource<RequestOptions>>);
type Sent = Result<Resource<HostFutureIncomingResponse>, ErrorCode>;

pub(in crate::host) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, WasiHttp>(linker, &LinkOptions::default().into(), Host::http)?;
    linker
        .allow_shadowing(true)
        .instance("wasi:http/types@0.2.12")?
        .func_wrap("http-error-code", body_error)?;
    linker.instance("wasi:http/outgoing-handler@0.2.12")?.func_wrap("handle", handle)
}

/// Wasmtime's own handler spawns a task, which nobody is charged for. So it gets only requests that
/// have been counted and allowed, and its task only waits for the session's.
fn handle(
    mut store: StoreContextMut<'_, Host>,
    (request, options): Outgoing,
) -> wasmtime::Result<(Sent,)> {
    // A guest can declare them as borrowed, and would then keep handles that have no resources.
    wasmtime::ensure!(
        request.owned() && options.as_ref().is_none_or(Resource::owned),
        "handle must own its arguments"
    );
    let grant = &mut store.data_mut().grant;
    let options =
        options.map(|options| grant.table().delete(options)).transpose()?.unwrap_or_default();
    let target = target(grant.table().get_mut(&request)?);
    if let Err(refused) = grant.allow(target, options) {
        grant.table().delete(request)?;
        return Ok((Err(match refused {
            Refused::Method => ErrorCode::HttpRequestMethodInvalid,
            Refused::Scheme => ErrorCode::HttpProtocolError,
            Refused::Limit => ErrorCode::ConnectionLimitReached,
            Refused::Denied => ErrorCode::HttpRequestDenied,
        }),));
    }
    Ok((match grant.http().handle(request, None) {
        Ok(response) => Ok(response),
        Err(error) => Err(error.downcast()?),
    },))
}

fn target(request: &mut HostOutgoingRequest) -> Target {
    request.path_with_query.get_or_insert_with(|| "/".into());
    let tunnel = match &request.method {
        Method::Other(name) => name == "CONNECT",
        method => matches!(method, Method::Connect),
    };
    let scheme = request.scheme.as_ref().map(|scheme| match scheme {
        Scheme::Http => "http".into(),
        Scheme::Https => "https".into(),
        Scheme::Other(_) => String::new(),
    });
    Target { tunnel, scheme, authority: request.authority.clone() }
}

/// Why a body broke off. Wasmtime's own answer overlooks the type of error that its bodies give.
fn body_error(
    mut store: StoreContextMut<'_, Host>,
    (failure,): (Resource<types::IoError>,),
) -> wasmtime::Result<(Option<ErrorCode>,)> {
    let failure = store.data_mut().grant.table().get(&failure)?;
    let code = failure.downcast_ref().map(|error| match error {
        Error::ConnectionReadTimeout => ErrorCode::ConnectionReadTimeout,
        Error::ConnectionTerminated => ErrorCode::ConnectionTerminated,
        Error::HttpRequestBodySize(size) => ErrorCode::HttpRequestBodySize(*size),
        Error::HttpResponseIncomplete => ErrorCode::HttpResponseIncomplete,
        _ => ErrorCode::HttpProtocolError,
    });
    Ok((code.or_else(|| failure.downcast_ref().cloned()),))
}
