//! One outbound request at a time: its body goes whole, and the response's is read in pieces.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use berth_policy::Memory;
use berth_policy::network::Scheme;
use berth_system::net::{Timeouts, Trouble, Upload};
use bytes::{Buf, Bytes};
use http::header::CONTENT_LENGTH;
use http::{Method, Request, Response};
use http_body::Frame;
use http_body_util::BodyExt;

use super::{Client, text};
use crate::pause::PIECE_BYTES;
use crate::preview1::{Errno, Outcome};
use crate::{Incoming, chain};

const MAX_HEAD_BYTES: u32 = 64 << 10;
const MAX_HEADERS: usize = 1000;
/// It is copied in one go.
const MAX_BODY_BYTES: u32 = 8 << 20;

/// Those that belong to the connection, and not to the request.
const OWN_HEADERS: [&str; 11] = [
    "connection",
    "content-length",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

pub(super) struct Download {
    body: Body,
    /// What is left of the last piece.
    piece: Bytes,
}

enum Body {
    Network(berth_system::net::Download),
    Function(Incoming),
}

/// A request's body. It is given out in pieces, so that the guest pays for what has not been taken yet.
struct Pieces(Bytes);

impl http_body::Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let len = self.0.len().min(PIECE_BYTES);
        Poll::Ready((len > 0).then(|| Ok(Frame::data(self.0.split_to(len)))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }
}

/// `head` has a line with the method and the URL, and then a line for each header.
fn parse(head: &str) -> Result<Request<()>, String> {
    let mut lines = head.lines().filter(|line| !line.is_empty());
    let (method, url) =
        lines.next().and_then(|line| line.split_once(' ')).ok_or("it has no method or no URL")?;
    let mut request = Request::builder().method(method).uri(url.split('#').next().unwrap_or(url));
    for (count, line) in lines.enumerate() {
        let (name, value) = line.split_once(':').ok_or("a header has no colon")?;
        if OWN_HEADERS.iter().any(|own| own.eq_ignore_ascii_case(name)) {
            return Err(format!("the header {name} is the server's to set"));
        }
        if count == MAX_HEADERS {
            return Err(format!("it has more than {MAX_HEADERS} headers"));
        }
        request = request.header(name, value.trim());
    }
    let request = request.body(()).map_err(|error| error.to_string())?;
    if request.method() == Method::CONNECT {
        Err("CONNECT is not allowed".into())
    } else {
        Ok(request)
    }
}

impl Client {
    fn trouble(&self, trouble: &Trouble) -> Errno {
        let errno = match trouble {
            // The session has told the log which rule or limit it was.
            Trouble::Denied => return Errno::ACCESS,
            Trouble::Limit => return Errno::AGAIN,
            Trouble::Lookup => Errno::HOSTUNREACH,
            Trouble::ConnectTimeout | Trouble::ResponseTimeout | Trouble::ReadTimeout => {
                Errno::TIMEDOUT
            }
            Trouble::Connection(_) => Errno::CONNREFUSED,
            Trouble::Certificate | Trouble::Tls | Trouble::Http(_) => Errno::PROTO,
        };
        self.fail(errno, format_args!("an outbound request failed: {trouble}"))
    }

    fn invalid(&self, reason: &str) -> Errno {
        self.fail(Errno::INVAL, format_args!("an outbound request is not valid: {reason}"))
    }

    /// Gives the status and the answer's length, in four bytes each. The answer has a line for each header.
    pub async fn http_send(
        &mut self,
        memory: &mut Memory<'_>,
        head: u32,
        head_len: u32,
        body: u32,
        body_len: u32,
        result: u32,
    ) -> Outcome {
        let (result, body) = (memory.span(result, 8)?, memory.span(body, body_len)?);
        let mut request = parse(text(memory, head, head_len, MAX_HEAD_BYTES)?)
            .map_err(|why| self.invalid(&why))?;
        if body_len > MAX_BODY_BYTES {
            return Err(self.invalid("its body is over 8 MiB"));
        }
        if body_len > 0 || ![Method::GET, Method::HEAD].contains(request.method()) {
            request.headers_mut().insert(CONTENT_LENGTH, body_len.into());
        }
        self.download = None;
        let (head, body) = self.send(request, memory.read(body)).await?.into_parts();
        self.download = Some(Download { body, piece: Bytes::new() });
        let lines = head
            .headers
            .iter()
            .flat_map(|(name, value)| [name.as_ref(), &b": "[..], value.as_bytes(), b"\n"]);
        let length = self.hold(lines.collect::<Vec<_>>().concat());
        memory.put(result, [u32::from(head.status.as_u16()).to_le_bytes(), length].as_flattened());
        Ok(())
    }

    async fn send(&mut self, request: Request<()>, body: &[u8]) -> Result<Response<Body>, Errno> {
        let scheme = match request.uri().scheme_str() {
            Some("http") => Scheme::Http,
            Some("https") => Scheme::Https,
            _ => return Err(self.invalid("its URL must start with http:// or https://")),
        };
        let authority = request.uri().authority().map(ToString::to_string).unwrap_or_default();
        let (session, whole) = (self.services.session(), || Pieces(Bytes::copy_from_slice(body)));
        if let Some(function) = chain::callee(&authority).filter(|_| scheme == Scheme::Http) {
            session.count_request().map_err(|trouble| self.trouble(&trouble))?;
            let answer = chain::call(&self.services, &function, request.map(|()| whole()));
            return Ok(answer.await.map(Body::Function));
        }
        let destination =
            session.destination(scheme, &authority).map_err(|trouble| self.trouble(&trouble))?;
        let request = request.map(|()| Upload::new(whole().map_err(Into::into)));
        let response = session.send(destination, request, Timeouts::default()).await;
        Ok(response.map_err(|trouble| self.trouble(&trouble))?.map(Body::Network))
    }

    /// Reads some of the last response's body, and gives how much. At its end that is nothing.
    pub async fn http_read(
        &mut self,
        memory: &mut Memory<'_>,
        buffer: u32,
        len: u32,
        result: u32,
    ) -> Outcome {
        let (buffer, result) = (memory.span(buffer, len)?, memory.span(result, 4)?);
        // After a failure there is none, so that a body which was cut off never looks whole.
        let mut download = self.download.take().ok_or(Errno::BADF)?;
        while download.piece.is_empty() {
            let Some(piece) = self.next_piece(&mut download.body).await? else { break };
            download.piece = piece;
        }
        let count = download.piece.len().min(buffer.size()).min(PIECE_BYTES);
        memory.put(buffer, &download.piece[..count]);
        memory.put(result, &u32::try_from(count).unwrap_or_default().to_le_bytes());
        download.piece.advance(count);
        self.download = Some(download);
        Ok(())
    }

    async fn next_piece(&mut self, body: &mut Body) -> Result<Option<Bytes>, Errno> {
        match body {
            Body::Network(body) => {
                let frame =
                    body.frame().await.transpose().map_err(|trouble| self.trouble(&trouble))?;
                Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
            }
            Body::Function(body) => {
                let frame = body.frame().await.transpose();
                let frame = frame.map_err(|_| {
                    self.fail(Errno::PROTO, "a called function's response was cut off")
                })?;
                Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
            }
        }
    }
}
