//! A body from the server, with the errors that `wasi:http` has.

use berth_host::Incoming;
use berth_sandbox::{ErrorKind, Failure};
use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;
use wasmtime_wasi_http::Error;

pub(crate) fn for_guest(body: Incoming) -> impl Body<Data = Bytes, Error = Error> + Send + 'static {
    body.map_err(|failure: Failure| match failure.kind {
        ErrorKind::BodyTooLarge => Error::HttpRequestBodySize(None),
        _ => Error::ConnectionTerminated,
    })
}
