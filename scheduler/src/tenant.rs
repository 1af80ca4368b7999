//! What is known of one tenant across all workers. Atomics only, so that no worker waits for another.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

/// What the operator allows a tenant. `None` means no limit beyond the server's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// Its share of contended CPU time, relative to other tenants.
    pub weight: u32,
    /// Requests in flight.
    pub concurrency: Option<usize>,
    /// Requests admitted each second. Up to a second's worth may come at once.
    pub requests_per_s: Option<u32>,
    /// Memory of all its sandboxes together.
    pub memory_bytes: Option<usize>,
}

impl Default for Quota {
    fn default() -> Self {
        Self { weight: 1, concurrency: None, requests_per_s: None, memory_bytes: None }
    }
}

/// One tenant's quota, and what it is using.
#[derive(Debug, Default)]
pub struct Tenant {
    pub(crate) id: u64,
    weight: AtomicU64,
    pub(crate) max_requests: AtomicUsize,
    pub(crate) max_memory: AtomicUsize,
    /// Nanoseconds between two requests at the allowed rate; zero for no limit.
    interval: AtomicU64,

    /// CPU nanoseconds over weight. The tenant with the least runs next.
    virtual_time: AtomicU64,
    /// When the requests admitted so far would have ended, had they come at exactly the allowed rate.
    paced_until: AtomicU64,
    pub(crate) requests: AtomicUsize,
    pub(crate) slots: AtomicUsize,
    pub(crate) memory: AtomicUsize,
    pub(crate) waiting: AtomicUsize,
}

const SECOND: u64 = 1_000_000_000;

pub(crate) fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

impl Tenant {
    /// A tenant that has used nothing yet.
    pub fn new(quota: Quota) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let tenant = Self { id: NEXT_ID.fetch_add(1, Relaxed), ..Self::default() };
        tenant.set_quota(quota);
        tenant
    }

    /// Takes effect at once. Requests that are already in keep what they hold.
    pub fn set_quota(&self, quota: Quota) {
        self.weight.store(quota.weight.max(1).into(), Relaxed);
        self.max_requests.store(quota.concurrency.unwrap_or(usize::MAX), Relaxed);
        self.max_memory.store(quota.memory_bytes.unwrap_or(usize::MAX), Relaxed);
        let interval = quota.requests_per_s.map_or(0, |rate| SECOND / u64::from(rate.max(1)));
        self.interval.store(interval, Relaxed);
    }

    /// How far `cpu` moves this tenant's virtual time.
    pub(crate) fn weigh(&self, cpu: Duration) -> u64 {
        nanos(cpu).div_ceil(self.weight.load(Relaxed).max(1))
    }

    pub(crate) fn virtual_time(&self) -> u64 {
        self.virtual_time.load(Relaxed)
    }

    pub(crate) fn charge(&self, cpu: Duration) {
        self.virtual_time.fetch_add(self.weigh(cpu), Relaxed);
    }

    /// Forgets all but `credit` of the CPU time that this tenant left unused before the virtual time `now`.
    pub(crate) fn catch_up(&self, now: u64, credit: Duration) {
        let earliest = now.saturating_sub(self.weigh(credit));
        if self.virtual_time() < earliest {
            self.virtual_time.fetch_max(earliest, Relaxed);
        }
    }

    /// Counts a request against the rate, unless that would exceed it.
    pub(crate) fn pace(&self, now: Duration) -> bool {
        let (now, interval) = (nanos(now), self.interval.load(Relaxed));
        let next =
            |until: u64| Some(until.max(now) + interval).filter(|&until| until <= now + SECOND);
        interval == 0 || self.paced_until.fetch_update(Relaxed, Relaxed, next).is_ok()
    }
}
