//! One outbound request in flight. Nothing here blocks, so a peer may answer while the body is
//! still being sent, and many requests can move at once.

use std::mem;

use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, FutureIncomingResponse, IncomingBody, IncomingResponse, OutgoingBody,
    OutgoingRequest, RequestOptions, http_error_code,
};
use wasip2::io::poll::Pollable;
use wasip2::io::streams::{InputStream, OutputStream, StreamError};

use crate::outbound::Received;

const PIECE: u64 = 16 * 1024;

pub struct Flight {
    upload: Option<Upload>,
    stage: Stage,
}

enum Stage {
    Head { future: FutureIncomingResponse, abandon: bool },
    Body(Download),
    Over(String),
}

impl Flight {
    /// Sends the head of `request`. A body of `bytes` bytes follows as the flight advances.
    pub fn start(
        request: OutgoingRequest,
        options: Option<RequestOptions>,
        bytes: Option<u64>,
        abandon: bool,
    ) -> Result<Self, ErrorCode> {
        let upload = bytes.map(|left| {
            let body = request.body().expect("taken once");
            Upload { stream: body.write().expect("taken once"), body, left }
        });
        let future = outgoing_handler::handle(request, options)?;
        Ok(Self { upload, stage: Stage::Head { future, abandon } })
    }

    pub fn failed(code: &ErrorCode) -> Self {
        Self { upload: None, stage: Stage::failed(code) }
    }

    /// What to wait for before advancing: nothing, once there is an outcome.
    pub fn subscribe(&self) -> impl Iterator<Item = Pollable> {
        let response = match &self.stage {
            Stage::Head { future, .. } => Some(future.subscribe()),
            Stage::Body(download) => Some(download.stream.subscribe()),
            Stage::Over(_) => None,
        };
        self.upload.iter().map(|upload| upload.stream.subscribe()).chain(response)
    }

    /// Does what can be done without waiting. The end of the response ends the upload too.
    pub fn advance(self) -> Self {
        let upload = self.upload.and_then(Upload::advance);
        let stage = self.stage.advance();
        Self { upload: upload.filter(|_| !matches!(stage, Stage::Over(_))), stage }
    }

    /// The line `STATUS LENGTH EXCERPT`, or `error CODE`.
    pub fn outcome(&self) -> Option<&str> {
        match &self.stage {
            Stage::Over(line) => Some(line),
            _ => None,
        }
    }
}

impl Stage {
    fn failed(code: &ErrorCode) -> Self {
        Self::Over(format!("error {code:?}\n"))
    }

    fn advance(self) -> Self {
        match self {
            Self::Head { future, abandon } => match future.get() {
                None => Self::Head { future, abandon },
                Some(head) => match head.expect("taken once").map(Download::new) {
                    Ok(download) if abandon => {
                        let line = download.line();
                        mem::forget((download, future));
                        Self::Over(line)
                    }
                    Ok(download) => Self::Body(download),
                    Err(code) => Self::failed(&code),
                },
            },
            Self::Body(download) => download.advance(),
            Self::Over(_) => self,
        }
    }
}

struct Upload {
    // A stream must be dropped before its body.
    stream: OutputStream,
    body: OutgoingBody,
    left: u64,
}

impl Upload {
    /// `None` once the body is sent or refused. The response tells why it was refused.
    fn advance(mut self) -> Option<Self> {
        let room = self.stream.check_write().ok()?;
        if room == 0 {
            return Some(self);
        }
        if self.left == 0 {
            drop(self.stream);
            let _ = OutgoingBody::finish(self.body, None);
            return None;
        }
        let length = room.min(self.left).min(PIECE);
        self.stream.write(&vec![b'x'; length as usize]).ok()?;
        self.stream.flush().ok()?;
        self.left -= length;
        Some(self)
    }
}

struct Download {
    // A stream must be dropped before its body.
    stream: InputStream,
    _body: IncomingBody,
    response: IncomingResponse,
    received: Received,
}

impl Download {
    fn new(response: IncomingResponse) -> Self {
        let body = response.consume().expect("taken once");
        let stream = body.stream().expect("taken once");
        Self { stream, _body: body, response, received: Received::default() }
    }

    fn advance(mut self) -> Stage {
        match self.stream.read(PIECE) {
            Ok(bytes) => {
                self.received.add(&bytes);
                Stage::Body(self)
            }
            Err(StreamError::Closed) => Stage::Over(self.line()),
            Err(StreamError::LastOperationFailed(error)) => {
                // A host may give no code, and may follow its message with a backtrace.
                let message = || error.to_debug_string().lines().next().map(String::from);
                let other = || ErrorCode::InternalError(message());
                Stage::failed(&http_error_code(&error).unwrap_or_else(other))
            }
        }
    }

    fn line(&self) -> String {
        self.received.line(self.response.status())
    }
}
