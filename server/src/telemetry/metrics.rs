//! The Prometheus page: the workers' counters summed, and the pools' and admission's gauges.

use berth_pool::{BATCH_BUCKETS, Stats};
use berth_sandbox::{ErrorKind, Obstacle, Renewal};
use berth_scheduler::Capacity;
use prometheus::TextEncoder;
use prometheus::proto::{
    Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType,
};

use super::recorder::{
    BOUNDS_US, BackendCounts, Durations, Phases, Recorder, Renewals, backend_label,
};
use super::timeline::Reading;
use crate::backends::REGISTERED;
use crate::name::Name;

type Labels<'a> = &'a [(&'a str, &'a str)];

/// A metric's name and help.
struct Family(&'static str, &'static str);

const REQUESTS: Family = Family("berth_requests_total", "Requests, by how their response ended.");
const LATENCY: Family = Family(
    "berth_request_duration_seconds",
    "From a request's head to its response's end, queueing included.",
);
const PHASES: Family =
    Family("berth_phase_duration_seconds", "Time that sandboxes spent in each phase.");
const PREEMPTIONS: Family = Family("berth_preemptions_total", "Slices that the timer ended.");
const SLOTS: Family = Family("berth_slots", "Slots in each state.");
const RESETS: Family = Family("berth_slot_resets_total", "Slots cleaned, by method.");
const RENEWALS: Family =
    Family("berth_sandbox_resets_total", "Sandboxes rewound, or replaced and why.");
const BATCHES: Family = Family("berth_teardown_batch_slots", "Slots in each teardown batch.");
const FUNCTION_REQUESTS: Family =
    Family("berth_function_requests_total", "Requests routed to each function.");
const FUNCTION_CPU: Family = Family(
    "berth_function_cpu_seconds_total",
    "CPU time of each function, host calls and cleaning included.",
);
const FUNCTION_RENEWALS: Family = Family(
    "berth_function_resets_total",
    "Each function's sandboxes rewound, or replaced and why.",
);
const QUEUED: Family =
    Family("berth_queued_requests", "Requests that wait for a slot or for memory.");
const QUEUED_LIMIT: Family = Family("berth_queued_requests_limit", "How many may wait for them.");
const RUNNABLE: Family = Family("berth_runnable_sandboxes", "Sandboxes that wait for a core.");
const WORKERS: Family = Family("berth_workers", "Threads that run guests.");
const SLOTS_USED: Family =
    Family("berth_slots_used", "Slots that admitted requests hold, on all backends.");
const SLOTS_LIMIT: Family = Family("berth_slots_limit", "How many slots they may hold.");
const MEMORY_LIMIT: Family =
    Family("berth_memory_limit_bytes", "The most that live sandboxes may be charged.");
const MEMORY: Family = Family("berth_memory_bytes", "Memory charged to live sandboxes.");
const LOADED: Family = Family("berth_loaded_programs", "Artifacts whose code is in memory.");
const LOADED_BYTES: Family = Family("berth_loaded_bytes", "The code and images of those.");
const DROPPED: Family = Family(
    "berth_log_records_dropped_total",
    "Log records dropped because the log was not read fast enough.",
);
const IN_STEP: Family = Family(
    "berth_cluster_in_step",
    "1 if this node can take in and make its cluster's changes, or else 0.",
);
const CHANGES: Family =
    Family("berth_cluster_changes_total", "The cluster's changes that this node has.");

/// What is read from outside the recorder.
pub struct Gauges {
    pub reading: Reading,
    pub capacity: Capacity,
    pub dropped_records: usize,
    /// How many programs are loaded, and their bytes.
    pub loaded: (usize, usize),
    /// For a node, whether it is in step, and how many changes it has.
    pub cluster: Option<(bool, u64)>,
}

pub fn render(recorder: &Recorder, gauges: &Gauges) -> prometheus::Result<String> {
    let (mut page, Gauges { reading, capacity, .. }) = (Page::default(), gauges);
    for index in 0..=REGISTERED.len() {
        let name = backend_label(index);
        let workers: Vec<_> =
            recorder.shards.iter().map(|shard| shard.0.lock().backends[index].0).collect();
        page.requests(name, &workers);
        if let Some((_, pool)) = reading.pools.iter().find(|(backend, _)| *backend == name) {
            page.sandboxes(name, &workers, pool);
        }
    }
    page.functions(recorder, None);
    page.gauge(&WORKERS, &[], recorder.shards.len());
    page.gauge(&RUNNABLE, &[], reading.runnable);
    page.gauge(&QUEUED, &[], reading.usage.queue);
    page.gauge(&QUEUED_LIMIT, &[], capacity.queue);
    page.gauge(&SLOTS_USED, &[], reading.usage.slots);
    page.gauge(&SLOTS_LIMIT, &[], capacity.slots);
    page.gauge(&MEMORY, &[], reading.usage.memory_bytes);
    page.gauge(&MEMORY_LIMIT, &[], capacity.memory_bytes);
    page.gauge(&LOADED, &[], gauges.loaded.0);
    page.gauge(&LOADED_BYTES, &[], gauges.loaded.1);
    page.counter(&DROPPED, &[], gauges.dropped_records as f64);
    if let Some((is_in_step, changes)) = gauges.cluster {
        page.gauge(&IN_STEP, &[], is_in_step.into());
        page.counter(&CHANGES, &[], changes as f64);
    }
    TextEncoder::new().encode_to_string(&page.0)
}

/// Only the series that tell nothing of other tenants.
pub fn of_tenant(recorder: &Recorder, tenant: &Name) -> prometheus::Result<String> {
    let mut page = Page::default();
    page.functions(recorder, Some(tenant));
    TextEncoder::new().encode_to_string(&page.0)
}

#[derive(Default)]
struct Page(Vec<MetricFamily>);

impl Page {
    fn functions(&mut self, recorder: &Recorder, tenant: Option<&Name>) {
        for (place, [tenant, function]) in recorder.series.list(tenant) {
            let (mut requests, mut cpu, mut renewals) = (0, 0.0, Renewals::default());
            for shard in &recorder.shards {
                if let Some(counts) = shard.0.lock().function(place) {
                    (requests, cpu) = (requests + counts.requests, cpu + counts.cpu.as_secs_f64());
                    renewals.add(&counts.renewals);
                }
            }
            let labels = [("tenant", tenant.as_str()), ("function", &function)];
            self.counter(&FUNCTION_REQUESTS, &labels, requests as f64);
            self.counter(&FUNCTION_CPU, &labels, cpu);
            self.renewals(
                &FUNCTION_RENEWALS,
                &labels,
                renewals.all().filter(|(_, count)| *count > 0),
            );
        }
    }

    fn renewals(
        &mut self,
        family: &Family,
        labels: Labels<'_>,
        counts: impl Iterator<Item = (Renewal, u64)>,
    ) {
        for (renewal, count) in counts {
            let own = [
                ("method", renewal.method()),
                ("reason", renewal.obstacle().map_or("none", Obstacle::name)),
            ];
            self.counter(family, &[labels, &own].concat(), count as f64);
        }
    }

    fn requests(&mut self, backend: &str, workers: &[BackendCounts]) {
        let mut outcome = |name, count: u64| {
            self.counter(&REQUESTS, &[("backend", backend), ("outcome", name)], count as f64)
        };
        outcome("ok", workers.iter().map(|counts| counts.ok).sum());
        for kind in ErrorKind::ALL {
            outcome(kind.name(), workers.iter().map(|counts| counts.failed[kind as usize]).sum());
        }
        self.durations(
            &LATENCY,
            &[("backend", backend)],
            workers.iter().map(|counts| counts.latency),
        );
    }

    fn sandboxes(&mut self, name: &str, workers: &[BackendCounts], pool: &Stats) {
        let backend = ("backend", name);
        for (index, phase) in Phases::NAMES.into_iter().enumerate() {
            self.durations(
                &PHASES,
                &[backend, ("phase", phase)],
                workers.iter().map(|counts| counts.phases[index]),
            );
        }
        self.counter(
            &PREEMPTIONS,
            &[backend],
            workers.iter().map(|counts| counts.preemptions as f64).sum(),
        );
        for (state, count) in [
            ("busy", pool.busy),
            ("warm", pool.warm),
            ("dirty", pool.dirty),
            ("free", pool.free),
            ("retired", pool.retired),
        ] {
            self.gauge(&SLOTS, &[backend, ("state", state)], count);
        }
        let mut renewals = Renewals::default();
        workers.iter().for_each(|counts| renewals.add(&counts.renewals));
        self.renewals(&RENEWALS, &[backend], renewals.all());
        for (method, count) in
            [("rewind", pool.rewound), ("copy", pool.copied), ("teardown", pool.torn_down)]
        {
            self.counter(&RESETS, &[backend, ("method", method)], count as f64);
        }
        let bounds = BATCH_BUCKETS.map(f64::from);
        self.histogram(
            &BATCHES,
            &[backend],
            &bounds[..bounds.len() - 1],
            &pool.batches,
            pool.torn_down as f64,
        );
    }

    fn durations(
        &mut self,
        family: &Family,
        labels: Labels<'_>,
        workers: impl Iterator<Item = Durations>,
    ) {
        let mut total = Durations::default();
        for worker in workers {
            total.sum += worker.sum;
            total.counts.iter_mut().zip(worker.counts).for_each(|(total, count)| *total += count);
        }
        let bounds = BOUNDS_US.map(|bound| f64::from(bound) / 1e6);
        self.histogram(family, labels, &bounds, &total.counts, total.sum.as_secs_f64());
    }

    /// `counts` has one more entry than `bounds`, and is not cumulative.
    fn histogram(
        &mut self,
        family: &Family,
        labels: Labels<'_>,
        bounds: &[f64],
        counts: &[u64],
        sum: f64,
    ) {
        let bucket = |(index, &bound): (usize, &f64)| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(bound);
            bucket.set_cumulative_count(counts[..=index].iter().sum());
            bucket
        };
        let mut histogram = Histogram::default();
        histogram.set_bucket(bounds.iter().enumerate().map(bucket).collect());
        histogram.set_sample_count(counts.iter().sum());
        histogram.set_sample_sum(sum);
        self.add(family, MetricType::HISTOGRAM, labels, |metric| metric.set_histogram(histogram));
    }

    fn counter(&mut self, family: &Family, labels: Labels<'_>, value: f64) {
        let mut counter = Counter::default();
        counter.set_value(value);
        self.add(family, MetricType::COUNTER, labels, |metric| metric.set_counter(counter));
    }

    fn gauge(&mut self, family: &Family, labels: Labels<'_>, value: usize) {
        let mut gauge = Gauge::default();
        gauge.set_value(value as f64);
        self.add(family, MetricType::GAUGE, labels, |metric| metric.set_gauge(gauge));
    }

    fn add(
        &mut self,
        Family(name, help): &Family,
        kind: MetricType,
        labels: Labels<'_>,
        fill: impl FnOnce(&mut Metric),
    ) {
        let pair = |&(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.to_owned());
            pair.set_value(value.to_owned());
            pair
        };
        let mut metric = Metric::from_label(labels.iter().map(pair).collect());
        fill(&mut metric);
        let index = self.0.iter().position(|family| family.name() == *name).unwrap_or_else(|| {
            let mut family = MetricFamily::default();
            family.set_name((*name).to_owned());
            family.set_help((*help).to_owned());
            family.set_field_type(kind);
            self.0.push(family);
            self.0.len() - 1
        });
        self.0[index].mut_metric().push(metric);
    }
}
