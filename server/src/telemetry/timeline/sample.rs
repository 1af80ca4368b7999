//! One interval's requests, boiled down to what charts need.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use berth_sandbox::ErrorKind;
use serde::Serialize;
use utoipa::ToSchema;

use super::host::Host;
use crate::telemetry::TenantSeries;
use crate::telemetry::interval::{Interval, Tally};
use crate::telemetry::recorder::backend_label;
use crate::time::{Time, milliseconds};

/// The heat map's buckets begin here, and there are two for each doubling, up to two minutes.
const FIRST_BOUND_US: f64 = 10.0;
const BUCKETS: u8 = 48;

fn bounds_us() -> impl Iterator<Item = f64> {
    (0..BUCKETS).map(|bucket| FIRST_BOUND_US * (f64::from(bucket) / 2.0).exp2())
}

pub(super) fn latency_bounds_ms() -> Vec<f64> {
    bounds_us().map(|bound| bound.floor() / 1000.0).collect()
}

pub(super) struct Sample {
    pub time_ms: u64,
    duration: Duration,
    backends: Vec<Traffic>,
    /// With their tenants' serials, in order. `None` once they have had to make room.
    of_tenants: Option<Vec<(u64, Traffic)>>,
    host: Arc<Host>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Sample)]
pub(super) struct SampleView {
    /// When the interval ended, in Unix milliseconds.
    time_ms: u64,
    duration_ms: f64,
    /// Those that did anything in it.
    backends: Vec<Traffic>,
    /// Null for one tenant.
    #[schema(value_type = Option<Host>)]
    host: Option<Arc<Host>>,
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = BackendSample)]
struct Traffic {
    /// `none` has the requests that reached no function.
    backend: &'static str,
    /// Those whose responses ended.
    requests: u64,
    errors: u64,
    /// The errors, by their kinds.
    failures: BTreeMap<&'static str, u64>,
    p50_ms: Option<f64>,
    p99_ms: Option<f64>,
    p999_ms: Option<f64>,
    max_ms: Option<f64>,
    /// Each bucket that is not empty, as its index and its count.
    latencies: Vec<[u32; 2]>,
    /// Those that ended. The four phases are their totals.
    sandboxes: u64,
    queue_ms: f64,
    start_ms: f64,
    run_ms: f64,
    reset_ms: f64,
    /// Of all slices, whether or not their guests ended.
    cpu_ms: f64,
    preemptions: u64,
}

impl Traffic {
    fn new(backend: usize, tally: &Tally) -> Self {
        let requests = tally.latencies.count();
        let [p50_ms, p99_ms, p999_ms, max_ms] = [0.5, 0.99, 0.999, 1.0]
            .map(|quantile| (requests > 0).then(|| tally.latencies.quantile_ms(quantile)));
        let [queue_ms, start_ms, run_ms, reset_ms] = tally.phases.map(milliseconds);
        let failures = ErrorKind::ALL.map(|kind| (kind.name(), tally.failed[kind as usize]));
        Self {
            backend: backend_label(backend),
            requests,
            errors: tally.failed.iter().sum(),
            failures: failures.into_iter().filter(|(_, count)| *count > 0).collect(),
            p50_ms,
            p99_ms,
            p999_ms,
            max_ms,
            latencies: buckets(tally),
            sandboxes: tally.sandboxes,
            queue_ms,
            start_ms,
            run_ms,
            reset_ms,
            cpu_ms: milliseconds(tally.cpu),
            preemptions: tally.preemptions,
        }
    }
}

fn buckets(tally: &Tally) -> Vec<[u32; 2]> {
    let (mut bounds, mut bucket) = (bounds_us().take(usize::from(BUCKETS) - 1).peekable(), 0);
    let mut filled: Vec<[u32; 2]> = Vec::new();
    for (latency_us, count) in tally.latencies.recorded() {
        while bounds.next_if(|bound| *bound < latency_us as f64).is_some() {
            bucket += 1;
        }
        match filled.last_mut() {
            Some([last, total]) if *last == bucket => *total = total.saturating_add(count),
            _ => filled.push([bucket, count]),
        }
    }
    filled.shrink_to_fit();
    filled
}

impl Sample {
    pub fn new(ended: Time, duration: Duration, interval: &Interval, host: Host) -> Self {
        let (mut all, mut of_tenants) = (Interval::default(), Vec::new());
        for row in interval.rows() {
            all.tally(None, row.backend).add(&row.tally);
            if let Some(tenant) = &row.tenant {
                of_tenants.push((tenant.serial, Traffic::new(row.backend, &row.tally)));
            }
        }
        of_tenants.shrink_to_fit();
        Self {
            time_ms: ended.unix_ms(),
            duration,
            backends: all.rows().map(|row| Traffic::new(row.backend, &row.tally)).collect(),
            of_tenants: Some(of_tenants),
            host: host.into(),
        }
    }

    pub fn tenant_rows(&self) -> Option<usize> {
        self.of_tenants.as_ref().map(Vec::len)
    }

    pub fn forget_tenants(&mut self) {
        self.of_tenants = None;
    }

    /// `None` if it no longer knows what that tenant did.
    pub fn view(&self, tenant: Option<&TenantSeries>) -> Option<SampleView> {
        let backends = match tenant {
            None => self.backends.clone(),
            Some(tenant) => {
                let rows = self.of_tenants.as_ref()?;
                let rest = &rows[rows.partition_point(|(serial, _)| *serial < tenant.serial)..];
                let own = rest.iter().take_while(|(serial, _)| *serial == tenant.serial);
                own.map(|(_, traffic)| traffic.clone()).collect()
            }
        };
        Some(SampleView {
            time_ms: self.time_ms,
            duration_ms: milliseconds(self.duration),
            backends,
            host: tenant.is_none().then(|| self.host.clone()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_latency_goes_in_the_first_bucket_that_holds_it() {
        let mut tally = Tally::default();
        for latency_us in [0, 10, 11, 14, 15, 20, 1000, 4_000_000_000] {
            tally.latencies.record(Duration::from_micros(latency_us));
        }
        assert_eq!(buckets(&tally), [[0, 2], [1, 2], [2, 2], [14, 1], [47, 1]]);
        assert_eq!(latency_bounds_ms()[..3], [0.01, 0.014, 0.02]);
    }
}
