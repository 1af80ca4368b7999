//! The part of a request that its connection, its guest and its wakers all share.

use std::sync::{Arc, OnceLock};
use std::task::Wake;

use berth_sandbox::{Environment, ErrorKind, Failure, Services, Stream};
use berth_scheduler::{Denial, Permit, Reason};
use parking_lot::Mutex;

use super::{Task, Worker};
use crate::registry::Release;
use crate::telemetry::GuestLog;

pub struct Flight {
    pub release: Arc<Release>,
    home: Arc<Worker>,
    pub(super) permit: Mutex<Option<Permit>>,
    pub(super) log: Mutex<GuestLog>,
    verdict: OnceLock<Failure>,
    rest: Mutex<Rest>,
}

#[derive(Default)]
struct Rest {
    /// The task while its guest waits, and where it last ran. The wall limit always wakes it.
    parked: Option<(Task, Arc<Worker>)>,
    /// Whether a wake came while it was not parked.
    woken: bool,
}

impl Flight {
    pub fn new(
        release: Arc<Release>,
        home: Arc<Worker>,
        permit: Permit,
        log: GuestLog,
    ) -> Arc<Self> {
        Arc::new(Self {
            release,
            home,
            permit: Mutex::new(Some(permit)),
            log: Mutex::new(log),
            verdict: OnceLock::new(),
            rest: Mutex::default(),
        })
    }

    /// Stops the guest at once if it is waiting or queued, and otherwise at the end of its slice.
    pub fn kill(&self, failure: Failure) {
        if self.verdict.set(failure).is_ok() && !self.resume(Reason::Ending) {
            self.home
                .crew
                .scheduler
                .hurry(&self.release.account, |job| std::ptr::eq(&*job.flight, self));
        }
    }

    pub(super) fn verdict(&self) -> Option<&Failure> {
        self.verdict.get()
    }

    /// Whether a wake has come since the last call.
    pub(super) fn take_wake(&self) -> bool {
        std::mem::take(&mut self.rest.lock().woken)
    }

    /// Keeps `task` until the next wake, unless that has come already.
    pub(super) fn park(&self, worker: &Arc<Worker>, task: Task) {
        let mut rest = self.rest.lock();
        if rest.woken {
            drop(rest);
            worker.push(task, Reason::Woken);
        } else {
            rest.parked = Some((task, worker.clone()));
        }
    }

    /// Says whether the task was parked.
    fn resume(&self, reason: Reason) -> bool {
        let parked = {
            let mut rest = self.rest.lock();
            rest.woken = true;
            rest.parked.take()
        };
        parked.map(|(task, worker)| worker.push(task, reason)).is_some()
    }

    /// What a client is told when admission refuses its request, or its guest's growth.
    pub fn denied(denial: Denial) -> Failure {
        match denial {
            Denial::FunctionConcurrency => {
                ErrorKind::TenantQuota.because("the function is at its limits.concurrency")
            }
            Denial::TenantConcurrency => {
                ErrorKind::TenantQuota.because("the tenant is at its quotas.concurrency")
            }
            Denial::TenantRate => {
                ErrorKind::TenantQuota.because("the tenant is at its quotas.requests_per_s")
            }
            Denial::TenantMemory => {
                ErrorKind::TenantQuota.because("the tenant is at its quotas.resident_mib")
            }
            Denial::ServerMemory => {
                ErrorKind::Overloaded.because("the tenant has its part of pool.memory_mib")
            }
            Denial::QueueFull => ErrorKind::Overloaded.because("the queue for slots is full"),
        }
    }
}

impl Wake for Flight {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        // Queueing allocates on behalf of this request, even when another's guest causes the wake.
        berth_pool::heap::unmeasured(|| self.resume(Reason::Woken));
    }
}

impl Services for Flight {
    fn environment(&self) -> &Environment {
        self.release.environment()
    }

    fn log(&self, stream: Stream, bytes: &[u8]) {
        self.log.lock().write(&self.release, stream, bytes);
    }

    fn reserve(&self, bytes: usize) -> Result<(), Failure> {
        self.permit
            .lock()
            .as_ref()
            .map_or(Err(Denial::ServerMemory), |permit| permit.grow(bytes))
            .map_err(Self::denied)
    }
}
