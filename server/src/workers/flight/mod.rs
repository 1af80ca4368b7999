//! The part of a request that its connection, its guest and its wakers all share.

mod rest;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use berth_sandbox::storage::Storage;
use berth_sandbox::{
    Clock, Environment, ErrorKind, Failure, Pending, RequestBody, Services, Stream,
};
use berth_scheduler::{Denial, Permit, Reason};
use berth_system::Session;
use berth_system::files::Assets;
use parking_lot::Mutex;

use self::rest::Rest;
use super::{Switchboard, Worker};
use crate::registry::Release;
use crate::telemetry::GuestLog;

/// What is buffered for a call to another function, in both directions, while the caller has it open.
const CALL_BYTES: usize = 512 << 10;

/// Where a request stands in a chain of calls.
#[derive(Clone, Copy)]
pub struct Lineage {
    /// How many calls led to it.
    pub depth: usize,
    pub deadline: Instant,
    /// Whether that is a caller's, which comes before its own.
    pub inherited: bool,
}

impl Lineage {
    pub fn new(deadline: Instant, caller: Option<Self>) -> Self {
        match caller {
            Some(caller) => Self {
                depth: caller.depth + 1,
                deadline: deadline.min(caller.deadline),
                inherited: caller.deadline < deadline,
            },
            None => Self { depth: 0, deadline, inherited: false },
        }
    }
}

pub struct Flight {
    pub release: Arc<Release>,
    pub lineage: Lineage,
    home: Arc<Worker>,
    assets: Option<Arc<Assets>>,
    clock: Option<Arc<Clock>>,
    /// Most components never ask for it.
    session: OnceLock<Arc<Session>>,
    storage: OnceLock<Option<Box<dyn Storage>>>,
    /// What each open call holds a clone of, and how many at once have been paid for.
    calls: Mutex<Option<(Arc<()>, usize)>>,
    pub(super) permit: Mutex<Option<Permit>>,
    pub(super) log: Mutex<GuestLog>,
    verdict: OnceLock<Failure>,
    rest: Mutex<Rest>,
}

impl Flight {
    pub fn new(
        release: Arc<Release>,
        assets: Option<Arc<Assets>>,
        lineage: Lineage,
        home: Arc<Worker>,
        permit: Permit,
        log: GuestLog,
    ) -> Arc<Self> {
        Arc::new(Self {
            clock: release.clock.start().map(Arc::new),
            release,
            home,
            assets,
            session: OnceLock::new(),
            storage: OnceLock::new(),
            lineage,
            calls: Mutex::default(),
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

    /// Logs what its session has to say, and charges for its scratch folder. Adds to `cpu` the time
    /// that other threads have spent for it.
    pub(super) fn settle(&self, cpu: &mut Duration) -> Result<(), Failure> {
        *cpu +=
            self.storage.get().and_then(Option::as_deref).map_or(Duration::ZERO, Storage::take_cpu);
        self.settle_session(cpu)
    }

    /// Charges for one more call, which counts as open while the result lives.
    pub fn open_call(&self) -> Result<Arc<()>, Failure> {
        let mut calls = self.calls.lock();
        let (open, paid) = calls.get_or_insert_default();
        if Arc::strong_count(open) > *paid {
            self.reserve(CALL_BYTES)?;
            *paid += 1;
        }
        Ok(open.clone())
    }

    /// Whether its guest has ended and been cleaned up after.
    pub fn is_over(&self) -> bool {
        self.permit.lock().is_none()
    }

    fn switchboard(&self) -> Option<Arc<dyn Switchboard>> {
        self.home.crew.switchboard.get()?.upgrade()
    }
}

impl Services for Flight {
    fn environment(&self) -> &Environment {
        self.release.environment()
    }

    fn clock(&self) -> Option<&Arc<Clock>> {
        self.clock.as_ref()
    }

    fn log(&self, stream: Stream, bytes: &[u8]) {
        self.log.lock().write(&self.release, stream, bytes);
    }

    fn note(&self, text: &str) {
        self.log.lock().note(&self.release, text);
    }

    fn reserve(&self, bytes: usize) -> Result<(), Failure> {
        self.permit
            .lock()
            .as_ref()
            .map_or(Err(Denial::ServerMemory), |permit| permit.grow(bytes))
            .map_err(denied)
    }

    fn session(&self) -> &Arc<Session> {
        self.session.get_or_init(|| {
            Session::new(
                self.home.crew.system.clone(),
                self.release.rights.clone(),
                self.assets.clone(),
                None,
            )
        })
    }

    fn begun_session(&self) -> Option<&Arc<Session>> {
        self.session.get()
    }

    fn storage(&self) -> Option<&dyn Storage> {
        self.storage.get_or_init(|| self.switchboard()?.storage(&self.release)).as_deref()
    }

    fn call(
        &self,
        function: &str,
        request: http::Request<RequestBody>,
    ) -> Pending<http::Response<RequestBody>> {
        match self.switchboard() {
            Some(switchboard) => switchboard.call(&self.home, self, function, request),
            None => Box::pin(std::future::ready(ErrorKind::NoRoute.bare_response())),
        }
    }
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
