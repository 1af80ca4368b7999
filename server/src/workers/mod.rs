//! The threads that serve connections and run guests: one per core, each with a runtime of its own.

mod flight;
mod job;
mod pump;
mod tick;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Context;
use berth_scheduler::{Policy, Reason, Scheduler};
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};

pub use self::flight::Flight;
pub use self::job::Job;
use self::tick::Tick;
use crate::backends::Backends;
use crate::telemetry::Recorder;

type Task = berth_scheduler::Task<Box<Job>>;

/// What all workers share.
struct Crew {
    scheduler: Scheduler<Box<Job>>,
    bells: Vec<Bell>,
    recorder: Arc<Recorder>,
    origin: Instant,
}

/// Wakes a worker that has nothing to run.
#[derive(Default)]
#[repr(align(128))]
struct Bell {
    idle: AtomicBool,
    ring: Notify,
}

impl Bell {
    /// Says whether the worker was idle.
    fn ring(&self) -> bool {
        let idle = self.idle.load(SeqCst) && self.idle.swap(false, SeqCst);
        if idle {
            self.ring.notify_one();
        }
        idle
    }
}

/// One worker. Requests hold this and not the crew, so that they count references on their own core.
#[repr(align(128))]
pub struct Worker {
    pub index: usize,
    pub runtime: Handle,
    crew: Arc<Crew>,
}

impl Worker {
    /// A moment as the scheduler and admission count time.
    pub fn time(&self, moment: Instant) -> Duration {
        moment.saturating_duration_since(self.crew.origin)
    }

    /// Queues a new request here.
    pub fn submit(&self, job: Box<Job>) {
        let (flight, arrived) = (job.flight.clone(), self.time(job.arrived));
        let release = &flight.release;
        self.push(
            Task::new(job, release.account.clone(), &release.forecast, arrived),
            Reason::Arrived,
        );
    }

    fn push(&self, task: Task, reason: Reason) {
        self.crew.scheduler.push(self.index, task, reason);
        self.crew.bells[self.index].ring();
    }
}

/// Dropping it stops the threads, whatever they are serving.
pub struct Workers {
    pub all: Vec<Arc<Worker>>,
    threads: Vec<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Workers {
    pub async fn start(
        count: usize,
        policy: Policy,
        backends: &Arc<Backends>,
        recorder: &Arc<Recorder>,
    ) -> anyhow::Result<Self> {
        let crew = Arc::new(Crew {
            scheduler: Scheduler::new(policy, count),
            bells: (0..count).map(|_| Bell::default()).collect(),
            recorder: recorder.clone(),
            origin: Instant::now(),
        });
        let mut workers = Self { all: Vec::new(), threads: Vec::new() };
        for index in 0..count {
            let (crew, backends) = (crew.clone(), backends.clone());
            let ((started, start), (stop, stopped)) = (oneshot::channel(), oneshot::channel());
            let work = move || {
                let runtime =
                    tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build();
                match runtime
                    .and_then(|runtime| Ok((runtime, Tick::install(policy.slice, backends)?)))
                {
                    Err(error) => drop(started.send(Err(error))),
                    Ok((runtime, tick)) => {
                        let worker =
                            Arc::new(Worker { index, runtime: runtime.handle().clone(), crew });
                        let _ = started.send(Ok(worker.clone()));
                        runtime.block_on(pump::run(worker, tick, stopped));
                    }
                }
            };
            workers
                .threads
                .push((stop, thread::Builder::new().name(format!("worker-{index}")).spawn(work)?));
            workers.all.push(start.await?.context("cannot start a worker")?);
        }
        Ok(workers)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        for (stop, thread) in self.threads.drain(..) {
            drop(stop);
            let _ = thread.join();
        }
    }
}
