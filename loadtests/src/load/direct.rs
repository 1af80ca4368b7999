//! Requests that go straight to a backend in this process, with no server and no scheduler.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

use anyhow::{Result, bail, ensure};
use berth_pool::Owner;
use berth_sandbox::response::{self, Reader, Writer};
use berth_sandbox::{Bare, Failure, Invocation, Program, Renewal, RequestBody, Sandbox};
use bytes::Bytes;
use hyper::body::{Body, Frame};

use super::Call;

/// How many turns a guest gets. One takes a few for each chunk that it reads or writes, and many while
/// another thread fetches a file for it.
const MAX_TURNS: usize = 10_000_000;
/// After so many it is taken to be waiting for such a thread, which may have no other core.
const EAGER_TURNS: usize = 1000;
/// About what a connection reads at a time.
const CHUNK_BYTES: usize = 64 << 10;

/// While it is shut, no request's body ends.
#[derive(Clone, Default)]
pub struct Gate(Arc<AtomicBool>);

impl Gate {
    pub fn set_shut(&self, shut: bool) {
        self.0.store(shut, Relaxed);
    }
}

struct Upload(Bytes, Gate);

impl Body for Upload {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let Self(rest, gate) = self.get_mut();
        match rest.len().min(CHUNK_BYTES) {
            0 if gate.0.load(Relaxed) => Poll::Pending,
            0 => Poll::Ready(None),
            len => Poll::Ready(Some(Ok(Frame::data(rest.split_to(len))))),
        }
    }
}

/// A loaded function, and what to ask of it.
pub struct Direct {
    pub program: Arc<dyn Program>,
    pub call: Call,
    pub memory_limit: usize,
    pub gate: Gate,
}

/// A request that has a sandbox.
pub struct Started {
    sandbox: Box<dyn Sandbox>,
    writer: Writer,
    reader: Reader,
}

fn context() -> Context<'static> {
    Context::from_waker(Waker::noop())
}

impl Direct {
    pub fn new(program: Arc<dyn Program>, call: Call, memory_limit: usize) -> Self {
        Self { program, call, memory_limit, gate: Gate::default() }
    }

    /// Requests with the same `version` share their sandboxes.
    pub fn start(&self, version: Owner) -> Result<Started> {
        self.start_with(version, Bare::default())
    }

    pub fn start_with(&self, version: Owner, services: Bare) -> Result<Started> {
        let request = http::Request::builder().method(&self.call.method).uri(&self.call.path);
        let body = RequestBody::new(Upload(self.call.body.clone(), self.gate.clone()));
        let request = request.header("host", "localhost").body(body)?;
        let (writer, reader) = response::channel(request.method());
        let invocation = Invocation {
            request,
            memory_limit: self.memory_limit,
            version,
            rewind: true,
            services: Arc::new(services),
        };
        Ok(Started { sandbox: self.program.clone().start(0, invocation)?, writer, reader })
    }

    /// Runs a request to its end, checks its answer, and resets its sandbox.
    pub fn finish(&self, mut started: Started) -> Result<Renewal> {
        let Started { sandbox, writer, reader } = &mut started;
        let (mut answer, mut outcome) = (Vec::new(), Poll::Pending);
        for turn in 0..MAX_TURNS {
            outcome = sandbox.poll(writer, &mut context()).map(|outcome| writer.close(outcome))?;
            while let Poll::Ready(Some(frame)) = Pin::new(&mut *reader).poll_frame(&mut context()) {
                answer.extend_from_slice(&frame?.into_data().unwrap_or_default());
            }
            if outcome.is_ready() {
                break;
            }
            if turn >= EAGER_TURNS {
                std::thread::yield_now();
            }
        }
        ensure!(outcome.is_ready(), "the guest did not finish");
        ensure!(
            self.call.answer.as_ref().is_some_and(|right| *right == answer),
            "the guest gave a wrong answer"
        );
        loop {
            if let Some(renewal) = sandbox.reset(false) {
                return Ok(renewal);
            }
        }
    }
}

impl Started {
    /// Runs the guest until it waits at the shut gate.
    pub fn suspend(mut self) -> Result<Self> {
        loop {
            if let Poll::Ready(outcome) = self.sandbox.poll(&mut self.writer, &mut context()) {
                bail!("the guest did not wait: {outcome:?}");
            }
            if self.sandbox.entered().is_some() {
                return Ok(self);
            }
        }
    }
}
