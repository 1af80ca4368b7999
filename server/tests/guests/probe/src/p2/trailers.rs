//! Answers as a gRPC method that streams both ways would.

use wasip2::http::types::{Fields, IncomingBody};

use crate::call::Call;

/// Echoes the body as it arrives. The trailers are `grpc-status`, a forged `berth-error`, and `seen`
/// for each of the request's own.
pub async fn echo(call: Call) {
    let headers =
        [("content-type", "application/grpc"), ("trailer", "grpc-status, seen, berth-error")];
    let response = call.begin(200, &headers).await;
    let body = response.request.consume().expect("taken once");
    let stream = body.stream().expect("taken once");
    while let Ok(bytes) = stream.blocking_read(64 * 1024) {
        response.write(&bytes).await;
    }
    drop(stream);
    let arriving = IncomingBody::finish(body);
    arriving.subscribe().block();
    let theirs = arriving.get().expect("ready").expect("taken once").expect("a whole body");

    let ours = Fields::new();
    let _ = ours.append("grpc-status", b"0");
    let _ = ours.append("berth-error", b"forged");
    for (name, value) in theirs.iter().flat_map(Fields::entries) {
        let _ = ours.append("seen", &[name.as_bytes(), b"=", &value].concat());
    }
    response.finish_with(Some(ours)).await;
}
