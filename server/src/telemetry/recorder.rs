//! Counts requests. Each worker has counters of its own, whose lock only a reader ever contends for.

use std::time::{Duration, Instant};

use berth_sandbox::{ErrorKind, Obstacle, Renewal};
use parking_lot::{Mutex, MutexGuard};

use super::interval::{Interval, Tally};
use super::notable::{self, Ending, NotableRequests};
use super::series::{Index, Place};
use super::window::Window;
use crate::backends::REGISTERED;
use crate::config;
use crate::registry::{FunctionState, Release};

/// The upper bounds of the duration histograms, in microseconds.
pub(super) const BOUNDS_US: [u32; 21] = [
    10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 5_000_000, 10_000_000, 30_000_000, 60_000_000,
];

/// Where a request's time went. `start` and `run` include any waiting between slices.
#[derive(Clone, Copy, Default)]
pub struct Phases {
    pub queue: Duration,
    pub start: Duration,
    pub run: Duration,
    pub reset: Duration,
}

impl Phases {
    pub(super) const NAMES: [&str; 4] = ["queue", "start", "run", "reset"];

    /// From the request's arrival to its guest's end.
    pub(super) fn until_the_end(&self) -> Duration {
        self.queue + self.start + self.run
    }
}

/// The label of a position among a shard's backends.
pub(super) fn backend_label(index: usize) -> &'static str {
    REGISTERED.get(index).map_or("none", |backend| backend.name)
}

#[derive(Clone, Copy, Default)]
pub(super) struct Durations {
    /// Not cumulative. The last is for what is beyond every bound.
    pub counts: [u64; BOUNDS_US.len() + 1],
    pub sum: Duration,
}

impl Durations {
    fn record(&mut self, duration: Duration) {
        let nanos = duration.as_nanos();
        self.counts
            [BOUNDS_US.iter().take_while(|&&bound| u128::from(bound) * 1000 < nanos).count()] += 1;
        self.sum += duration;
    }
}

/// How many sandboxes were rewound, and then how many were replaced for each obstacle.
#[derive(Clone, Copy, Default)]
pub(super) struct Renewals([u64; 1 + Obstacle::ALL.len()]);

impl Renewals {
    fn record(&mut self, renewal: Renewal) {
        self.0[renewal.obstacle().map_or(0, |obstacle| 1 + obstacle as usize)] += 1;
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(total, count)| *total += count);
    }

    pub fn all(&self) -> impl Iterator<Item = (Renewal, u64)> {
        let replaced = Obstacle::ALL.iter().copied().map(Renewal::NewInstance);
        [Renewal::Rewind].into_iter().chain(replaced).zip(self.0)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct BackendCounts {
    pub ok: u64,
    pub failed: [u64; ErrorKind::ALL.len()],
    pub latency: Durations,
    pub phases: [Durations; Phases::NAMES.len()],
    pub preemptions: u64,
    pub renewals: Renewals,
}

#[derive(Default)]
pub(super) struct FunctionCounts {
    serial: u64,
    pub requests: u64,
    pub cpu: Duration,
    pub renewals: Renewals,
    pub window: Window,
}

/// One worker's counters.
#[derive(Default)]
pub(super) struct Shard {
    /// By backend, and then one for the requests that reached no function.
    pub backends: [(BackendCounts, Window); REGISTERED.len() + 1],
    /// By series. It may be shorter than the list of them.
    functions: Vec<FunctionCounts>,
    interval: Interval,
}

impl Shard {
    pub fn function(&self, place: Place) -> Option<&FunctionCounts> {
        self.functions.get(place.index).filter(|counts| counts.serial == place.serial)
    }

    fn tally(&mut self, release: Option<&Release>) -> &mut Tally {
        let tenant = release.map(|release| &release.function.series.tenant);
        self.interval.tally(tenant, position(release))
    }
}

fn position(release: Option<&Release>) -> usize {
    release.map_or(REGISTERED.len(), |release| release.backend().index())
}

#[derive(Default)]
#[repr(align(128))]
pub(super) struct Padded(pub Mutex<Shard>);

pub struct Recorder {
    config: config::Metrics,
    pub(super) origin: Instant,
    pub(super) shards: Vec<Padded>,
    pub(super) series: Index,
}

impl Recorder {
    pub fn new(config: &config::Metrics, workers: usize) -> Self {
        let shards = (0..workers).map(|_| Padded::default()).collect();
        Self {
            config: config.clone(),
            origin: Instant::now(),
            shards,
            series: Index::new(config.max_functions),
        }
    }

    pub fn on(&self, worker: usize) -> WorkerRecorder<'_> {
        WorkerRecorder { recorder: self, worker }
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.config.enabled
    }

    /// What all workers have counted since the last call.
    pub(super) fn take_interval(&self) -> Interval {
        let mut all = Interval::default();
        for shard in &self.shards {
            let taken = std::mem::take(&mut shard.0.lock().interval);
            all.add(&taken);
        }
        all
    }

    pub fn notable<'a>(&self, of: impl Iterator<Item = &'a FunctionState>) -> NotableRequests {
        notable::report(of, self.origin.elapsed())
    }
}

#[derive(Clone, Copy)]
pub struct WorkerRecorder<'a> {
    recorder: &'a Recorder,
    worker: usize,
}

impl WorkerRecorder<'_> {
    /// A response has ended. `release` is `None` if the request reached none.
    pub fn request(
        self,
        release: Option<&Release>,
        outcome: Result<(), ErrorKind>,
        latency: Duration,
        now: Instant,
    ) {
        let Some(mut shard) = self.shard() else { return };
        let now = now - self.recorder.origin;
        let (counts, window) = &mut shard.backends[position(release)];
        *outcome.map_or_else(|kind| &mut counts.failed[kind as usize], |()| &mut counts.ok) += 1;
        counts.latency.record(latency);
        window.newest(now).record(latency, outcome.is_err());
        let tally = shard.tally(release);
        tally.latencies.record(latency);
        if let Err(kind) = outcome {
            tally.failed[kind as usize] += 1;
        }
        if let Some(release) = release {
            let counts = self.function(&mut shard, release);
            counts.requests += 1;
            counts.window.newest(now).record(latency, outcome.is_err());
        }
    }

    /// A guest has had a slice.
    pub fn slice(self, release: &Release, cpu: Duration, preempted: bool) {
        let Some(mut shard) = self.shard() else { return };
        shard.backends[release.backend().index()].0.preemptions += u64::from(preempted);
        self.function(&mut shard, release).cpu += cpu;
        let tally = shard.tally(Some(release));
        tally.cpu += cpu;
        tally.preemptions += u64::from(preempted);
    }

    /// A sandbox has been cleaned.
    pub fn sandbox(self, release: &Release, ending: &Ending<'_>, renewal: Renewal, now: Instant) {
        let Some(mut shard) = self.shard() else { return };
        let (now, Phases { queue, start, run, reset }) =
            (now - self.recorder.origin, *ending.phases);
        let function = self.function(&mut shard, release);
        function.renewals.record(renewal);
        function.window.newest(now).cpu += ending.cpu;

        let (counts, window) = &mut shard.backends[release.backend().index()];
        counts.renewals.record(renewal);
        window.newest(now).cpu += ending.cpu;
        let phases = [queue, start, run, reset];
        counts.phases.iter_mut().zip(phases).for_each(|(histogram, time)| histogram.record(time));

        let tally = shard.tally(Some(release));
        tally.sandboxes += 1;
        tally.phases.iter_mut().zip(phases).for_each(|(total, time)| *total += time);
    }

    /// A request for `release` is over, whether or not it got a sandbox.
    pub fn ended(self, release: &Release, ending: &Ending<'_>, now: Instant) {
        if self.recorder.is_enabled() {
            release.function.notable.consider(release, ending, now - self.recorder.origin);
        }
    }

    fn shard(&self) -> Option<MutexGuard<'_, Shard>> {
        self.recorder.is_enabled().then(|| self.recorder.shards[self.worker].0.lock())
    }

    fn function<'s>(self, shard: &'s mut Shard, release: &Release) -> &'s mut FunctionCounts {
        let Place { index, serial } = self.recorder.series.place(&release.function.series);
        if shard.functions.len() <= index {
            shard.functions.resize_with(index + 1, Default::default);
        }
        if shard.functions[index].serial != serial {
            shard.functions[index] = FunctionCounts { serial, ..FunctionCounts::default() };
        }
        &mut shard.functions[index]
    }
}
