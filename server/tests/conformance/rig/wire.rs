//! An HTTP/1.1 client that repairs nothing and hides nothing, so that tests see the wire.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::{PATIENCE, Response};

/// The head of a request, and where to send it.
#[derive(Clone)]
pub struct Request {
    address: SocketAddr,
    head: String,
}

impl Request {
    /// A request with no headers at all.
    pub fn new(address: SocketAddr, method: &str, target: &str) -> Self {
        Self { address, head: format!("{method} {target} HTTP/1.1\r\n") }
    }

    pub fn header(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.head += &format!("{name}: {value}\r\n");
        self
    }

    pub fn chunked(self) -> Self {
        self.header("Transfer-Encoding", "chunked")
    }

    /// Sends the head on a new connection, and leaves the rest to the caller.
    pub fn begin(&self) -> Connection {
        let mut connection = Connection::open(self.address);
        connection.begin(self);
        connection
    }

    pub fn send(&self) -> Response {
        self.begin().response()
    }

    /// Sends `body` while reading the response, which may come early or echo it.
    pub fn send_body(self, body: impl AsRef<[u8]>) -> Response {
        let body = body.as_ref();
        let mut connection = self.header("Content-Length", body.len()).begin();
        let mut writer = connection.socket().try_clone().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || writer.write_all(body));
            let response = connection.response();
            // Releases the writer, if the server has stopped reading.
            let _ = connection.socket().shutdown(std::net::Shutdown::Both);
            response
        })
    }
}

/// One TCP connection. Dropping it hangs up.
pub struct Connection {
    reader: BufReader<TcpStream>,
    sent_head_request: bool,
}

impl Connection {
    pub fn open(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self { reader: BufReader::new(socket), sent_head_request: false }
    }

    pub fn socket(&self) -> &TcpStream {
        self.reader.get_ref()
    }

    /// Errors are left for the next read to show: a server may answer and close at any time.
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = self.socket().write_all(bytes.as_ref());
    }

    pub fn begin(&mut self, request: &Request) {
        self.sent_head_request = request.head.starts_with("HEAD ");
        self.write(format!("{}\r\n", request.head));
    }

    pub fn send(&mut self, request: &Request) -> Response {
        self.begin(request);
        self.response()
    }

    /// Writes one chunk of a chunked body. An empty one ends it.
    pub fn write_chunk(&mut self, bytes: &[u8]) {
        self.write([format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat());
    }

    /// Reads a response as far as it goes.
    pub fn response(&mut self) -> Response {
        let mut response = self.head();
        self.finish(&mut response);
        response
    }

    /// Reads the head of a response. Its status is 0 if the connection ended first.
    pub fn head(&mut self) -> Response {
        unless_broken(self.read_head()).unwrap_or_default()
    }

    /// Reads the rest of the body of `response`, and notes whether it was whole.
    pub fn finish(&mut self, response: &mut Response) {
        response.whole = response.status != 0 && unless_broken(self.read_body(response)).is_some();
    }

    /// Reads chunks until at least `length` bytes have come.
    pub fn chunks(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            assert_ne!(self.read_chunk(&mut bytes).unwrap(), 0, "the body ended early");
        }
        bytes
    }

    /// Waits for the server to close, and returns what it sent until then.
    pub fn until_closed(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        unless_broken(self.reader.read_to_end(&mut bytes));
        bytes
    }

    fn read_head(&mut self) -> io::Result<Response> {
        let line = self.read_line()?;
        assert!(line.starts_with("HTTP/1."), "not a status line: {line:?}");
        let mut response = Response { status: line[9..12].parse().unwrap(), ..Response::default() };
        while let Some((name, value)) = self.read_line()?.split_once(':') {
            response.headers.push((name.to_ascii_lowercase(), value.trim().to_owned()));
        }
        Ok(response)
    }

    fn read_body(&mut self, response: &mut Response) -> io::Result<()> {
        if self.sent_head_request || matches!(response.status, 100..200 | 204 | 304) {
            Ok(())
        } else if response.header("transfer-encoding") == Some("chunked") {
            while self.read_chunk(&mut response.body)? != 0 {}
            Ok(())
        } else if let Some(length) = response.header("content-length") {
            self.read_exactly(length.parse().unwrap(), &mut response.body)
        } else {
            self.reader.read_to_end(&mut response.body).map(drop)
        }
    }

    fn read_chunk(&mut self, into: &mut Vec<u8>) -> io::Result<usize> {
        let length = usize::from_str_radix(&self.read_line()?, 16).unwrap();
        self.read_exactly(length, into)?;
        assert_eq!(self.read_line()?, "", "bytes after the end of a chunk");
        Ok(length)
    }

    fn read_exactly(&mut self, length: usize, into: &mut Vec<u8>) -> io::Result<()> {
        let read = self.reader.by_ref().take(length as u64).read_to_end(into)?;
        if read < length { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    fn read_line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.reader.read_line(&mut line)?;
        Ok(line.strip_suffix("\r\n").ok_or(ErrorKind::UnexpectedEof)?.to_owned())
    }
}

/// A broken connection is an outcome. A silent one is a hang, and fails the test.
fn unless_broken<T>(result: io::Result<T>) -> Option<T> {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    match result {
        Ok(value) => Some(value),
        Err(error) => match error.kind() {
            BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof => None,
            _ => panic!("the server neither answered nor closed: {error}"),
        },
    }
}
