//! Shares the workers between tenants.
//!
//! Each worker has a queue of its own and runs the tenant there with the least virtual time. That
//! time spans all workers, and a worker takes a task from another's queue when it has none, when the
//! other's tenant is further behind than its own, or when the other's queue is longer.

mod lanes;
mod queue;
mod task;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;

use self::queue::Queue;
pub use self::task::{Forecast, Reason, Task};
use crate::Tenant;

/// How much unused CPU time a tenant can save up, in slices.
const CREDIT_SLICES: u32 = 4;

/// The longest [leave](Scheduler::leave), in slices.
const LEAVE_SLICES: u32 = 16;

/// The settings of a [`Scheduler`].
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// How long a task runs before the next is chosen.
    pub slice: Duration,
    /// How long a task may wait for its first slice.
    pub patience: Duration,
    /// How many of one tenant's tasks that are forecast to be long may share a worker. More would
    /// only make all of them late.
    pub sharing: usize,
}

/// The run queues of all workers.
pub struct Scheduler<J> {
    policy: Policy,
    workers: Vec<Worker<J>>,
    /// The greatest virtual time at which any tenant was chosen: the present, for one that was idle.
    virtual_now: AtomicU64,
}

/// Another worker locks the queue only in order to move or wake a task. It reads the rest to decide.
#[repr(align(128))]
struct Worker<J> {
    queue: Mutex<Queue<J>>,
    waiting: AtomicUsize,
    /// A worker whose own best tenant is beyond this virtual time should take a task from here.
    offer: AtomicU64,
}

impl<J> Scheduler<J> {
    /// Empty queues for this many workers.
    pub fn new(policy: Policy, workers: usize) -> Self {
        let worker = |_| Worker {
            queue: Mutex::new(Queue::new(policy)),
            waiting: 0.into(),
            offer: u64::MAX.into(),
        };
        Self { policy, workers: (0..workers).map(worker).collect(), virtual_now: 0.into() }
    }

    /// How many tasks are in `worker`'s queue.
    pub fn waiting(&self, worker: usize) -> usize {
        self.workers[worker].waiting.load(SeqCst)
    }

    /// Makes `task` runnable on `worker`.
    pub fn push(&self, worker: usize, task: Task<J>, reason: Reason) {
        task.tenant.catch_up(self.virtual_now.load(Relaxed), self.policy.slice * CREDIT_SLICES);
        self.change(worker, |queue| queue.push(task, reason));
    }

    /// Chooses what `worker` runs next. Pass `balance` once a slice, to compare with the other queues;
    /// a worker that has nothing to run does so anyway.
    pub fn next(&self, worker: usize, now: Duration, balance: bool) -> Option<Task<J>> {
        if self.workers.len() > 1 {
            self.balance(worker, now, balance);
        }
        let task = self.change(worker, |queue| queue.pop(now))?;
        // A choice made without comparing may have been of a tenant that is ahead of the rest.
        if balance && task.tenant.virtual_time() > self.virtual_now.load(Relaxed) {
            self.virtual_now.fetch_max(task.tenant.virtual_time(), Relaxed);
        }
        Some(task)
    }

    /// Whether what `worker` would run next is a task of `tenant` that is not known to be long.
    pub fn has_fresh(&self, worker: usize, tenant: &Tenant) -> bool {
        self.waiting(worker) > 0 && self.workers[worker].queue.lock().has_fresh(tenant)
    }

    /// How long `task` may keep `worker` without being chosen again, for a task that is costly to stop. It is zero
    /// if another tenant, or a short request of its own, could have to wait. Ask again after each push.
    pub fn leave(&self, worker: usize, task: &Task<J>) -> Duration {
        let (slice, longest) = (self.policy.slice, self.longest_leave());
        let is_fresh = task.is_fresh(slice);
        let most = if is_fresh {
            longest.min(task.expected().saturating_sub(task.cpu()))
        } else {
            longest
        };
        let lags = |other: &Worker<J>| other.offer.load(Relaxed) < task.tenant.virtual_time();
        let is_contested = || {
            self.workers.iter().enumerate().any(|(index, other)| index != worker && lags(other))
                || self.workers[worker].queue.lock().contests(&task.tenant, is_fresh)
        };
        if most < slice || is_contested() { Duration::ZERO } else { most }
    }

    /// The most that [`Self::leave`] gives.
    pub fn longest_leave(&self) -> Duration {
        self.policy.slice * LEAVE_SLICES
    }

    /// Records that `task` has just run on `worker` for `cpu`.
    pub fn charge(&self, worker: usize, task: &mut Task<J>, cpu: Duration) {
        task.tenant.charge(cpu);
        task.used = Some(task.cpu() + cpu);
        self.workers[worker].queue.lock().charge(task, cpu);
    }

    /// Moves the task of `tenant` that `is_it` to the front of that tenant's queue, so that one that
    /// was cancelled gives its slot back without waiting for its turn. Says whether it was queued.
    pub fn hurry(&self, tenant: &Tenant, is_it: impl Fn(&J) -> bool) -> bool {
        self.workers.iter().any(|worker| worker.queue.lock().hurry(tenant, &is_it))
    }

    fn balance(&self, worker: usize, now: Duration, asked: bool) {
        let (best, waiting) = {
            let mut queue = self.workers[worker].queue.lock();
            // One short task does not make up for a tenant's lag, so keep looking while there is one.
            if !(std::mem::take(&mut queue.lagging_elsewhere) || asked || queue.len() == 0) {
                return;
            }
            (queue.best().map_or(u64::MAX, |tenant| tenant.virtual_time()), queue.len())
        };
        for other in (worker + 1..self.workers.len()).chain(0..worker) {
            let lagging = || self.workers[other].offer.load(Relaxed) < best;
            // The other worker is running a task too, so a move leaves it with no fewer than here.
            let longer = self.waiting(other) > waiting;
            if !longer && !lagging() {
                continue;
            }
            // The offer may be stale, since its tenant is charged on every worker.
            let taken = self.change(other, |queue| {
                let lagging = queue.offer() < best;
                (lagging || longer).then(|| queue.pop(now)).flatten().map(|task| (task, lagging))
            });
            if let Some((task, lagging)) = taken {
                return self.change(worker, |queue| {
                    queue.lagging_elsewhere = lagging && waiting > 0;
                    queue.adopt(task);
                });
            }
        }
    }

    fn change<T>(&self, worker: usize, change: impl FnOnce(&mut Queue<J>) -> T) -> T {
        let worker = &self.workers[worker];
        let mut queue = worker.queue.lock();
        let result = change(&mut queue);
        worker.offer.store(queue.offer(), Relaxed);
        worker.waiting.store(queue.len(), SeqCst);
        result
    }
}
