//! One request in the process: its sandbox, and the part of its response that the server has yet to take.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use anyhow::{Context as _, Result};
use berth_sandbox::response::{self, Reader, Writer};
use berth_sandbox::{Failure, Invocation, Obstacle, Renewal, Sandbox, Services, slice};
use http_body::{Body, Frame};

use super::Home;
use super::lane::Lane;
use super::post::Post;
use super::services::Local;
use crate::wire::{Headers, REQUEST_BODY, Report, ResponseHead, Start, State};

/// What is said of a request that has no sandbox to clean.
pub(super) const UNSTARTED: Renewal = Renewal::NewInstance(Obstacle::Trap);

/// A turn ends early when it has this much of the response.
const ENOUGH_BYTES: usize = 128 << 10;

pub(super) struct Request {
    /// Present until the first turn.
    invocation: Option<Invocation>,
    sandbox: Option<Box<dyn Sandbox>>,
    local: Arc<Local>,
    writer: Writer,
    reader: Reader,
    sent: Sent,
    /// Whether its last turn ended in a wait, and not in mere preemption.
    has_waited: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sent {
    Nothing,
    Head,
    All,
}

impl Request {
    pub fn new(home: &Home, sandbox: u64, start: Start) -> Result<Box<Self>> {
        let Start { version, head, memory_limit, credit, rewind, clock } = start;
        let version =
            home.versions.lock().get(&version).cloned().context("a request is for no version")?;
        let post = Post::new(sandbox, home.notices.clone(), credit);
        let mut request = head.parse(post.bodies().receive(REQUEST_BODY, head.has_body))?;
        head.extensions.0.map(|origin| request.extensions_mut().insert(origin));
        head.extensions.1.map(|prefix| request.extensions_mut().insert(prefix));
        let (writer, reader) = response::channel(request.method());
        let local = Local::new(home.system.clone(), version, post, clock);
        let (version, services) = (local.version.owner, local.clone());
        Ok(Box::new(Self {
            invocation: Some(Invocation { request, memory_limit, version, rewind, services }),
            sandbox: None,
            local,
            writer,
            reader,
            sent: Sent::Nothing,
            has_waited: false,
        }))
    }

    pub fn post(&self) -> &Post {
        &self.local.post
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        self.local.version.program.obstacle()
    }

    /// Runs the guest until it ends, waits, needs the server or has used up its time.
    pub fn run(&mut self, index: usize, lane: &Arc<Lane>, room: bool) -> Report {
        let (post, mut report) = (self.post().clone(), Report::default());
        let (_loan, waker) = (post.lend(lane), post.waker());
        let context = &mut Context::from_waker(&waker);
        self.local.clock.as_ref().filter(|_| self.has_waited).inspect(|clock| clock.catch_up());
        report.state = loop {
            post.begin_poll();
            if let Poll::Ready(outcome) = self.poll(index, context, &mut report.cpu) {
                let outcome = self.writer.close(outcome);
                self.local.close();
                self.drain(&mut report);
                break State::Ended(outcome);
            }
            post.pump(context);
            if !post.is_woken() {
                self.writer.flush();
            }
            if room {
                self.drain(&mut report);
            }
            let has_response = report.head.is_some() || !report.data.0.is_empty();
            let needs_server =
                post.is_urgent() || report.finish.is_some() || report.data.0.len() >= ENOUGH_BYTES;
            if post.rest() {
                // A body's reader may have asked for more just before that, and so woken nobody.
                post.pump(context);
                break State::Waiting;
            } else if slice::expired() && (needs_server || has_response || !lane.goes_on()) {
                break State::Preempted;
            } else if needs_server {
                break State::Ready;
            }
        };
        self.has_waited = matches!(report.state, State::Waiting);
        report.reserved = post.reserved();
        report.entered =
            self.sandbox.as_ref().and_then(|sandbox| Some(sandbox.entered()?.elapsed()));
        report
    }

    fn poll(
        &mut self,
        index: usize,
        context: &mut Context<'_>,
        cpu: &mut Duration,
    ) -> Poll<Result<(), Failure>> {
        if let Some(invocation) = self.invocation.take() {
            self.sandbox = Some(self.local.version.program.clone().start(index, invocation)?);
        }
        let Some(sandbox) = &mut self.sandbox else { return Poll::Ready(Ok(())) };
        let polled = sandbox.poll(&mut self.writer, context);
        let settled = self.local.settle_session(cpu);
        if polled.is_pending() {
            settled?;
        }
        polled
    }

    /// Moves what has been written of the response to `report`.
    fn drain(&mut self, report: &mut Report) {
        // It is written only during a turn, so there is nobody to wake.
        let context = &mut Context::from_waker(Waker::noop());
        if self.sent == Sent::Nothing
            && let Poll::Ready(Ok(head)) = self.reader.poll_head(context)
        {
            (report.head, self.sent) = (Some(ResponseHead::of(&head)), Sent::Head);
        }
        while self.sent == Sent::Head {
            let trailers =
                match Pin::new(&mut self.reader).poll_frame(context).map_ok(Frame::into_data) {
                    Poll::Ready(Some(Ok(Ok(data)))) => {
                        report.data.append(data);
                        continue;
                    }
                    Poll::Ready(Some(Ok(Err(frame)))) => frame.trailers_ref().map(Headers::of),
                    Poll::Ready(None) => None,
                    Poll::Ready(Some(Err(_))) | Poll::Pending => return,
                };
            (report.finish, self.sent) = (Some(trailers), Sent::All);
        }
    }

    /// Stops the guest, and makes way for the next until that is done, the slice is over or `goes_on` says no.
    pub fn clean(&mut self, idle: bool, goes_on: impl Fn() -> bool) -> Option<Renewal> {
        self.local.close();
        let Some(sandbox) = &mut self.sandbox else { return Some(UNSTARTED) };
        loop {
            let renewal = sandbox.reset(idle);
            if renewal.is_some() || slice::expired() || !goes_on() {
                return renewal;
            }
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.local.close();
    }
}
