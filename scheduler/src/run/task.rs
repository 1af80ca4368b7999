//! One request, as the scheduler sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::Tenant;
use crate::tenant::nanos;

/// Requests that are forecast to take at most this long run to their end in order of arrival, which
/// keeps their pages in the CPU's caches and wastes no work under overload.
const SHORT: Duration = Duration::from_millis(6);

/// Why a task is runnable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It is new.
    Arrived,
    /// Its slice ended.
    Preempted,
    /// What it waited for has happened.
    Woken,
    /// It only has to give back what it holds.
    Ending,
}

/// A job, with what the scheduler has recorded of it.
pub struct Task<J> {
    /// The caller's own state.
    pub job: J,
    pub(super) tenant: Arc<Tenant>,
    pub(super) arrived: Duration,
    forecast: Duration,
    /// `None` until it has run.
    pub(super) used: Option<Duration>,
    pub(super) was_fresh: bool,
    pub(super) late: bool,
}

impl<J> Task<J> {
    /// A task that arrived `now`.
    pub fn new(job: J, tenant: Arc<Tenant>, forecast: &Forecast, now: Duration) -> Self {
        Self {
            job,
            tenant,
            arrived: now,
            forecast: forecast.get(),
            used: None,
            was_fresh: true,
            late: false,
        }
    }

    /// Whose it is.
    pub fn tenant(&self) -> &Arc<Tenant> {
        &self.tenant
    }

    /// All the CPU time that it has been charged.
    pub fn cpu(&self) -> Duration {
        self.used.unwrap_or_default()
    }

    /// Whether it waited too long for its first slice, and is handed out only to be refused.
    pub fn is_late(&self) -> bool {
        self.late
    }

    pub(super) fn is_long(&self) -> bool {
        self.forecast > SHORT
    }

    /// Whether it may still turn out to be short.
    pub(super) fn is_fresh(&self, slice: Duration) -> bool {
        self.cpu() < self.expected().max(slice / 2)
    }

    /// How long it runs in order of arrival.
    pub(super) fn expected(&self) -> Duration {
        if self.is_long() { Duration::ZERO } else { 2 * self.forecast }
    }
}

/// The CPU time that a function's requests have lately needed in order to succeed.
#[derive(Debug, Default)]
pub struct Forecast(AtomicU64);

impl Forecast {
    /// Adds a request that succeeded. Two at once may count as one, which does no harm.
    pub fn learn(&self, cpu: Duration) {
        let mean = self.0.load(Relaxed);
        self.0.store(mean - mean / 8 + nanos(cpu) / 8, Relaxed);
    }

    fn get(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }
}
