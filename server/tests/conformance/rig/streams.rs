//! An HTTP/2 client that leaves each stream to the test, for what curl cannot be made to do.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::thread::JoinHandle;

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};
use http::HeaderMap;
use http::request::Builder;

use super::{PATIENCE, PROBE_HOST, Response, eventually};

/// One connection, by prior knowledge.
pub struct Streams {
    pub sender: SendRequest<Bytes>,
    driver: JoinHandle<()>,
}

/// Dropping it resets the stream.
pub struct Stream {
    pub upload: SendStream<Bytes>,
    answer: ResponseFuture,
    body: Option<RecvStream>,
    response: Response,
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

fn wait<T>(future: impl Future<Output = T>) -> T {
    let timed = runtime().block_on(async { tokio::time::timeout(PATIENCE, future).await });
    timed.expect("the server neither answered nor closed")
}

impl Streams {
    pub fn open(address: SocketAddr) -> Self {
        let runtime = runtime();
        let (sender, connection) = runtime.block_on(async {
            let socket = tokio::net::TcpStream::connect(address).await.unwrap();
            socket.set_nodelay(true).unwrap();
            // So large that a stream which is not read holds up no other.
            let mut client = h2::client::Builder::new();
            client.initial_connection_window_size(1 << 30).handshake(socket).await.unwrap()
        });
        Self { sender, driver: std::thread::spawn(move || _ = runtime.block_on(connection)) }
    }

    /// The head of a request to the probe.
    pub fn request(method: &str, target: &str) -> Builder {
        Builder::new().method(method).uri(format!("http://{PROBE_HOST}{target}"))
    }

    /// Sends the head, which is all of a GET. `None` if the connection takes no more.
    pub fn try_begin(&mut self, request: Builder) -> Option<Stream> {
        let request = request.body(()).unwrap();
        let whole = request.method() == "GET";
        wait(poll_fn(|context| self.sender.poll_ready(context))).ok()?;
        let (answer, upload) = self.sender.send_request(request, whole).ok()?;
        Some(Stream { upload, answer, body: None, response: Response::default() })
    }

    #[track_caller]
    pub fn begin(&mut self, request: Builder) -> Stream {
        self.try_begin(request).expect("the connection has ended")
    }

    #[track_caller]
    pub fn get(&mut self, target: &str) -> Stream {
        self.begin(Self::request("GET", target))
    }

    #[track_caller]
    pub fn await_closed(&self) {
        eventually("the server has closed the connection", || self.driver.is_finished());
    }
}

impl Stream {
    pub fn write(&mut self, bytes: &'static [u8]) {
        self.upload.send_data(Bytes::from_static(bytes), false).unwrap();
    }

    /// Waits for the server to reset the stream, and reads nothing.
    pub fn await_reset(&mut self) -> h2::Reason {
        wait(poll_fn(|context| self.upload.poll_reset(context))).unwrap()
    }

    /// The next piece of the response's body, or `None` at its end.
    pub fn piece(&mut self) -> Result<Option<Bytes>, h2::Error> {
        let body = match &mut self.body {
            Some(body) => body,
            None => {
                let (head, body) = wait(&mut self.answer)?.into_parts();
                self.response.status = head.status.as_u16();
                self.response.headers = lines(&head.headers);
                self.body.insert(body)
            }
        };
        let piece = wait(body.data()).transpose()?;
        let _ = body.flow_control().release_capacity(piece.as_ref().map_or(0, Bytes::len));
        Ok(piece)
    }

    /// Reads the rest of the response, as far as it goes. Any trailers are among the headers.
    pub fn rest(mut self) -> Response {
        while let Ok(piece) = self.piece() {
            let Some(piece) = piece else {
                let trailers = wait(self.body.as_mut().unwrap().trailers());
                self.response.whole = trailers.is_ok();
                self.response.headers.extend(lines(&trailers.ok().flatten().unwrap_or_default()));
                break;
            };
            self.response.body.extend(piece);
        }
        self.response
    }
}

fn lines(fields: &HeaderMap) -> Vec<(String, String)> {
    fields.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap().into())).collect()
}
