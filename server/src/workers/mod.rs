//! The threads that serve connections and run guests: one per core, each with a runtime of its own.

mod flight;
mod job;
mod pump;
mod stopwatch;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Context;
use berth_sandbox::storage::Storage;
use berth_sandbox::{Pending, RequestBody, Tick};
use berth_scheduler::{Policy, Reason, Scheduler};
use berth_system::System;
use futures_util::future::select_all;
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};

pub use self::flight::{Flight, Lineage, denied};
pub use self::job::Job;
use crate::backends::Backends;
use crate::registry::Release;
use crate::telemetry::Recorder;

type Task = berth_scheduler::Task<Box<Job>>;

/// What a guest reaches of the rest of the server.
pub trait Switchboard: Send + Sync {
    /// As [`Services::call`](berth_sandbox::Services::call).
    fn call(
        self: Arc<Self>,
        worker: &Arc<Worker>,
        caller: &Flight,
        function: &str,
        request: http::Request<RequestBody>,
    ) -> Pending<http::Response<RequestBody>>;

    /// The stores of the tenant that `release` is of, unless it has been deleted.
    fn storage(&self, release: &Release) -> Option<Box<dyn Storage>>;
}

/// What all workers share.
struct Crew {
    scheduler: Scheduler<Box<Job>>,
    bells: Vec<Bell>,
    recorder: Arc<Recorder>,
    system: Arc<System>,
    switchboard: OnceLock<Weak<dyn Switchboard>>,
    origin: Instant,
}

/// Wakes a worker that has nothing to run.
#[derive(Default)]
#[repr(align(128))]
struct Bell {
    idle: AtomicBool,
    /// Whether it waits for a guest that is on leave. It then takes no other worker's tasks.
    lending: AtomicBool,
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

    /// How many sandboxes wait for it.
    pub fn waiting(&self) -> usize {
        self.crew.scheduler.waiting(self.index)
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
        let bell = &self.crew.bells[self.index];
        if !bell.ring() && bell.lending.load(SeqCst) {
            bell.ring.notify_one();
        }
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
        system: Arc<System>,
    ) -> anyhow::Result<Self> {
        let crew = Arc::new(Crew {
            scheduler: Scheduler::new(policy, count),
            bells: (0..count).map(|_| Bell::default()).collect(),
            recorder: recorder.clone(),
            system,
            switchboard: OnceLock::new(),
            origin: Instant::now(),
        });
        let mut workers = Self { all: Vec::new(), threads: Vec::new() };
        for index in 0..count {
            let (crew, backends) = (crew.clone(), backends.clone());
            let ((started, start), (stop, stopped)) = (oneshot::channel(), oneshot::channel());
            let work = move || {
                backends.prepare_thread();
                let runtime =
                    tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build();
                let tick = Tick::install(policy.slice, move |thread| backends.interrupt(thread));
                match runtime.and_then(|runtime| Ok((runtime, tick?))) {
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

    /// Call it before the first request.
    pub fn connect(&self, switchboard: Weak<dyn Switchboard>) {
        self.all.first().map(|any| any.crew.switchboard.set(switchboard));
    }

    /// Waits until one of the threads has ended, which only a panic makes it do.
    pub async fn failure(&mut self) {
        select_all(self.threads.iter_mut().map(|(stop, _)| Box::pin(stop.closed()))).await;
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
