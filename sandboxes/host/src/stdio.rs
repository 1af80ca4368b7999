//! A process's standard input and output.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use berth_pool::heap::unmeasured;
use berth_sandbox::{Failure, RequestBody};
use bytes::Bytes;
use http_body::Body;
use parking_lot::Mutex;

use crate::pause::PIECE_BYTES;

/// The request's body. The connection allocates its pieces, so they are not the guest's to pay for.
pub(crate) struct Input {
    /// None of them is empty.
    pub arrived: VecDeque<Bytes>,
    /// What is still to come: more, nothing, or a failure.
    rest: Result<Option<RequestBody>, Failure>,
}

impl Input {
    pub fn new(body: RequestBody) -> Self {
        Self { arrived: VecDeque::new(), rest: Ok(Some(body)) }
    }

    /// The next piece from the client, or `None` at the end.
    pub fn poll_more(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Failure>> {
        while let Some(body) = self.rest.as_mut().map_err(|failure| failure.clone())? {
            match ready!(unmeasured(|| Pin::new(body).poll_frame(context))) {
                Some(Ok(frame)) => match frame.into_data() {
                    Ok(piece) if !piece.is_empty() => return Poll::Ready(Ok(Some(piece))),
                    _ => {}
                },
                Some(Err(failure)) => self.rest = Err(failure),
                None => self.rest = Ok(None),
            }
        }
        Poll::Ready(Ok(None))
    }

    /// Waits until something can be taken, and says how much. At the end that is nothing.
    pub fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<usize, Failure>> {
        if self.arrived.is_empty() {
            let piece = ready!(self.poll_more(context))?;
            self.arrived.extend(piece);
        }
        Poll::Ready(Ok(self.arrived.front().map_or(0, Bytes::len)))
    }

    /// Moves what has arrived into `buffer`, and says how much.
    pub fn take(&mut self, buffer: &mut [u8]) -> usize {
        let Some(piece) = self.arrived.front_mut() else { return 0 };
        let len = piece.len().min(buffer.len());
        buffer[..len].copy_from_slice(&piece[..len]);
        unmeasured(|| {
            bytes::Buf::advance(&mut self.arrived[0], len);
            self.arrived.pop_front_if(|piece| piece.is_empty());
        });
        len
    }
}

/// Standard output, on its way from a guest that is running to whoever polls that guest.
#[derive(Clone, Default)]
pub struct Pipe(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    bytes: Vec<u8>,
    closed: bool,
    writer: Option<Waker>,
}

impl Pipe {
    /// Waits for room, and says how much of `bytes` it took.
    pub(crate) fn poll_write(&self, context: &mut Context<'_>, bytes: &[u8]) -> Poll<usize> {
        let mut shared = self.0.lock();
        let len = bytes.len().min(PIECE_BYTES - shared.bytes.len());
        if len == 0 {
            shared.writer = Some(context.waker().clone());
            return Poll::Pending;
        }
        shared.bytes.extend_from_slice(&bytes[..len]);
        Poll::Ready(len)
    }

    pub(crate) fn close(&self) {
        self.0.lock().closed = true;
    }

    /// Empties it into `take`, which is also told whether the guest has closed it.
    pub fn drain<T>(&self, take: impl FnOnce(&[u8], bool) -> T) -> T {
        let mut shared = self.0.lock();
        let taken = take(&shared.bytes, shared.closed);
        shared.bytes.clear();
        shared.writer.take().inspect(|writer| writer.wake_by_ref());
        taken
    }
}
