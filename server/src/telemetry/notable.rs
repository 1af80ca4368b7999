//! The requests of a function that are worth a look: its latest failures, and its slowest of late.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use berth_sandbox::{ErrorKind, Failure};
use http::request::Parts;
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Phases, RequestId};
use crate::name::Name;
use crate::registry::{FunctionState, Release};
use crate::time::{Time, milliseconds};

const FAILURES: usize = 10;
/// The slowest are kept for this period and the one before it, so many for each.
const PERIOD: Duration = Duration::from_secs(150);
const SLOWEST: usize = 5;
/// Of all the functions in one report.
const SHOWN: usize = 20;

const LINE_BYTES: usize = 120;
const CAUSE_BYTES: usize = 300;

/// What tells one request from another. It is a copy, since a piece of the head would keep the
/// connection from using its buffer again.
pub struct Heading {
    id: RequestId,
    line: [u8; LINE_BYTES],
    length: usize,
}

impl Heading {
    /// Without the query, which often holds secrets.
    pub fn new(id: RequestId, head: &Parts) -> Self {
        let mut heading = Self { id, line: [0; LINE_BYTES], length: 0 };
        for part in [head.method.as_str(), " ", head.uri.path()] {
            let part = &part.as_bytes()[..part.len().min(LINE_BYTES - heading.length)];
            heading.line[heading.length..][..part.len()].copy_from_slice(part);
            heading.length += part.len();
        }
        heading
    }
}

/// How a request went, once it has been refused or its guest is over.
pub struct Ending<'a> {
    pub heading: &'a Heading,
    pub phases: &'a Phases,
    pub cpu: Duration,
    pub failure: Option<&'a Failure>,
}

#[derive(Clone, Serialize, ToSchema)]
struct Record {
    /// When it ended.
    time: Time,
    #[schema(value_type = String)]
    request_id: RequestId,
    version: u64,
    backend: &'static str,
    /// The method and the beginning of the path.
    request: String,
    /// The sum of the three phases, which includes any work after the response.
    duration_ms: f64,
    queue_ms: f64,
    start_ms: f64,
    run_ms: f64,
    cpu_ms: f64,
    error: Option<&'static str>,
    /// The beginning of what the function's log has, unless it was refused.
    cause: Option<String>,
}

impl Record {
    fn new(release: &Release, ending: &Ending<'_>) -> Self {
        let (Ending { heading, phases, cpu, failure }, mask) = (ending, &release.secrets.mask);
        let line = String::from_utf8_lossy(&heading.line[..heading.length]);
        let cause = failure.map(|Failure { detail, .. }| {
            let kept = &detail[..detail.floor_char_boundary(CAUSE_BYTES)];
            match kept.split_once('\n') {
                Some((first, _)) => mask.hide(first, false).into_owned(),
                None => mask.hide(kept, kept.len() < detail.len()).into_owned(),
            }
        });
        Self {
            time: Time::now(),
            request_id: heading.id,
            version: release.version.number,
            backend: release.backend().name(),
            request: mask.hide(&line, heading.length == LINE_BYTES).into_owned(),
            duration_ms: milliseconds(phases.until_the_end()),
            queue_ms: milliseconds(phases.queue),
            start_ms: milliseconds(phases.start),
            run_ms: milliseconds(phases.run),
            cpu_ms: milliseconds(*cpu),
            error: failure.map(|failure| failure.kind.name()),
            cause,
        }
    }
}

/// Orders requests by their periods, and within one by their durations.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank(u64);

impl Rank {
    /// Twelve days in microseconds.
    const DURATION_BITS: u32 = 40;

    fn new(now: Duration, duration: Duration) -> Self {
        let most = (1 << Self::DURATION_BITS) - 1;
        let duration = u64::try_from(duration.as_micros()).map_or(most, |us| us.min(most));
        Self((now.as_secs() / PERIOD.as_secs()) << Self::DURATION_BITS | duration)
    }

    fn period(self) -> u64 {
        self.0 >> Self::DURATION_BITS
    }

    fn duration_us(self) -> u64 {
        self.0 & ((1 << Self::DURATION_BITS) - 1)
    }

    fn is_recent(self, now: Self) -> bool {
        self.period() + 1 >= now.period()
    }
}

#[derive(Default)]
pub struct Notable {
    /// The rank that a request must beat to be among the slowest. Nearly all only read this.
    bar: AtomicU64,
    kept: Mutex<Kept<Arc<Record>>>,
}

struct Kept<R> {
    failed: VecDeque<R>,
    /// From the highest rank down.
    slowest: Vec<(Rank, R)>,
}

impl<R> Default for Kept<R> {
    fn default() -> Self {
        Self { failed: VecDeque::new(), slowest: Vec::new() }
    }
}

impl<R> Kept<R> {
    /// Gives the new bar, if that period has all its entries.
    fn rank(&mut self, rank: Rank, record: R) -> Option<Rank> {
        self.slowest.retain(|(kept, _)| kept.is_recent(rank));
        self.slowest.insert(self.slowest.partition_point(|(kept, _)| *kept > rank), (rank, record));
        let first = self.slowest.partition_point(|(kept, _)| kept.period() > rank.period());
        let alike = |(kept, _): &&(Rank, R)| kept.period() == rank.period();
        if self.slowest.get(first + SLOWEST).filter(alike).is_some() {
            self.slowest.remove(first + SLOWEST);
        }
        self.slowest.get(first + SLOWEST - 1).filter(alike).map(|(lowest, _)| *lowest)
    }
}

impl Notable {
    pub(super) fn consider(&self, release: &Release, ending: &Ending<'_>, now: Duration) {
        let rank = Rank::new(now, ending.phases.until_the_end());
        let slow = rank.0 > self.bar.load(Relaxed);
        // Clients that hang up would crowd out the failures that a tenant can mend.
        let failed = ending.failure.is_some_and(|failure| failure.kind != ErrorKind::Cancelled);
        if !slow && !failed {
            return;
        }
        let (record, kept) = (Arc::new(Record::new(release, ending)), &mut *self.kept.lock());
        if failed {
            kept.failed.truncate(FAILURES - 1);
            kept.failed.push_front(record.clone());
        }
        if slow && let Some(bar) = kept.rank(rank, record) {
            self.bar.fetch_max(bar.0, Relaxed);
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct NotableRequests {
    /// The newest first. Requests that their clients gave up are left out.
    failed: Vec<NotableRequest>,
    /// Of the last few minutes, the slowest first.
    slowest: Vec<NotableRequest>,
}

#[derive(Serialize, ToSchema)]
struct NotableRequest {
    tenant: Name,
    function: Name,
    #[serde(flatten)]
    #[schema(inline)]
    record: Record,
}

/// The highest so far, from the highest down.
#[derive(Default)]
struct Best(Vec<(Reverse<u64>, NotableRequest)>);

impl Best {
    fn offer(&mut self, key: u64, function: &FunctionState, record: &Record) {
        let place = self.0.partition_point(|(kept, _)| *kept <= Reverse(key));
        if place < SHOWN {
            let (tenant, function) = (function.tenant.clone(), function.name.clone());
            self.0.truncate(SHOWN - 1);
            let request = NotableRequest { tenant, function, record: record.clone() };
            self.0.insert(place, (Reverse(key), request));
        }
    }
}

pub(super) fn report<'a>(
    functions: impl Iterator<Item = &'a FunctionState>,
    now: Duration,
) -> NotableRequests {
    let ([mut failed, mut slowest], now) = (<[Best; 2]>::default(), Rank::new(now, Duration::ZERO));
    for function in functions {
        let kept = function.notable.kept.lock();
        kept.failed.iter().for_each(|record| failed.offer(record.time.unix_ms(), function, record));
        for (rank, record) in kept.slowest.iter().filter(|(rank, _)| rank.is_recent(now)) {
            slowest.offer(rank.duration_us(), function, record);
        }
    }
    let [failed, slowest] =
        [failed, slowest].map(|best| best.0.into_iter().map(|(_, request)| request).collect());
    NotableRequests { failed, slowest }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_period_keeps_its_slowest_until_the_next_is_over() {
        let mut kept = Kept::default();
        let mut add = |period, ms| {
            let bar = kept.rank(Rank::new(PERIOD * period, Duration::from_millis(ms)), ms);
            let all: Vec<_> = kept.slowest.iter().map(|(_, ms)| *ms).collect();
            (bar.map(|bar| bar.duration_us() / 1000), all)
        };
        assert_eq!([50, 10, 40, 20].map(|ms| add(0, ms).0), [None; 4]);
        assert_eq!(add(0, 30), (Some(10), vec![50, 40, 30, 20, 10]));
        assert_eq!(add(0, 35), (Some(20), vec![50, 40, 35, 30, 20]));
        assert_eq!(add(1, 1), (None, vec![1, 50, 40, 35, 30, 20]));
        assert_eq!(add(0, 60), (Some(30), vec![1, 60, 50, 40, 35, 30]));
        assert_eq!(add(2, 2), (None, vec![2, 1]));
    }
}
