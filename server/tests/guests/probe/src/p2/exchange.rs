//! The request and the response, as `wasi:http` resources.

use wasip2::http::types::{Fields, OutgoingBody, OutgoingResponse};
pub use wasip2::http::types::{IncomingRequest as Request, ResponseOutparam as Outlet};
use wasip2::io::streams::{OutputStream, StreamError};

/// The body of a response whose head has been sent. Failed writes are ignored, so that stopping a
/// guest is always the host's doing.
pub struct Body {
    // A stream must be dropped before its body.
    stream: OutputStream,
    body: OutgoingBody,
    pub request: Request,
}

impl Body {
    pub async fn begin(
        request: Request,
        out: Outlet,
        status: u16,
        headers: &[(&str, &str)],
    ) -> Self {
        let fields = Fields::new();
        for (name, value) in headers {
            // A host may refuse a header here or drop it later: the client must not see it.
            let _ = fields.append(name, value.as_bytes());
        }
        let response = OutgoingResponse::new(fields);
        response.set_status_code(status).expect("a status of three digits");
        let body = response.body().expect("taken once");
        Outlet::set(out, Ok(response));
        let stream = body.write().expect("taken once");
        Self { stream, body, request }
    }

    pub async fn write(&self, bytes: &[u8]) {
        for chunk in bytes.chunks(4096) {
            let _ = self.stream.blocking_write_and_flush(chunk);
        }
    }

    pub async fn finish(self) {
        self.finish_with(None).await;
    }

    pub async fn finish_with(self, trailers: Option<Fields>) {
        drop(self.stream);
        let _ = OutgoingBody::finish(self.body, trailers);
    }
}

/// Hands each piece of the request's body to `each`. Traps if the body is cut off.
pub async fn read_body(request: &Request, mut each: impl AsyncFnMut(&[u8])) {
    let body = request.consume().expect("taken once");
    let stream = body.stream().expect("taken once");
    loop {
        match stream.blocking_read(64 * 1024) {
            Ok(bytes) => each(&bytes).await,
            Err(StreamError::Closed) => return,
            Err(StreamError::LastOperationFailed(_)) => panic!("the request's body was cut off"),
        }
    }
}
