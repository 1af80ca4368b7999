//! `wasi:http` 0.3.

use wasmtime::component::{Access, Accessor, Linker, Resource};
use wasmtime_wasi_http::p3::bindings::http::client::HostWithStore;
use wasmtime_wasi_http::p3::bindings::http::types::{
    self, ErrorCode, HostRequestWithStore, HostResponseWithStore,
};
use wasmtime_wasi_http::p3::{Request, Response};
use wasmtime_wasi_http::{WasiHttp, WasiHttpView};

use super::relay::intact;
use super::{Refused, Target};
use crate::host::Host;

type Sent = Result<Resource<Response>, ErrorCode>;

pub(in crate::host) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, WasiHttp>(linker, Host::http)?;
    let types = &mut linker.instance("wasi:http/types@0.3.0")?;
    types.func_wrap(
        "[static]request.new",
        |mut store, (headers, contents, trailers, options)| {
            let (contents, store) =
                (intact(&mut store, contents)?, Access::<_, WasiHttp>::new(store, Host::http));
            Ok((<WasiHttp as HostRequestWithStore<Host>>::new(
                store, headers, contents, trailers, options,
            )?,))
        },
    )?;
    types.func_wrap("[static]response.new", |mut store, (headers, contents, trailers)| {
        let (contents, store) =
            (intact(&mut store, contents)?, Access::<_, WasiHttp>::new(store, Host::http));
        Ok((<WasiHttp as HostResponseWithStore<Host>>::new(store, headers, contents, trailers)?,))
    })?;
    linker.instance("wasi:http/client@0.3.0")?.func_wrap_concurrent("send", |store, (request,)| {
        Box::pin(
            async move { Ok((send(&store.with_getter::<WasiHttp>(Host::http), request).await?,)) },
        )
    })
}

async fn send(
    store: &Accessor<Host, WasiHttp>,
    request: Resource<Request>,
) -> wasmtime::Result<Sent> {
    wasmtime::ensure!(request.owned(), "send must own its request");
    if let Err(refused) = store.with(|mut store| allow(store.data_mut(), &request))? {
        store.with(|store| <WasiHttp as HostRequestWithStore<Host>>::drop(store, request))?;
        return Ok(Err(match refused {
            Refused::Method => ErrorCode::HttpRequestMethodInvalid,
            Refused::Scheme => ErrorCode::HttpProtocolError,
            Refused::Limit => ErrorCode::ConnectionLimitReached,
            Refused::Denied => ErrorCode::HttpRequestDenied,
        }));
    }
    // Its first poll hands the request to the hooks, so no other can come in between.
    match <WasiHttp as HostWithStore<Host>>::send(store, request).await {
        Ok(response) => Ok(Ok(response)),
        Err(error) => Ok(Err(error.downcast()?)),
    }
}

fn allow(host: &mut Host, request: &Resource<Request>) -> wasmtime::Result<Result<(), Refused>> {
    let request = host.grant.table().get_mut(request)?;
    request.path_with_query.get_or_insert_with(|| http::uri::PathAndQuery::from_static("/"));
    let target = Target {
        tunnel: request.method == http::Method::CONNECT,
        scheme: request.scheme.as_ref().map(ToString::to_string),
        authority: request.authority.as_ref().map(ToString::to_string),
    };
    let options = request.options.as_deref().copied().unwrap_or_default();
    Ok(host.grant.allow(target, options))
}
