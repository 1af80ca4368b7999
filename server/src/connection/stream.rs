//! Runs each HTTP/2 stream as a task, and watches how its client treats it.
//!
//! hyper stops polling a body while the client's window is shut, so a body cannot time that out. It tells
//! its task what it last did, and the task keeps the clock.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use hyper::body::{Body, Frame, SizeHint};
use hyper::rt::Executor;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::Silence;
use crate::config::Config;

/// The time over which `http2.resets` is counted.
const RESET_PERIOD: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// The response waits for whoever makes it.
    Waiting,
    /// A chunk waits for the client.
    Sending,
    /// The last chunk does.
    Ending,
}

tokio::task_local! {
    /// The last step of the body during the present poll of its task.
    static STEP: Cell<Option<Step>>;
    /// Each of its chunks holds a receiver until it has been sent or given up.
    static UNSENT: watch::Sender<()>;
}

fn report(step: Step) {
    let _ = STEP.try_with(|last| last.set(Some(step)));
}

/// The streams of one connection.
#[derive(Clone)]
pub(super) struct Streams(Arc<Shared>);

struct Shared {
    open: watch::Sender<usize>,
    send_timeout_ms: u64,
    most_resets: u32,
    /// When the present period began, and the resets since then.
    resets: Mutex<(Instant, u32)>,
    abuse: Notify,
}

impl Streams {
    pub fn new(config: &Config) -> Self {
        Self(Arc::new(Shared {
            open: watch::Sender::new(0),
            send_timeout_ms: config.limits.send_timeout_ms,
            most_resets: config.http2.resets,
            resets: Mutex::new((Instant::now(), 0)),
            abuse: Notify::new(),
        }))
    }

    pub fn open(&self) -> watch::Receiver<usize> {
        self.0.open.subscribe()
    }

    /// Waits until the client has left the end of a response unread, or has given up too many streams. h2
    /// counts only those that it has yet to hand over, and any other reset frees a place for a new stream
    /// at no cost to the client.
    pub async fn abused(&self) {
        self.0.abuse.notified().await;
    }
}

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for Streams {
    fn execute(&self, stream: F) {
        self.0.open.send_modify(|open| *open += 1);
        let open = Open { shared: self.0.clone(), step: Step::Waiting };
        let served = STEP.scope(Cell::new(None), open.serve(stream));
        tokio::spawn(UNSENT.scope(watch::Sender::new(()), served));
    }
}

/// Counts a stream for as long as its task lives.
struct Open {
    shared: Arc<Shared>,
    step: Step,
}

impl Open {
    /// hyper is done with a stream once h2 has its last chunk, which may still wait for the client's window.
    /// Nothing can reset the stream then, so only closing the connection frees that chunk.
    async fn serve(mut self, stream: impl Future<Output = ()>) {
        self.run(stream).await;
        let (unsent, patience) = (UNSENT.get(), Duration::from_millis(self.shared.send_timeout_ms));
        if self.step == Step::Ending && timeout(patience, unsent.closed()).await.is_err() {
            self.shared.abuse.notify_one();
        }
    }

    /// Dropping an unfinished `stream` resets it.
    async fn run(&mut self, stream: impl Future<Output = ()>) {
        let (mut stream, mut unread) = (pin!(stream), Silence::new(self.shared.send_timeout_ms));
        poll_fn(|context| {
            let polled = stream.as_mut().poll(context);
            if let Some(step) = STEP.with(Cell::take) {
                self.step = step;
                unread.end();
            }
            if polled.is_ready() || self.step == Step::Waiting {
                return polled;
            }
            unread.poll_too_long(context)
        })
        .await;
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let Shared { open, most_resets, resets, abuse, .. } = &*self.shared;
        open.send_modify(|open| *open -= 1);
        if self.step != Step::Ending {
            let (since, count) = &mut *resets.lock();
            if since.elapsed() > RESET_PERIOD {
                (*since, *count) = (Instant::now(), 0);
            }
            *count = count.saturating_add(1);
            if *count > *most_resets {
                abuse.notify_one();
            }
        }
    }
}

/// A response's body, which reports its steps.
pub(super) struct Watched<B> {
    /// `None` if there is nothing to send.
    body: Option<B>,
}

/// A piece of a body. Its stream's task can tell that it is still queued.
pub(super) struct Chunk {
    bytes: Bytes,
    _unsent: Option<watch::Receiver<()>>,
}

impl<B: Body> Watched<B> {
    /// hyper leaves out the body of an answer to HEAD only in HTTP/1.
    pub fn new(body: B, head_only: bool) -> Self {
        Self { body: (!head_only).then_some(body) }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for Watched<B> {
    type Data = Chunk;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Chunk>, B::Error>>> {
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let polled = Pin::new(body).poll_frame(context);
        report(match &polled {
            Poll::Pending => Step::Waiting,
            Poll::Ready(Some(Ok(frame))) if frame.is_data() => Step::Sending,
            Poll::Ready(_) => Step::Ending,
        });
        polled.map_ok(|frame| {
            frame.map_data(|bytes| Chunk {
                bytes,
                _unsent: UNSENT.try_with(watch::Sender::subscribe).ok(),
            })
        })
    }

    /// Once this says so, hyper polls no further.
    fn is_end_stream(&self) -> bool {
        let ended = self.body.as_ref().is_none_or(B::is_end_stream);
        if ended {
            report(Step::Ending);
        }
        ended
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), B::size_hint)
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}
