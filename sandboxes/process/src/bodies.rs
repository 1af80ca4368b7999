//! One request's bodies that cross between the processes, in either direction. Both sides use this.
//!
//! A reader asks for one piece at a time, so each body holds at most one on either side.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{io, mem};

use berth_sandbox::{ErrorKind, Failure, RequestBody};
use bytes::Bytes;
use http_body::{Body, Frame};
use parking_lot::Mutex;

use crate::wire::{Blob, Flow, Headers, Piece, invalid};

type Next = Option<Result<Frame<Bytes>, Failure>>;

pub(crate) struct Bodies {
    /// Each with whether its next piece is wanted.
    sent: Mutex<BTreeMap<u64, (RequestBody, bool)>>,
    received: Mutex<Received>,
    /// Woken when there is something to tell the other side.
    owner: Waker,
}

#[derive(Default)]
struct Received {
    inboxes: BTreeMap<u64, Inbox>,
    untold: Vec<(u64, Flow)>,
}

enum Inbox {
    Idle,
    Asked(Waker),
    Full(Next),
    Last(Bytes),
}

impl Bodies {
    pub fn new(owner: Waker) -> Arc<Self> {
        Arc::new(Self { sent: Mutex::default(), received: Mutex::default(), owner })
    }

    /// Offers `body` to the other side, and says whether there is anything to it.
    pub fn send(&self, number: u64, body: RequestBody) -> bool {
        let has_body = !body.is_end_stream();
        if has_body {
            self.sent.lock().insert(number, (body, false));
        }
        has_body
    }

    /// What the other side has offered.
    pub fn receive(self: &Arc<Self>, number: u64, has_body: bool) -> RequestBody {
        if !has_body {
            return RequestBody::default();
        }
        self.received.lock().inboxes.insert(number, Inbox::Idle);
        RequestBody::new(Remote { bodies: Some(self.clone()), number })
    }

    /// How many are under way.
    pub fn count(&self) -> usize {
        let sent = self.sent.lock().len();
        sent + self.received.lock().inboxes.len()
    }

    /// Takes what the other side says of a body, which may be gone by now.
    pub fn hear(&self, number: u64, flow: Flow) -> io::Result<()> {
        match flow {
            Flow::Want => _ = self.sent.lock().get_mut(&number).map(|(_, wanted)| *wanted = true),
            Flow::Unwanted => {
                // Not under the lock, whatever its destructor does.
                let body = self.sent.lock().remove(&number);
                drop(body);
            }
            Flow::Piece(piece) => {
                let next = match piece {
                    Piece::Data(Blob(bytes)) => Inbox::Full(Some(Ok(Frame::data(bytes)))),
                    Piece::Last(Blob(bytes)) => Inbox::Last(bytes),
                    Piece::Trailers(trailers) => Inbox::Full(Some(
                        trailers
                            .parse()
                            .map(Frame::trailers)
                            .map_err(|error| ErrorKind::BadRequest.because(error.to_string())),
                    )),
                    Piece::End(end) => Inbox::Full(end.err().map(Err)),
                };
                let before = (self.received.lock().inboxes.get_mut(&number))
                    .map(|inbox| mem::replace(inbox, next));
                match before {
                    Some(Inbox::Asked(reader)) => reader.wake(),
                    Some(_) => return Err(invalid("a piece of a body was not asked for")),
                    None => {}
                }
            }
        }
        Ok(())
    }

    /// Gives `tell` all that is due to the other side.
    pub fn pump(&self, context: &mut Context<'_>, mut tell: impl FnMut(u64, Flow)) {
        self.sent.lock().retain(|&number, (body, wanted)| {
            let next =
                if *wanted { Pin::new(&mut *body).poll_frame(context) } else { Poll::Pending };
            let Poll::Ready(next) = next else { return true };
            let piece = match next.map(|frame| frame.map(Frame::into_data)) {
                Some(Ok(Ok(bytes))) if body.is_end_stream() => Piece::Last(Blob(bytes)),
                Some(Ok(Ok(bytes))) => Piece::Data(Blob(bytes)),
                Some(Ok(Err(frame))) => {
                    Piece::Trailers(Headers::of(&frame.into_trailers().unwrap_or_default()))
                }
                Some(Err(failure)) => Piece::End(Err(failure)),
                None => Piece::End(Ok(())),
            };
            let goes_on = !matches!(piece, Piece::End(_) | Piece::Last(_));
            tell(number, Flow::Piece(piece));
            *wanted = false;
            goes_on
        });
        let untold = mem::take(&mut self.received.lock().untold);
        untold.into_iter().for_each(|(number, flow)| tell(number, flow));
    }

    /// Drops those that are being sent, and cuts off those that are being received.
    pub fn close(&self) {
        let sent = mem::take(&mut *self.sent.lock());
        let Received { inboxes, .. } = mem::take(&mut *self.received.lock());
        drop(sent);
        for inbox in inboxes.into_values() {
            if let Inbox::Asked(reader) = inbox {
                reader.wake();
            }
        }
    }
}

struct Remote {
    /// `None` after the end.
    bodies: Option<Arc<Bodies>>,
    number: u64,
}

impl Body for Remote {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Next> {
        let Some(bodies) = &self.bodies else { return Poll::Ready(None) };
        let mut received = bodies.received.lock();
        let next = match received.inboxes.remove(&self.number) {
            None => Some(Err(ErrorKind::Cancelled.because("the body was cut off"))),
            Some(Inbox::Full(next)) => next,
            Some(Inbox::Last(bytes)) => {
                drop(received);
                self.bodies = None;
                return Poll::Ready(Some(Ok(Frame::data(bytes))));
            }
            Some(inbox) => {
                received.inboxes.insert(self.number, Inbox::Asked(context.waker().clone()));
                if matches!(inbox, Inbox::Idle) {
                    received.untold.push((self.number, Flow::Want));
                    drop(received);
                    bodies.owner.wake_by_ref();
                }
                return Poll::Pending;
            }
        };
        if let Some(Ok(_)) = next {
            received.inboxes.insert(self.number, Inbox::Idle);
        }
        drop(received);
        // After a failure it has no inbox, and so goes on failing.
        self.bodies.take_if(|_| next.is_none());
        Poll::Ready(next)
    }

    fn is_end_stream(&self) -> bool {
        self.bodies.is_none()
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let Some(bodies) = &self.bodies else { return };
        let mut received = bodies.received.lock();
        if received.inboxes.remove(&self.number).is_some() {
            received.untold.push((self.number, Flow::Unwanted));
            drop(received);
            bodies.owner.wake_by_ref();
        }
    }
}
