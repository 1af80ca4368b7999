//! A worker's loop: run guests until the timer ticks or a client is kept waiting, then do I/O.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use berth_sandbox::{Tick, slice};
use berth_scheduler::Reason;
use tokio::sync::oneshot;

use super::job::{Progress, Turn};
use super::stopwatch::Stopwatch;
use super::{Task, Worker};

pub(super) async fn run(worker: Arc<Worker>, tick: Tick, stop: oneshot::Receiver<()>) {
    // Tokio's budget would make a guest's streams and timers pretend not to be ready.
    let pump = tokio::task::unconstrained(pump(&worker, &tick));
    tokio::select! {
        biased;
        _ = stop => {}
        () = pump => {}
    }
}

async fn pump(worker: &Arc<Worker>, tick: &Tick) {
    let crew = &worker.crew;
    let bell = &crew.bells[worker.index];
    loop {
        let ticked = slice::expired();
        slice::begin();
        if let Some(task) = crew.scheduler.next(worker.index, worker.time(Instant::now()), ticked) {
            if ticked {
                // A backlog that has lasted until a tick is worth waking other cores for.
                share_backlog(worker);
            }
            if let Some(task) = tick.during(|| take_turn(worker, task)) {
                lend(worker, tick, task).await;
            }
            if (0..crew.bells.len()).any(|any| crew.scheduler.waiting(any) > 0) {
                // Tokio runs the connections that are ready and polls for I/O before it comes back.
                tokio::task::yield_now().await;
                continue;
            }
        }
        bell.idle.store(true, SeqCst);
        if crew.scheduler.waiting(worker.index) == 0 {
            bell.ring.notified().await;
        }
        bell.idle.store(false, SeqCst);
    }
}

fn share_backlog(worker: &Worker) {
    let backlog = worker.crew.scheduler.waiting(worker.index);
    worker.crew.bells.iter().filter(|bell| bell.ring()).take(backlog).for_each(drop);
}

/// Does only I/O while the guest of `task` is on leave, and calls that back as soon as another should run.
async fn lend(worker: &Arc<Worker>, tick: &Tick, mut task: Task) {
    let (scheduler, bell) = (&worker.crew.scheduler, &worker.crew.bells[worker.index]);
    // A guest comes back by itself well before this, unless its process is at fault.
    let mut overdue = std::pin::pin!(tokio::time::sleep(2 * scheduler.longest_leave()));
    bell.lending.store(true, SeqCst);
    loop {
        // Each tick would take the core from the guest's process.
        tick.rest();
        let contested = async {
            while !scheduler.leave(worker.index, &task).is_zero() {
                share_backlog(worker);
                bell.ring.notified().await;
            }
        };
        tokio::task::yield_now().await;
        let may_stay = tokio::select! {
            biased;
            () = &mut overdue => false,
            () = contested => false,
            () = poll_fn(|context| task.job.flight.poll_woken(context)) => true,
        };
        slice::begin();
        let leave = if may_stay { scheduler.leave(worker.index, &task) } else { Duration::ZERO };
        match tick.during(|| run_slice(worker, task, &mut Stopwatch::start(), leave)) {
            Outcome::OnLeave(again) => task = again,
            Outcome::Over { .. } => break,
        }
    }
    bell.lending.store(false, SeqCst);
    // It stands for the ticks that were left out, at which the scheduler compares the workers and moves its clock.
    slice::expire();
}

/// Runs `task`, and then further short requests of its tenant for as long as they come next. Gives back one
/// whose guest has gone on leave.
fn take_turn(worker: &Arc<Worker>, mut task: Task) -> Option<Task> {
    let (scheduler, mut watch) = (&worker.crew.scheduler, Stopwatch::start());
    loop {
        let is_apart = task.job.flight.release.backend().registration().is_apart;
        let leave = if is_apart { scheduler.leave(worker.index, &task) } else { Duration::ZERO };
        match run_slice(worker, task, &mut watch, leave) {
            Outcome::OnLeave(task) => return Some(task),
            Outcome::Over { more } if !more || slice::expired() => return None,
            Outcome::Over { .. } => {
                task = scheduler.next(worker.index, worker.time(watch.now), false)?
            }
        }
    }
}

enum Outcome {
    OnLeave(Task),
    /// With `more`, a short request of the same tenant is next.
    Over {
        more: bool,
    },
}

fn run_slice(
    worker: &Arc<Worker>,
    mut task: Task,
    watch: &mut Stopwatch,
    leave: Duration,
) -> Outcome {
    let scheduler = &worker.crew.scheduler;
    // When nothing like it is waiting, a response goes out before its slot is cleaned.
    let more = scheduler.has_fresh(worker.index, task.tenant());
    let progress = task.job.run(Turn {
        worker: worker.index,
        late: task.is_late(),
        cpu: task.cpu(),
        clean: more,
        idle: scheduler.waiting(worker.index) == 0,
        leave,
    });
    let cpu = watch.lap() + task.job.cpu_elsewhere();
    scheduler.charge(worker.index, &mut task, cpu);
    let recorder = worker.crew.recorder.on(worker.index);
    recorder.slice(&task.job.flight.release, cpu, progress == Progress::Preempted);
    match progress {
        Progress::OnLeave => return Outcome::OnLeave(task),
        Progress::Preempted | Progress::Cleaning => worker.push(task, Reason::Preempted),
        Progress::Ended => worker.push(task, Reason::Ending),
        Progress::Waiting => task.job.flight.clone().park(worker, task),
        Progress::Done => {
            let cpu = task.cpu();
            task.job.finish(recorder, cpu, watch.now);
        }
    }
    Outcome::Over { more }
}
