//! A worker's loop: run guests until the timer ticks or a client is kept waiting, then do I/O.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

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
                let backlog = crew.scheduler.waiting(worker.index);
                crew.bells.iter().filter(|bell| bell.ring()).take(backlog).for_each(drop);
            }
            tick.during(|| take_turn(worker, task));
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

/// Runs `task`, and then further short requests of its tenant for as long as they come next.
fn take_turn(worker: &Arc<Worker>, mut task: Task) {
    let scheduler = &worker.crew.scheduler;
    let mut watch = Stopwatch::start();
    loop {
        // When nothing like it is waiting, a response goes out before its slot is cleaned.
        let more = scheduler.has_fresh(worker.index, task.tenant());
        let progress = task.job.run(Turn {
            worker: worker.index,
            late: task.is_late(),
            cpu: task.cpu(),
            clean: more,
            idle: scheduler.waiting(worker.index) == 0,
        });
        let cpu = watch.lap() + task.job.cpu_elsewhere();
        scheduler.charge(worker.index, &mut task, cpu);
        let recorder = worker.crew.recorder.on(worker.index);
        recorder.slice(&task.job.flight.release, cpu, progress == Progress::Preempted);
        match progress {
            Progress::Preempted | Progress::Cleaning => worker.push(task, Reason::Preempted),
            Progress::Ended => worker.push(task, Reason::Ending),
            Progress::Waiting => task.job.flight.clone().park(worker, task),
            Progress::Done => {
                let cpu = task.cpu();
                task.job.finish(recorder, cpu, watch.now);
            }
        }
        if !more || slice::expired() {
            return;
        }
        match scheduler.next(worker.index, worker.time(watch.now), false) {
            Some(next) => task = next,
            None => return,
        }
    }
}
