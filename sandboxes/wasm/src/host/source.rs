//! An input stream over anything that gives its bytes a piece at a time: a file, or a socket.

use std::task::{Context, Poll, Waker, ready};

use berth_sandbox::Pending;
use bytes::Bytes;
use wasmtime_wasi::p2::{InputStream, Pollable, StreamError, StreamResult};

use super::limits::CHUNK_BYTES;

/// A piece, which is empty only at the end.
type Piece = Pending<wasmtime::Result<Bytes>>;

pub(super) struct Source {
    /// Takes how much has been fetched so far, and the most to fetch now.
    fetch: Box<dyn Fn(u64, usize) -> Piece + Send>,
    fetched: u64,
    origin: Origin,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// It counts as ready until a read says otherwise. A guest can have thousands of streams on one
    /// file, and could else have them all fetch within one call of `poll`.
    File,
    Socket,
}

enum State {
    /// With what the guest has not taken yet, which may be nothing.
    Holding(Bytes),
    Fetching(Piece),
    Ended(StreamError),
}

impl Source {
    pub fn boxed<F>(
        origin: Origin,
        fetch: impl Fn(u64, usize) -> F + Send + 'static,
    ) -> Box<dyn InputStream>
    where
        F: Future<Output = wasmtime::Result<Bytes>> + Send + 'static,
    {
        let fetch = Box::new(move |fetched, most| Box::pin(fetch(fetched, most)) as Piece);
        Box::new(Self { fetch, fetched: 0, origin, state: State::Holding(Bytes::new()) })
    }

    fn poll_fill(&mut self, context: &mut Context<'_>, wanted: usize) -> Poll<()> {
        if matches!(&self.state, State::Holding(bytes) if bytes.is_empty()) {
            self.state = State::Fetching((self.fetch)(self.fetched, wanted.clamp(1, CHUNK_BYTES)));
        }
        if let State::Fetching(piece) = &mut self.state {
            self.state = match ready!(piece.as_mut().poll(context)) {
                Ok(bytes) if bytes.is_empty() => State::Ended(StreamError::Closed),
                Ok(bytes) => {
                    self.fetched += bytes.len() as u64;
                    State::Holding(bytes)
                }
                Err(error) => State::Ended(StreamError::LastOperationFailed(error)),
            };
        }
        Poll::Ready(())
    }
}

#[async_trait::async_trait]
impl Pollable for Source {
    async fn ready(&mut self) {
        if self.origin == Origin::Socket || matches!(self.state, State::Fetching(_)) {
            std::future::poll_fn(|context| self.poll_fill(context, CHUNK_BYTES)).await;
        }
    }
}

#[async_trait::async_trait]
impl InputStream for Source {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        if size > 0 {
            let _ = self.poll_fill(&mut Context::from_waker(Waker::noop()), size);
        }
        match &mut self.state {
            State::Holding(bytes) => Ok(bytes.split_to(size.min(bytes.len()))),
            State::Fetching(_) => Ok(Bytes::new()),
            State::Ended(end) => Err(std::mem::replace(end, StreamError::Closed)),
        }
    }

    /// It fetches no more than is asked for, since a file may be written before the next read.
    async fn blocking_read(&mut self, size: usize) -> StreamResult<Bytes> {
        std::future::poll_fn(|context| self.poll_fill(context, size)).await;
        self.read(size)
    }
}
