//! Joins the pieces of an upload that are there already, since each that crosses takes a turn.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use berth_sandbox::{Failure, RequestBody};
use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame};
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, yield_now};

/// With one more piece, it still fits a lane's buffer.
const ENOUGH_BYTES: usize = 256 << 10;

type Next = Option<Result<Frame<Bytes>, Failure>>;

pub(super) struct Gathering {
    body: RequestBody,
    gathered: BytesMut,
    /// What came after that, and was not data.
    then: Option<Next>,
    /// It ends once the connection has had its chance to read. Nothing waits for the client.
    pause: Option<JoinHandle<()>>,
}

impl Gathering {
    pub fn new(body: RequestBody) -> Self {
        Self { body, gathered: BytesMut::new(), then: None, pause: None }
    }
}

impl Body for Gathering {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Next> {
        let this = &mut *self;
        while this.then.is_none() && this.gathered.len() < ENOUGH_BYTES {
            match Pin::new(&mut this.body).poll_frame(context) {
                Poll::Ready(Some(Ok(frame))) if frame.is_data() => {
                    frame.data_ref().inspect(|data| this.gathered.extend_from_slice(data));
                    this.then = this.body.is_end_stream().then_some(None);
                    this.pause = None;
                }
                Poll::Ready(next) => this.then = Some(next),
                Poll::Pending if this.gathered.is_empty() => return Poll::Pending,
                Poll::Pending => {
                    if let Ok(runtime) = Handle::try_current() {
                        let pause = this.pause.get_or_insert_with(|| runtime.spawn(yield_now()));
                        let _ = ready!(Pin::new(pause).poll(context));
                    }
                    break;
                }
            }
        }
        this.pause = None;
        Poll::Ready(match std::mem::take(&mut this.gathered) {
            nothing if nothing.is_empty() => this.then.take().flatten(),
            data => Some(Ok(Frame::data(data.freeze()))),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.gathered.is_empty()
            && self.then.as_ref().map_or(self.body.is_end_stream(), Option::is_none)
    }
}
