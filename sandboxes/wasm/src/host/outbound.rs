//! `wasi:http`, with every outbound request denied.

use berth_pool::heap;
use berth_sandbox::Stream;
use http::HeaderName;
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi_http::p2::bindings::LinkOptions;
use wasmtime_wasi_http::p2::bindings::http::types::{self, ErrorCode};
use wasmtime_wasi_http::p2::types::{HostFutureIncomingResponse, HostOutgoingRequest};
use wasmtime_wasi_http::{
    DEFAULT_FORBIDDEN_HEADERS, Error, RequestOptions, WasiBody, WasiHttp, WasiHttpHooks,
    WasiHttpView,
};

use super::Host;
use super::limits::CHUNK_BYTES;

type Outgoing = (Resource<HostOutgoingRequest>, Option<Resource<RequestOptions>>);
type Sent = Result<Resource<HostFutureIncomingResponse>, ErrorCode>;
type Io = Box<dyn Future<Output = Result<(), Error>> + Send>;

pub(super) fn link_http(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, WasiHttp>(linker, &LinkOptions::default().into(), Host::http)?;
    // Wasmtime's own handler spawns a task for each request, which nobody would be charged for.
    linker.instance("wasi:http/outgoing-handler@0.2.12")?.func_wrap("handle", deny)
}

fn deny(
    mut store: StoreContextMut<'_, Host>,
    (request, options): Outgoing,
) -> wasmtime::Result<(Sent,)> {
    let grant = &mut store.data_mut().grant;
    grant.table().delete(request)?;
    options.map(|options| grant.table().delete(options)).transpose()?;
    if let Some(services) = grant.services() {
        heap::unmeasured(|| services.log(Stream::Err, b"berth: an outbound request was denied\n"));
    }
    Ok((Err(ErrorCode::HttpRequestDenied),))
}

#[derive(Default)]
pub(super) struct Hooks;

impl WasiHttpHooks for Hooks {
    fn is_forbidden_header(&mut self, name: &HeaderName) -> bool {
        static FORBIDDEN: [HeaderName; 9] = DEFAULT_FORBIDDEN_HEADERS;
        FORBIDDEN.contains(name)
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        CHUNK_BYTES
    }

    fn send_request(
        &mut self,
        _: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Io,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Io), Error>> + Send> {
        Box::new(std::future::ready(Err(Error::HttpRequestDenied)))
    }
}
