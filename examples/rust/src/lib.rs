//! A `wasi:http` 0.2 function that greets, counts and echoes.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU32, Ordering};

use wasip2::exports::http::incoming_handler::Guest;
use wasip2::http::types::{
    Fields, IncomingRequest, Method, OutgoingBody, OutgoingResponse, ResponseOutparam,
};

/// Every request gets a fresh sandbox, so this never passes 1.
static REQUESTS: AtomicU32 = AtomicU32::new(0);

struct Hello;

wasip2::http::proxy::export!(Hello);

impl Guest for Hello {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        let target = request.path_with_query().unwrap_or_default();
        let path = target.split('?').next().unwrap_or_default();
        match (request.method(), path) {
            (Method::Get, "/") => respond(out, 200, "Hello from Rust!\n".as_bytes()),
            (Method::Get, "/count") => {
                let count = REQUESTS.fetch_add(1, Ordering::Relaxed) + 1;
                respond(out, 200, format!("{count}\n").as_bytes());
            }
            (Method::Post, "/echo") => {
                let body = request.consume().expect("the body is taken once");
                respond(out, 200, body.stream().expect("the stream is taken once"));
            }
            _ => respond(out, 404, "Not found\n".as_bytes()),
        }
    }
}

/// Sends the head, then streams `content` as the body.
fn respond(out: ResponseOutparam, status: u16, mut content: impl Read) {
    let headers = Fields::from_list(&[("content-type".into(), b"text/plain".into())]);
    let response = OutgoingResponse::new(headers.expect("the header is valid"));
    response.set_status_code(status).expect("a valid status");
    let body = response.body().expect("the body is taken once");
    ResponseOutparam::set(out, Ok(response));

    let mut stream = body.write().expect("the stream is taken once");
    let copied = io::copy(&mut content, &mut stream);
    drop(stream);
    // A body left unfinished tells the client that it was cut off.
    let sent = copied.and_then(|_| OutgoingBody::finish(body, None).map_err(io::Error::other));
    if let Err(error) = sent {
        eprintln!("the response was not delivered: {error}");
    }
}
