//! A lane's thread: it waits for a turn, takes it, and reports.

use std::convert::Infallible;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use berth_sandbox::{ErrorKind, Failure, Tick, slice};
use berth_system::thread_cpu;
use parking_lot::Mutex;
use rustix::net::{RecvFlags, recv};

use super::Home;
use super::request::Request;
use crate::wire::{self, Event, Order, Receiver, Report, State, Turn};

/// A guest that has ended is cleaned in the same turn for this long, which mostly spares it another.
const EAGER_CLEANING: Duration = Duration::from_micros(50);

pub(super) struct Lane {
    socket: UnixStream,
    receiver: Mutex<Receiver>,
    /// When the present turn's leave ends, unless it has none or has been recalled.
    until: Mutex<Option<Instant>>,
}

impl Lane {
    /// Only during a turn.
    pub fn reserve(&self, needed: usize, ahead: usize) -> io::Result<Result<usize, Failure>> {
        let mut receiver = self.receiver.lock();
        (&self.socket).write_all(&wire::frame(&Event::Reserve(needed, ahead))?)?;
        loop {
            match receiver.wait(&self.socket)? {
                Order::Grant(answer) => return Ok(answer),
                Order::Recall => *self.until.lock() = None,
                Order::Turn(_) => return Err(wire::invalid("a turn came within a turn")),
            }
        }
    }

    /// At the end of a slice, begins another if the turn may go on.
    pub fn goes_on(&self) -> bool {
        if self.until.lock().is_none_or(|until| Instant::now() >= until) {
            return false;
        }
        // The worker may be waiting for this very core, with a request that it has to see to.
        std::thread::yield_now();
        // Nothing but a recall can come now, and the next wait for a turn reads it.
        let is_quiet = self.receiver.lock().is_empty()
            && recv(&self.socket, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT).is_err();
        if is_quiet {
            slice::begin();
        }
        is_quiet
    }
}

pub(super) fn serve(
    home: &Arc<Home>,
    index: usize,
    socket: UnixStream,
    period: Duration,
    started: mpsc::Sender<()>,
) -> Result<Infallible> {
    home.backend.prepare_thread();
    let own = home.clone();
    let tick = Tick::install(period, move |thread| own.backend.interrupt(Some(thread)))
        .context("cannot make a timer")?;
    let lane = Arc::new(Lane { socket, receiver: Receiver::trusting().into(), until: None.into() });
    started.send(())?;
    let mut cpu = thread_cpu();
    loop {
        let Order::Turn(turn) = lane.receiver.lock().wait(&lane.socket)? else { continue };
        let mut frames = Vec::new();
        slice::begin();
        let taken = tick.during(|| {
            catch_unwind(AssertUnwindSafe(|| take(home, index, &lane, turn, &mut frames)))
        });
        // The request has been dropped, and it alone fails.
        let mut report = taken.unwrap_or_else(|_| {
            Ok(Report::gone(ErrorKind::Trap.because("the host panicked; see the lines above")))
        })?;
        let before = std::mem::replace(&mut cpu, thread_cpu());
        report.cpu += cpu - before;
        wire::encode(&Event::Report(report), &mut frames)?;
        (&lane.socket).write_all(&frames)?;
    }
}

/// Leaves the turn's events in `frames`.
fn take(
    home: &Arc<Home>,
    index: usize,
    lane: &Arc<Lane>,
    turn: Turn,
    frames: &mut Vec<u8>,
) -> Result<Report> {
    let (Turn::Run { sandbox, .. } | Turn::Reset { sandbox, .. }) = turn;
    let found = || home.requests.lock().remove(&sandbox).context("a turn is for no sandbox");
    let (request, report) = match turn {
        Turn::Run { start, news, room, leave, .. } => {
            *lane.until.lock() = (!leave.is_zero()).then(|| Instant::now() + leave);
            let mut request = match start {
                Some(start) => match Request::new(home, sandbox, *start) {
                    Ok(request) => request,
                    Err(error) => {
                        return Ok(Report::gone(ErrorKind::BadRequest.because(error.to_string())));
                    }
                },
                None => found()?,
            };
            let sockets = lane.receiver.lock().take_descriptors();
            request.post().hear(news, sockets)?;
            let mut report = request.run(index, lane, room);
            *frames = request.post().take_events();
            if let State::Ended(_) = report.state {
                let began = Instant::now();
                report.renewal = request.clean(false, || began.elapsed() < EAGER_CLEANING);
            }
            (request, report)
        }
        Turn::Reset { idle, .. } => {
            let mut request = found()?;
            let renewal = request.clean(idle, || true);
            let state = if slice::expired() { State::Preempted } else { State::Ready };
            (request, Report { state, renewal, ..Report::default() })
        }
    };
    let report = Report { obstacle: request.obstacle(), ..report };
    if report.renewal.is_none() {
        home.requests.lock().insert(sandbox, request);
    }
    Ok(report)
}

impl Report {
    fn gone(failure: Failure) -> Self {
        Self {
            state: State::Ended(Err(failure)),
            renewal: Some(super::request::UNSTARTED),
            ..Self::default()
        }
    }
}
