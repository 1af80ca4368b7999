//! The request and the response, as `wasi:http` 0.3 resources and streams.

use std::cell::RefCell;

use futures::channel::oneshot;
use futures::lock::Mutex;
use wasip3::http::types::{self, ErrorCode, Fields, Response};
use wasip3::wit_bindgen::{FutureWriter, StreamReader, StreamResult, StreamWriter};
use wasip3::{wit_future, wit_stream};

use crate::call::Call;

pub type Outlet = oneshot::Sender<Response>;
type Ending = Result<Option<Fields>, ErrorCode>;

/// Reading its body uses it up.
pub struct Request(pub RefCell<Option<types::Request>>);

impl Request {
    pub fn new(request: types::Request) -> Self {
        Self(Some(request).into())
    }

    pub fn with<T>(&self, look: impl FnOnce(&types::Request) -> T) -> T {
        look(self.0.borrow().as_ref().expect("a request that is not used up"))
    }
}

/// The body of a response whose head has been sent. Failed writes are ignored, so that stopping a
/// guest is always the host's doing. Dropping it ends it with an error.
pub struct Body {
    stream: Mutex<StreamWriter<u8>>,
    ending: FutureWriter<Ending>,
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
        let (stream, contents) = wit_stream::new();
        let (ending, trailers) = wit_future::new(|| Err(ErrorCode::InternalError(None)));
        let (response, _) = Response::new(fields, Some(contents), trailers);
        response.set_status_code(status).expect("a status of three digits");
        let _ = out.send(response);
        let mut stream: StreamWriter<u8> = stream;
        // It is taken once the host has the response.
        let _ = stream.write(Vec::new()).await;
        Self { stream: stream.into(), ending, request }
    }

    pub async fn write(&self, bytes: &[u8]) {
        self.stream.lock().await.write_all(bytes.to_vec()).await;
    }

    pub async fn finish(self) {
        self.finish_with(None).await;
    }

    async fn finish_with(self, trailers: Option<Fields>) {
        drop(self.stream);
        let _ = self.ending.write(Ok(trailers)).await;
    }
}

/// Hands each piece of `stream` to `each`.
pub async fn read_all(mut stream: StreamReader<u8>, mut each: impl AsyncFnMut(&[u8])) {
    let mut piece = Vec::with_capacity(64 * 1024);
    loop {
        let status;
        (status, piece) = stream.read(piece).await;
        if !piece.is_empty() {
            each(&piece).await;
        }
        if status == StreamResult::Dropped {
            return;
        }
        piece.clear();
    }
}

/// Hands each piece of the request's body to `each`, and gives its trailers. Traps if it is cut off.
pub async fn read_body(request: &Request, each: impl AsyncFnMut(&[u8])) -> Option<Fields> {
    let request = request.0.take().expect("taken once");
    let (stream, ending) = types::Request::consume_body(request, wit_future::new(|| Ok(())).1);
    read_all(stream, each).await;
    ending.await.expect("the request's body was cut off")
}

/// As the route of the same name in 0.2.
pub async fn echo_trailers(call: Call) {
    let headers =
        [("content-type", "application/grpc"), ("trailer", "grpc-status, seen, berth-error")];
    let body = call.begin(200, &headers).await;
    let theirs = read_body(&body.request, async |bytes| body.write(bytes).await).await;
    let ours = Fields::new();
    let _ = ours.append("grpc-status", b"0");
    let _ = ours.append("berth-error", b"forged");
    for (name, value) in theirs.iter().flat_map(Fields::copy_all) {
        let _ = ours.append("seen", &[name.as_bytes(), b"=", &value].concat());
    }
    body.finish_with(Some(ours)).await;
}
