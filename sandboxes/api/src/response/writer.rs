//! The sandbox's end of a response.

use std::sync::Arc;
use std::task::{Context, Poll};

use http::header::CONTENT_LENGTH;
use http::response::Parts;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;

use super::{BUFFER_BYTES, Shared, wake};
use crate::{ErrorKind, Failure};

/// Takes a head, then bytes, then the end. After an error, call only [`Writer::close`].
pub struct Writer {
    shared: Arc<Mutex<Shared>>,
    head_only: bool,
    stage: Stage,
}

enum Stage {
    Headless,
    Streaming(Body),
    /// The client has its whole answer, and further bytes are dropped.
    Ended,
}

struct Body {
    /// Held until there is something to send with it, so that an early failure gets a clean error.
    head: Option<Parts>,
    declared: Option<u64>,
    written: u64,
    /// With a declared length, the last byte is what makes the body look whole. It is held until
    /// the guest has confirmed the end.
    last: Option<u8>,
}

impl Body {
    fn mismatch(&self, what: &str) -> Failure {
        ErrorKind::BadResponse.because(match self.declared {
            Some(declared) => format!("the body does not match its Content-Length of {declared}: it {what} after {} bytes", self.written),
            None => format!("the body {what} after {} bytes", self.written),
        })
    }

    fn release_head(&mut self, shared: &mut Shared) {
        // The head of an empty body is the whole response.
        if self.head.is_some() && self.declared != Some(0) {
            shared.head = self.head.take();
        }
    }
}

impl Writer {
    pub(super) fn new(shared: Arc<Mutex<Shared>>, head_only: bool) -> Self {
        Self { shared, head_only, stage: Stage::Headless }
    }

    /// Sets the status and headers.
    pub fn head(&mut self, mut head: Parts) -> Result<(), Failure> {
        if !matches!(self.stage, Stage::Headless) {
            return Err(ErrorKind::BadResponse.because("the guest responded twice"));
        }
        if !(200..600).contains(&head.status.as_u16()) {
            let status = head.status.as_u16();
            return Err(
                ErrorKind::BadResponse.because(format!("the status {status} is outside 200-599"))
            );
        }
        let declared = declared_length(&head.headers)?;
        if head.status == StatusCode::NO_CONTENT {
            head.headers.remove(CONTENT_LENGTH);
        }
        if self.head_only
            || matches!(head.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
        {
            self.end(Ok(()), |shared| shared.head = Some(head));
        } else {
            self.stage =
                Stage::Streaming(Body { head: Some(head), declared, written: 0, last: None });
        }
        Ok(())
    }

    /// Waits until the client has taken enough of what was written.
    pub fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let mut shared = self.shared.lock();
        if shared.unread.len() < BUFFER_BYTES || matches!(self.stage, Stage::Ended) {
            return Poll::Ready(());
        }
        shared.writer = Some(context.waker().clone());
        Poll::Pending
    }

    /// Whether nobody will ever take what is written. A wait for room is woken when that comes about.
    pub fn is_deserted(&self) -> bool {
        self.shared.lock().deserted
    }

    /// Adds to the body. The caller keeps each piece small, and heeds [`Writer::poll_ready`].
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<(), Failure> {
        let Stage::Streaming(body) = &mut self.stage else { return Ok(()) };
        let Some((&last, rest)) = bytes.split_last() else { return Ok(()) };
        let written = body.written + bytes.len() as u64;
        if body.declared.is_some_and(|declared| written > declared) {
            return Err(body.mismatch("overran"));
        }
        body.written = written;
        let mut shared = self.shared.lock();
        shared.unread.reserve(bytes.len());
        if body.declared == Some(written) {
            (body.last, bytes) = (Some(last), rest);
        }
        shared.unread.extend_from_slice(bytes);
        body.release_head(&mut shared);
        wake(&mut shared.reader);
        Ok(())
    }

    /// Sends a head that has no body yet. Call it when the guest starts to wait.
    pub fn flush(&mut self) {
        if let Stage::Streaming(body @ Body { head: Some(_), .. }) = &mut self.stage {
            let mut shared = self.shared.lock();
            body.release_head(&mut shared);
            wake(&mut shared.reader);
        }
    }

    /// Confirms that the body is whole.
    pub fn finish(&mut self, trailers: Option<HeaderMap>) -> Result<(), Failure> {
        let Stage::Streaming(body) = &mut self.stage else { return Ok(()) };
        if body.declared.is_some_and(|declared| body.written != declared) {
            return Err(body.mismatch("ended"));
        }
        let (head, last) = (body.head.take(), body.last);
        self.end(Ok(()), |shared| {
            shared.head = head.or(shared.head.take());
            shared.unread.extend(last);
            shared.trailers = trailers.map(Box::new);
        });
        Ok(())
    }

    /// Says that the guest gave the body up, which is an error unless the response needs no body.
    pub fn abandon(&mut self) -> Result<(), Failure> {
        match &self.stage {
            // The JavaScript engine answers an uncaught exception so, and nobody takes that for success.
            Stage::Streaming(Body { head: Some(head), written: 0, .. })
                if head.status.is_server_error() =>
            {
                self.finish(None)
            }
            Stage::Streaming(body) => Err(body.mismatch("was abandoned")),
            Stage::Headless | Stage::Ended => Ok(()),
        }
    }

    /// Takes the guest's `outcome`, fails the response if it is not complete, and returns the
    /// request's outcome.
    pub fn close(&mut self, outcome: Result<(), Failure>) -> Result<(), Failure> {
        let outcome = outcome.and_then(|()| match self.stage {
            Stage::Headless => {
                Err(ErrorKind::NoResponse.because("the handler returned without a response"))
            }
            _ => self.abandon(),
        });
        if let Err(failure) = &outcome {
            self.end(Err(failure.kind), |_| ());
        }
        outcome
    }

    fn end(&mut self, end: Result<(), ErrorKind>, complete: impl FnOnce(&mut Shared)) {
        if !matches!(std::mem::replace(&mut self.stage, Stage::Ended), Stage::Ended) {
            let mut shared = self.shared.lock();
            complete(&mut shared);
            shared.end = Some(end);
            wake(&mut shared.reader);
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.end(Err(ErrorKind::Trap), |_| ());
    }
}

fn declared_length(headers: &HeaderMap) -> Result<Option<u64>, Failure> {
    let mut values = headers.get_all(CONTENT_LENGTH).iter();
    let Some(value) = values.next() else { return Ok(None) };
    let digits = value.to_str().ok().filter(|text| text.bytes().all(|byte| byte.is_ascii_digit()));
    match digits.and_then(|digits| digits.parse::<i64>().ok()) {
        Some(length) if values.next().is_none() => Ok(Some(length.cast_unsigned())),
        _ => Err(ErrorKind::BadResponse.because("Content-Length is not one whole number")),
    }
}
