//! One request, its arguments, and the means to answer it.

use std::str::FromStr;

use wasip2::http::types::{
    Fields, IncomingRequest, OutgoingBody, OutgoingResponse, ResponseOutparam,
};
use wasip2::io::streams::{OutputStream, StreamError};

/// A request that has not been answered yet.
pub struct Call {
    pub request: IncomingRequest,
    pub target: String,
    out: ResponseOutparam,
}

impl Call {
    pub fn new(request: IncomingRequest, out: ResponseOutparam) -> Self {
        let target = request.path_with_query().unwrap_or_default();
        Self { request, target, out }
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// The query argument `name`, if it was given. One that does not parse traps.
    pub fn optional<T: FromStr>(&self, name: &str) -> Option<T> {
        let (_, query) = self.target.split_once('?')?;
        let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.find(|(key, _)| *key == name)?;
        Some(value.parse().unwrap_or_else(|_| panic!("bad argument {name}")))
    }

    pub fn arg<T: FromStr>(&self, name: &str) -> T {
        self.optional(name).unwrap_or_else(|| panic!("missing argument {name}"))
    }

    /// Answers 200 with `text`.
    pub fn reply(self, text: &str) {
        let body = self.begin(200, &[]);
        body.write(text.as_bytes());
        body.finish();
    }

    /// Sends the head of the response.
    pub fn begin(self, status: u16, headers: &[(&str, &str)]) -> Body {
        let fields = Fields::new();
        for (name, value) in headers {
            // A host may refuse a header here or drop it later: the client must not see it.
            let _ = fields.append(name, value.as_bytes());
        }
        let response = OutgoingResponse::new(fields);
        response.set_status_code(status).expect("a status of three digits");
        let body = response.body().expect("taken once");
        ResponseOutparam::set(self.out, Ok(response));
        let stream = body.write().expect("taken once");
        Body { stream, body, request: self.request }
    }
}

/// The body of a response whose head has been sent. Failed writes are ignored, so that stopping a
/// guest is always the host's doing.
pub struct Body {
    // A stream must be dropped before its body.
    stream: OutputStream,
    body: OutgoingBody,
    pub request: IncomingRequest,
}

impl Body {
    pub fn write(&self, bytes: &[u8]) {
        for chunk in bytes.chunks(4096) {
            let _ = self.stream.blocking_write_and_flush(chunk);
        }
    }

    pub fn finish(self) {
        drop(self.stream);
        let _ = OutgoingBody::finish(self.body, None);
    }
}

/// Hands each piece of the request's body to `each`. Traps if the body is cut off.
pub fn read_body(request: &IncomingRequest, mut each: impl FnMut(&[u8])) {
    let body = request.consume().expect("taken once");
    let stream = body.stream().expect("taken once");
    loop {
        match stream.blocking_read(64 * 1024) {
            Ok(bytes) => each(&bytes),
            Err(StreamError::Closed) => return,
            Err(StreamError::LastOperationFailed(_)) => panic!("the request's body was cut off"),
        }
    }
}
