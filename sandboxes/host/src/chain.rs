//! Passes a guest's request to another function of its tenant, within the process.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use berth_pool::heap::unmeasured;
use berth_sandbox::response::{self, Writer};
use berth_sandbox::{RequestBody, Services};
use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Method, Request, Response};
use http_body::Body;
use http_body_util::BodyExt;

use crate::Incoming;
use crate::unmeasured::Unmeasured;

/// The function that a URL's authority names, if it is `{function}.internal`. Spin's guests write
/// `{function}.spin.internal`.
pub fn callee(authority: &str) -> Option<String> {
    let host = authority.strip_suffix(":80").unwrap_or(authority).to_ascii_lowercase();
    let (function, domain) = host.strip_suffix('.').unwrap_or(&host).split_once('.')?;
    matches!(domain, "internal" | "spin.internal").then(|| function.to_owned())
}

/// The body stays with the caller until the callee reads it.
pub fn call<B: Body<Data = Bytes> + Send + Unpin + 'static>(
    services: &Arc<dyn Services>,
    function: &str,
    request: Request<B>,
) -> impl Future<Output = Response<Incoming>> + use<B> {
    let (head, body) = request.into_parts();
    // A response's channel has the rules that this needs: a bounded buffer, and no cut-off body that looks whole.
    let (mut writer, reader) = unmeasured(|| response::channel(&Method::POST));
    let (mut framing, ()) = Response::new(()).into_parts();
    framing.headers.extend(
        head.headers.get_all(CONTENT_LENGTH).iter().map(|length| (CONTENT_LENGTH, length.clone())),
    );
    match writer.head(framing) {
        Ok(()) if body.is_end_stream() => drop(writer.finish(None)),
        Ok(()) => services.session().spawn(upload(body, writer)),
        Err(_) => {}
    }
    let answer = unmeasured(|| {
        services.call(function, Request::from_parts(head.clone(), RequestBody::new(reader)))
    });
    async { Unmeasured::new(answer).await.map(Incoming) }
}

/// It runs in the caller's slices, and so ends with the caller. Dropping `writer` cuts the body off.
async fn upload(mut body: impl Body<Data = Bytes> + Unpin, mut writer: Writer) {
    loop {
        let room = poll_fn(|context| match (writer.poll_ready(context), writer.is_deserted()) {
            (_, true) => Poll::Ready(false),
            (room, false) => room.map(|()| true),
        });
        // Dropping `body` then fails the caller's writes, which would otherwise wait for ever.
        if !room.await {
            return;
        }
        let trailers = match body.frame().await.map(|frame| frame.map(|frame| frame.into_data())) {
            Some(Ok(Ok(chunk))) if unmeasured(|| writer.write(&chunk)).is_ok() => continue,
            Some(Ok(Err(frame))) => frame.into_trailers().ok(),
            None => None,
            Some(_) => return,
        };
        return drop(writer.finish(trailers));
    }
}
