//! One request on a worker: start its sandbox, run it within its limits, clean up.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use berth_sandbox::response::Writer;
use berth_sandbox::{
    ErrorKind, Failure, Invocation, Obstacle, Program, Renewal, Sandbox, Services, slice,
};
use tokio::time::Sleep;
use tracing::Span;

use super::Flight;
use crate::telemetry::{Ending, Heading, Phases, WorkerRecorder};

/// Why a job gave the worker back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Preempted,
    Waiting,
    /// The guest runs on in its process, and the worker must run no other until it is back.
    OnLeave,
    /// The guest is over, and cleaning has not begun.
    Ended,
    Cleaning,
    Done,
}

/// What a job is told as it gets the worker.
pub(super) struct Turn {
    pub worker: usize,
    /// Whether it has waited too long for its first slice.
    pub late: bool,
    /// What it has used so far.
    pub cpu: Duration,
    /// Whether a guest that ends is to be cleaned in the same slice.
    pub clean: bool,
    /// Whether nothing else waits for this worker.
    pub idle: bool,
    /// How long its guest may go on without coming back.
    pub leave: Duration,
}

pub struct Job {
    pub(super) flight: Arc<Flight>,
    pub(super) arrived: Instant,
    /// Present until the first slice. A queued request holds no slot yet.
    unstarted: Option<(Arc<dyn Program>, Invocation)>,
    sandbox: Option<Box<dyn Sandbox>>,
    response: Writer,
    /// Set only for a guest that outlasts its first slice.
    alarm: Option<Pin<Box<Sleep>>>,
    /// Whether its last slice ended with the guest still at work.
    preempted: bool,
    outcome: Option<Result<(), Failure>>,
    /// It stays as it begins only if the cleaning panics.
    renewal: Renewal,
    started: Option<Instant>,
    /// Spent on other threads, and not charged yet.
    errands: Duration,
    phases: Phases,
    heading: Heading,
    span: Span,
}

impl Job {
    pub fn new(
        flight: Arc<Flight>,
        program: Arc<dyn Program>,
        invocation: Invocation,
        response: Writer,
        arrived: Instant,
        heading: Heading,
        span: Span,
    ) -> Box<Self> {
        Box::new(Self {
            flight,
            arrived,
            unstarted: Some((program, invocation)),
            sandbox: None,
            response,
            alarm: None,
            preempted: false,
            outcome: None,
            renewal: Renewal::NewInstance(Obstacle::Trap),
            started: None,
            errands: Duration::ZERO,
            phases: Phases::default(),
            heading,
            span,
        })
    }

    /// Runs one slice. A panic in a backend fails this request alone.
    pub(super) fn run(&mut self, turn: Turn) -> Progress {
        let Turn { worker, late, cpu, clean, idle, leave } = turn;
        let span = self.span.clone();
        let _entered = span.enter();
        if self.outcome.is_none() {
            let polled = catch_unwind(AssertUnwindSafe(|| self.poll(worker, late, cpu, leave)));
            match polled.unwrap_or_else(|_| {
                Err(ErrorKind::Trap.because("the host panicked; see the lines above"))
            }) {
                Ok(Some(progress)) => return progress,
                Ok(None) => self.end(Ok(())),
                Err(failure) => self.end(Err(failure)),
            }
            if !clean && self.sandbox.is_some() {
                return Progress::Ended;
            }
        }
        catch_unwind(AssertUnwindSafe(|| self.clean(idle))).unwrap_or(Progress::Done)
    }

    /// `None` when the guest has returned.
    fn poll(
        &mut self,
        worker: usize,
        late: bool,
        cpu: Duration,
        leave: Duration,
    ) -> Result<Option<Progress>, Failure> {
        let flight = self.flight.clone();
        let limits = &flight.release.limits;
        let alive = || flight.verdict().cloned().map_or(Ok(()), Err);
        let cpu_left = Duration::from_millis(limits.cpu_ms).saturating_sub(cpu);
        // A guest on leave must be back before it can be stopped.
        if !self.sandbox.as_ref().is_some_and(|sandbox| sandbox.is_on_leave()) {
            alive()?;
            if cpu_left.is_zero() {
                return Err(ErrorKind::CpuLimit
                    .because(format!("the guest used its {} ms of CPU time", limits.cpu_ms)));
            }
        }
        if let Some((program, invocation)) = self.unstarted.take() {
            if late {
                return Err(ErrorKind::Overloaded
                    .because("the request waited scheduler.queue_ms for a core"));
            }
            self.started = Some(Instant::now());
            self.sandbox = Some(program.start(worker, invocation)?);
        }
        let Some(sandbox) = &mut self.sandbox else { return Ok(None) };

        let waker = Waker::from(flight.clone());
        flight.take_wake();
        sandbox.allow_leave(if alive().is_ok() { leave.min(cpu_left) } else { Duration::ZERO });
        flight.clock().filter(|_| !self.preempted).inspect(|clock| clock.catch_up());
        let progress = loop {
            let polled = sandbox.poll(&mut self.response, &mut Context::from_waker(&waker));
            if sandbox.is_on_leave() {
                self.response.flush();
                self.set_alarm();
                return Ok(Some(Progress::OnLeave));
            }
            let settled = flight.settle(&mut self.errands);
            alive()?;
            if let Poll::Ready(outcome) = polled {
                return outcome.map(|()| None);
            }
            settled?;
            if !flight.take_wake() {
                self.response.flush();
                break Progress::Waiting;
            }
            if slice::expired() {
                break Progress::Preempted;
            }
        };
        self.preempted = progress == Progress::Preempted;
        self.set_alarm();
        alive().map(|()| Some(progress))
    }

    fn set_alarm(&mut self) {
        if self.alarm.is_none() {
            let deadline = self.flight.lineage.deadline;
            let alarm = self.alarm.insert(Box::pin(tokio::time::sleep_until(deadline.into())));
            let waker = Waker::from(Arc::new(Alarm(self.flight.clone())));
            if alarm.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
                waker.wake();
            }
        }
    }

    fn end(&mut self, outcome: Result<(), Failure>) {
        let (flight, now) = (&self.flight, Instant::now());
        if let Some(permit) = flight.permit.lock().as_mut() {
            permit.land();
        }
        flight.close_session();
        let outcome = self.response.close(outcome);
        flight.log.lock().close(&flight.release, outcome.as_ref().err());
        self.outcome = Some(outcome);
        self.alarm = None;

        let started = self.started.unwrap_or(now);
        let entered = self.sandbox.as_ref().and_then(|sandbox| sandbox.entered()).unwrap_or(now);
        self.phases = Phases {
            queue: started - self.arrived,
            start: entered - started,
            run: now - entered,
            reset: Duration::ZERO,
        };
    }

    fn clean(&mut self, idle: bool) -> Progress {
        let Some(sandbox) = &mut self.sandbox else { return Progress::Done };
        let began = Instant::now();
        let progress = loop {
            if let Some(renewal) = sandbox.reset(idle) {
                self.renewal = renewal;
                break Progress::Done;
            }
            if slice::expired() {
                break Progress::Cleaning;
            }
        };
        self.phases.reset += began.elapsed();
        progress
    }

    pub(super) fn cpu_elsewhere(&mut self) -> Duration {
        let of_sandbox = self.sandbox.as_mut().map(|sandbox| sandbox.cpu_elsewhere());
        std::mem::take(&mut self.errands) + of_sandbox.unwrap_or_default()
    }

    /// Gives the request's place to the next, once its slots really are free.
    pub(super) fn finish(
        mut self: Box<Self>,
        recorder: WorkerRecorder<'_>,
        cpu: Duration,
        now: Instant,
    ) {
        let release = &self.flight.release;
        let failure = self.outcome.as_ref().and_then(|outcome| outcome.as_ref().err());
        let ending = Ending { heading: &self.heading, phases: &self.phases, cpu, failure };
        recorder.ended(release, &ending, now);
        if let Some(sandbox) = self.sandbox.take() {
            let _ = catch_unwind(AssertUnwindSafe(|| drop(sandbox)));
            recorder.sandbox(release, &ending, self.renewal, now);
            release.ran(cpu, self.renewal);
        }
        if matches!(self.outcome, Some(Ok(()))) {
            release.forecast.learn(cpu);
        }
        self.span.record("berth.cpu_us", i64::try_from(cpu.as_micros()).unwrap_or(i64::MAX));
        let permit = self.flight.permit.lock().take();
        drop(permit);
    }
}

/// Kills a guest at its wall limit, whether it is waiting, queued or running.
struct Alarm(Arc<Flight>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        let limit = self.0.release.limits.wall_ms;
        self.0.kill(ErrorKind::WallLimit.because(if self.0.lineage.inherited {
            "its caller's time ran out".to_owned()
        } else {
            format!("the request took more than {limit} ms")
        }));
    }
}
