//! A sandbox that is in another process. Each poll gives it one turn.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use berth_pool::Owner;
use berth_sandbox::response::Writer;
use berth_sandbox::{
    ErrorKind, Failure, Invocation, Obstacle, Renewal, RequestBody, Sandbox, slice,
};
use http_body::Body;

use super::Code;
use super::agent::Agent;
use super::gathering::Gathering;
use super::lane::Lane;
use super::process::{Bell, Refused, Seat};
use super::tab::Tab;
use crate::wire::{
    Command, Event, Headers, MAX_AHEAD_BYTES, Order, REQUEST_BODY, Report, RequestHead, Start,
    State, Turn, invalid,
};

/// How many processes a request is offered to, if each ends before it has begun there.
const OFFERS: u32 = 3;
/// More memory than any request has, and little enough that no sum with it overflows.
const MAX_RESERVED_BYTES: usize = 1 << 40;
const STOPPED: Renewal = Renewal::NewInstance(Obstacle::Stopped);

pub(super) struct Remote {
    code: Arc<Code>,
    release: Owner,
    seat: Seat,
    offers: u32,
    bell: Arc<Bell>,
    agent: Agent,
    /// Present until the first turn.
    start: Option<Box<Start>>,
    /// Present during a turn.
    lane: Option<Lane>,
    /// What the worker allows now.
    leave: Duration,
    /// When the worker last looked, while the guest is on leave.
    left: Option<Instant>,
    /// Whether its last turn let it send more of the response.
    had_room: bool,
    entered: Option<Instant>,
    tab: Tab,
    /// Why the budgets could not pay for what its process has sent.
    unpaid: Option<Failure>,
    is_stopped: bool,
    /// Present once the process has nothing of it.
    renewal: Option<Renewal>,
}

impl Remote {
    pub fn new(code: Arc<Code>, invocation: Invocation) -> Result<Self, Failure> {
        let Invocation { request, memory_limit, version, rewind, services } = invocation;
        let bell = Arc::new(Bell { is_rung: true.into(), ..Bell::default() });
        let seat = code.directory.seat(services.session(), &bell)?;
        let clock = services.clock().map(|clock| clock.is_frozen());
        let usual = code.growth.load(Relaxed);
        let credit = if usual > 0 && services.reserve(usual).is_ok() { usual } else { 0 };
        let (agent, (head, body)) =
            (Agent::new(services, bell.clone().into()), request.into_parts());
        let body = if body.is_end_stream() { body } else { RequestBody::new(Gathering::new(body)) };
        let head = RequestHead::of(&head, agent.bodies.send(REQUEST_BODY, body));
        code.directory.busy.fetch_add(code.needs.slots, Relaxed);
        Ok(Self {
            code,
            release: version,
            seat,
            offers: 1,
            bell,
            agent,
            start: Some(Box::new(Start { version: 0, head, memory_limit, credit, rewind, clock })),
            lane: None,
            leave: Duration::ZERO,
            left: None,
            had_room: true,
            entered: None,
            tab: Tab::new(),
            unpaid: None,
            is_stopped: false,
            renewal: None,
        })
    }

    fn poll_seated(&mut self) -> Poll<Result<Lane, Refused>> {
        if let Some(start) = &mut self.start {
            start.version =
                ready!(self.seat.poll_version(&self.code, self.release, &*self.agent.services))?;
        }
        self.seat.poll_lane()
    }

    fn poll_lane(&mut self) -> Poll<Result<Lane, Failure>> {
        loop {
            match ready!(self.poll_seated()) {
                Ok(lane) => return Poll::Ready(Ok(lane)),
                Err(Refused::Failed(failure)) => return Poll::Ready(Err(failure)),
                Err(Refused::Ended) if self.start.is_some() && self.offers < OFFERS => {
                    self.offers += 1;
                    self.seat =
                        self.code.directory.seat(self.agent.services.session(), &self.bell)?;
                }
                Err(Refused::Ended) => {
                    return Poll::Ready(Err(self.lose(&io::ErrorKind::BrokenPipe.into())));
                }
            }
        }
    }

    /// Gives up on the whole process, after it has died or broken the protocol.
    fn lose(&mut self, error: &io::Error) -> Failure {
        if error.kind() == io::ErrorKind::InvalidData {
            let tenant = &self.agent.services.session().rights().share.name;
            tracing::error!(tenant, %error, "a tenant's process broke the protocol, and is killed");
        }
        self.seat.process.abandon();
        (self.lane, self.renewal) = (None, Some(STOPPED));
        // A guest that has not begun is not to blame, and its client can safely try again.
        let kind = if self.start.is_some() { ErrorKind::Overloaded } else { ErrorKind::Trap };
        kind.because("the tenant's process died")
    }

    fn begin(
        &mut self,
        mut lane: Lane,
        turn: Turn,
        sockets: Vec<std::os::fd::OwnedFd>,
    ) -> io::Result<()> {
        lane.be_patient();
        self.left = lane.is_on_leave().then(Instant::now);
        self.lane.insert(lane).queue(&Order::Turn(turn), sockets)
    }

    /// Sees to the events of the turn that is under way, up to its report.
    fn poll_report(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Report>> {
        let Some(lane) = &mut self.lane else {
            return Poll::Ready(Err(invalid("there is no turn")));
        };
        let services = self.agent.services.clone();
        // The worker has run nothing else meanwhile.
        self.left.take().inspect(|left| self.tab.wait(left.elapsed()));
        let report = loop {
            let began = Instant::now();
            let polled = lane.poll_event(context);
            self.tab.wait(began.elapsed());
            self.left = (polled.is_pending() && lane.is_on_leave()).then(Instant::now);
            let (event, bytes) = ready!(polled)?;
            self.unpaid = self.unpaid.take().or_else(|| self.tab.frame(bytes, &*services).err());
            match event {
                Event::Log(stream, bytes) => services.log(stream, &bytes.0),
                Event::Note(text) => self.tab.note(&text, &*services),
                Event::Reserve(needed, ahead) => {
                    let pay = |bytes| services.reserve(bytes).map(|()| bytes);
                    let needed = needed.min(MAX_RESERVED_BYTES);
                    let granted = pay(needed + ahead.min(MAX_AHEAD_BYTES)).or_else(|_| pay(needed));
                    lane.queue(&Order::Grant(granted), Vec::new())?
                }
                Event::Ask(..) if self.unpaid.is_some() || self.is_stopped => {}
                Event::Ask(number, question) => self.agent.ask(number, question)?,
                Event::Retract(number) => self.agent.retract(number),
                Event::Flow(number, flow) => self.agent.bodies.hear(number, flow)?,
                Event::Report(report) => break report,
            }
            if slice::expired() && lane.is_late() {
                lane.recall()?;
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
        };
        lane.end_turn()?;
        self.lane.take().into_iter().for_each(|lane| self.seat.give_back(lane));
        self.tab.report(report.cpu);
        self.entered = self.entered.or_else(|| Instant::now().checked_sub(report.entered?));
        self.renewal = report.renewal;
        report.obstacle.map(|obstacle| self.code.obstacle.set(obstacle));
        if let State::Preempted = report.state {
            // Otherwise it would get a second slice, as the two timers are not in step.
            slice::expire();
        }
        Poll::Ready(Ok(report))
    }

    /// Passes on the report's part of the response, under the same rules as any guest's.
    fn respond(
        &mut self,
        report: &Report,
        response: &mut Writer,
    ) -> io::Result<Result<(), Failure>> {
        let is_last = matches!(report.state, State::Ended(_));
        if !is_last && (report.renewal.is_some() || !self.had_room && !report.data.0.is_empty()) {
            return Err(invalid(
                "it sent more than there was room for, or ended without saying how",
            ));
        }
        let bad = |error: io::Error| ErrorKind::BadResponse.because(error.to_string());
        let mut pass = || {
            self.unpaid.take().map_or(Ok(()), Err)?;
            report.head.iter().try_for_each(|head| response.head(head.parse().map_err(bad)?))?;
            response.write(&report.data.0)?;
            report.finish.iter().try_for_each(|trailers| {
                response.finish(trailers.as_ref().map(Headers::parse).transpose().map_err(bad)?)
            })
        };
        Ok(pass())
    }

    /// Whether another turn could get anywhere, and whether it would have room for more of the response.
    fn poll_due(&mut self, response: &mut Writer, context: &mut Context<'_>) -> Option<bool> {
        let (has_news, room) = (self.agent.poll(context), response.poll_ready(context).is_ready());
        (has_news || room && !self.had_room || self.bell.is_rung.load(SeqCst)).then_some(room)
    }

    fn poll_reset(&mut self, idle: bool) -> io::Result<()> {
        if self.lane.is_none() {
            let Poll::Ready(Ok(lane)) = self.seat.poll_lane() else {
                self.forget();
                return Ok(());
            };
            self.begin(lane, Turn::Reset { sandbox: self.seat.sandbox, idle }, Vec::new())?;
        }
        // Cleaning cannot wait to be woken. So it blocks again, in slice after slice.
        let began = Instant::now();
        self.lane.iter_mut().try_for_each(|lane| lane.recall().map(|()| lane.be_patient()))?;
        if self.poll_report(&mut Context::from_waker(Waker::noop()))?.is_pending() {
            slice::expire();
        }
        if self.tab.clean(began.elapsed()) {
            Ok(())
        } else {
            Err(invalid("it does not finish cleaning"))
        }
    }

    fn forget(&mut self) {
        self.seat.process.command(Command::Forget { sandbox: self.seat.sandbox });
        self.renewal = Some(STOPPED);
    }
}

impl Sandbox for Remote {
    fn poll(
        &mut self,
        response: &mut Writer,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Failure>> {
        self.bell.waker.register(context.waker());
        if self.lane.is_none() {
            let Some(room) = self.poll_due(response, context) else { return Poll::Pending };
            let mut lane = ready!(self.poll_lane())?;
            self.bell.is_rung.store(false, SeqCst);
            // A reader may have rung for a body's next piece since that was last looked at.
            self.agent.poll(context);
            self.had_room = room;
            let (news, sockets) = self.agent.take_news();
            let leave = Some(self.leave).filter(|leave| !leave.is_zero() && lane.give_leave());
            let (sandbox, start) = (self.seat.sandbox, self.start.take());
            let turn = Turn::Run { sandbox, start, news, room, leave: leave.unwrap_or_default() };
            self.begin(lane, turn, sockets).map_err(|error| self.lose(&error))?;
        }
        let mut polled = self.poll_report(context);
        if polled.is_pending()
            && self.is_on_leave()
            && (self.leave.is_zero() || self.agent.poll(context))
        {
            self.lane.iter_mut().try_for_each(Lane::recall).map_err(|error| self.lose(&error))?;
            polled = self.poll_report(context);
        }
        let report = ready!(polled).map_err(|error| self.lose(&error))?;
        let passed = self.respond(&report, response).map_err(|error| self.lose(&error))?;
        match report.state {
            State::Ended(outcome) => {
                self.agent.close();
                self.code.growth.store(report.reserved.min(MAX_AHEAD_BYTES), Relaxed);
                return Poll::Ready(outcome.and(passed));
            }
            State::Ready | State::Preempted => self.bell.is_rung.store(true, SeqCst),
            State::Waiting => {}
        }
        passed?;
        if self.poll_due(response, context).is_some() {
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn allow_leave(&mut self, most: Duration) {
        self.leave = most;
    }

    fn is_on_leave(&self) -> bool {
        self.lane.as_ref().is_some_and(Lane::is_on_leave)
    }

    fn entered(&self) -> Option<Instant> {
        self.entered
    }

    fn reset(&mut self, idle: bool) -> Option<Renewal> {
        self.is_stopped = true;
        if self.start.take().is_some() {
            self.renewal = Some(STOPPED);
        }
        if self.renewal.is_none()
            && let Err(error) = self.poll_reset(idle)
        {
            self.lose(&error);
        }
        self.agent.close();
        self.renewal
    }

    fn cpu_elsewhere(&mut self) -> Duration {
        self.tab.take_cpu()
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        self.agent.close();
        // It holds the request, which holds this.
        drop(self.bell.waker.take());
        if self.lane.is_some() {
            self.seat.process.stop();
        } else if self.renewal.is_none() && self.start.is_none() {
            self.forget();
        }
        let directory = &self.code.directory;
        directory.busy.fetch_sub(self.code.needs.slots, Relaxed);
        if self.renewal == Some(Renewal::Rewind) {
            directory.rewound.fetch_add(self.code.needs.slots as u64, Relaxed);
        }
    }
}
