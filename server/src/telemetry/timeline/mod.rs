//! The recent past, sampled whether or not anyone is looking: five minutes by the second, and an hour
//! in longer steps.

mod host;
mod sample;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use berth_pool::BATCH_BUCKETS;
use berth_scheduler::Capacity;
use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

pub use self::host::Reading;
use self::sample::{Sample, SampleView};
use super::interval::Interval;
use super::{Recorder, TenantSeries};
use crate::time::Time;

/// How often [`Timeline::sample`] is to be called.
pub const PERIOD: Duration = Duration::from_secs(1);

/// Each step, in periods, and how many samples it keeps.
pub const STEPS: [(u32, usize); 2] = [(1, 300), (15, 240)];

/// The figures of single tenants that one step keeps. Beyond them tenants' timelines get shorter, and the
/// whole server's does not.
const MAX_TENANT_ROWS: usize = 50_000;

pub struct Timeline {
    recorder: Arc<Recorder>,
    capacity: Capacity,
    /// Samples are dated from this by the monotonic clock, so that they stay in order.
    started: Time,
    steps: Mutex<[Step; STEPS.len()]>,
}

#[derive(Default)]
struct Step {
    samples: VecDeque<Sample>,
    /// What the next sample has so far.
    pending: Interval,
    readings: Vec<Reading>,
    /// When the last sample ended, and the host's counters then.
    last: (Duration, Reading),
}

#[derive(Serialize, ToSchema)]
#[schema(as = Timeline)]
pub struct Report {
    /// False if `metrics.enabled` is, and then there are no samples.
    enabled: bool,
    step_s: u32,
    /// When the server started, in Unix milliseconds.
    started_ms: u64,
    /// The upper bound of each bucket of `latencies`. The last also has what is beyond it.
    latency_bounds_ms: Vec<f64>,
    /// The same for `batches`, which have one more bucket for larger ones.
    batch_bounds: Vec<u32>,
    /// Null for one tenant.
    capacity: Option<CapacityView>,
    samples: Vec<SampleView>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Capacity)]
struct CapacityView {
    workers: usize,
    slots: usize,
    memory_bytes: usize,
    queue: usize,
}

impl Timeline {
    pub fn new(recorder: Arc<Recorder>, capacity: Capacity) -> Self {
        let started = Time::now().minus(recorder.origin.elapsed());
        Self { recorder, capacity, started, steps: Mutex::default() }
    }

    pub fn sample(&self, reading: &Reading) {
        if !self.recorder.is_enabled() {
            return;
        }
        let (interval, now) = (self.recorder.take_interval(), self.recorder.origin.elapsed());
        for (step, (periods, kept)) in self.steps.lock().iter_mut().zip(STEPS) {
            step.pending.add(&interval);
            step.readings.push(reading.clone());
            if step.readings.len() >= periods as usize {
                step.close(self.started, now);
                step.trim(kept, MAX_TENANT_ROWS);
            }
        }
    }

    /// The samples that ended later than `after_ms`, of one tenant or of the whole server.
    pub fn report(
        &self,
        step_s: u32,
        after_ms: u64,
        tenant: Option<&TenantSeries>,
    ) -> Result<Report, String> {
        let index = STEPS.iter().position(|&(periods, _)| periods == step_s).ok_or_else(|| {
            format!("step_s is {step_s}, but must be {} or {}", STEPS[0].0, STEPS[1].0)
        })?;
        let steps = self.steps.lock();
        let later = steps[index].samples.iter().filter(|sample| sample.time_ms > after_ms);
        let Capacity { slots, memory_bytes, queue } = self.capacity;
        let workers = self.recorder.shards.len();
        Ok(Report {
            enabled: self.recorder.is_enabled(),
            step_s,
            started_ms: self.started.unix_ms(),
            latency_bounds_ms: sample::latency_bounds_ms(),
            batch_bounds: BATCH_BUCKETS[..BATCH_BUCKETS.len() - 1].to_vec(),
            capacity: tenant.is_none().then_some(CapacityView {
                workers,
                slots,
                memory_bytes,
                queue,
            }),
            samples: later.filter_map(|sample| sample.view(tenant)).collect(),
        })
    }
}

impl Step {
    fn close(&mut self, started: Time, now: Duration) {
        let (interval, (began, before)) = (std::mem::take(&mut self.pending), &self.last);
        let host = host::Host::new(before, &self.readings, &interval);
        self.samples.push_back(Sample::new(started.plus(now), now - *began, &interval, host));
        self.last = (now, self.readings.pop().unwrap_or_default());
        self.readings.clear();
    }

    fn trim(&mut self, kept: usize, mut room: usize) {
        self.samples.drain(..self.samples.len().saturating_sub(kept));
        let newest_first = self.samples.iter_mut().rev();
        for sample in newest_first.take_while(|sample| sample.tenant_rows().is_some()) {
            if room == 0 {
                sample.forget_tenants();
            }
            room = room.saturating_sub(sample.tenant_rows().unwrap_or(0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::name::Name;

    #[test]
    fn a_crowd_shortens_tenants_timelines_and_not_the_servers() {
        let tenants = [(); 3].map(|()| TenantSeries::new(&Name::default_tenant()));
        let mut step = Step::default();
        for second in 1..=20 {
            tenants.iter().for_each(|tenant| step.pending.tally(Some(tenant), 0).sandboxes += 1);
            step.close(Time::default(), Duration::from_secs(second));
            step.trim(10, 12);
        }
        let seconds = |tenant| {
            let shown = step.samples.iter().filter(|sample| sample.view(tenant).is_some());
            shown.map(|sample| sample.time_ms / 1000).collect::<Vec<_>>()
        };
        assert_eq!(seconds(None), Vec::from_iter(11..=20));
        assert_eq!(seconds(Some(&tenants[1])), [17, 18, 19, 20]);
    }
}
