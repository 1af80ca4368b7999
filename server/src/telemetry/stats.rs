//! The figures of the last minute, for backends and for functions.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::recorder::{Recorder, Shard, backend_label};
use super::series::{Series, Standing};
use super::window::{self, Part, Window};
use crate::backends::BackendId;
use crate::name::Name;
use crate::time::milliseconds;

#[derive(Serialize, ToSchema)]
pub struct Stats {
    /// How long a time the figures cover.
    window_s: f64,
    /// How many nodes they cover.
    nodes: usize,
    backends: Vec<BackendStats>,
    /// Those that had a request in that time.
    functions: Vec<FunctionStats>,
}

#[derive(Serialize, ToSchema)]
struct BackendStats {
    backend: &'static str,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize, ToSchema)]
struct FunctionStats {
    tenant: String,
    function: String,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Figures {
    requests: u64,
    errors: u64,
    /// Requests each second.
    rate: f64,
    /// That of the guests that ended.
    cpu_ms: f64,
    p50_ms: f64,
    p90_ms: f64,
    p99_ms: f64,
    p999_ms: f64,
    max_ms: f64,
}

/// What can be told of a function without merging its histograms.
#[derive(Default)]
pub struct Counts {
    pub requests: u64,
    pub errors: u64,
    pub cpu: Duration,
    pub slowest_us: u64,
}

/// The last minute, as of one moment.
pub struct Recent<'a> {
    recorder: &'a Recorder,
    now: Duration,
    pub window_s: f64,
}

impl<'a> Recent<'a> {
    pub fn now(recorder: &'a Recorder) -> Self {
        let now = recorder.origin.elapsed();
        Self { recorder, now, window_s: window::span(now).as_secs_f64() }
    }

    pub fn counts(&self, series: &Series) -> Counts {
        let mut counts = Counts::default();
        if let Standing::Counted(place) = self.recorder.series.standing(series) {
            self.visit(&|shard| Some(&shard.function(place)?.window), |part| {
                counts.requests += part.latencies.count();
                counts.errors += part.errors;
                counts.cpu += part.cpu;
                counts.slowest_us = counts.slowest_us.max(part.latencies.max_us());
            });
        }
        counts
    }

    /// `None` if its requests are not counted by themselves.
    pub fn figures(&self, series: &Series) -> Option<Figures> {
        let place = match self.recorder.series.standing(series) {
            _ if !self.recorder.is_enabled() => return None,
            Standing::Shared => return None,
            Standing::Unused => None,
            Standing::Counted(place) => Some(place),
        };
        let mut sum = Sum::default();
        sum.add(&self.total(&|shard| Some(&shard.function(place?)?.window)), self.window_s);
        Some(sum.into())
    }

    /// A worker's lock is taken for one series at a time, so that the worker never waits long.
    fn visit(&self, pick: &dyn Fn(&Shard) -> Option<&Window>, mut visit: impl FnMut(&Part)) {
        for shard in &self.recorder.shards {
            pick(&shard.0.lock()).inspect(|window| window.parts(self.now).for_each(&mut visit));
        }
    }

    fn total(&self, pick: &dyn Fn(&Shard) -> Option<&Window>) -> Part {
        let mut total = Part::default();
        self.visit(pick, |part| total.add(part));
        total
    }

    /// Of every request that reached a function.
    pub fn overall(&self) -> Figures {
        let mut sum = Sum::default();
        for id in BackendId::all() {
            sum.add(&self.total(&|shard| Some(&shard.backends[id.index()].1)), self.window_s);
        }
        sum.into()
    }
}

/// One node's last minute, with its histograms whole.
#[derive(Serialize, Deserialize)]
pub struct Tallies {
    window_s: f64,
    backends: Vec<(String, Part)>,
    /// By tenant and function.
    functions: Vec<([String; 2], Part)>,
}

/// For one `tenant`, the backends are left out, since they tell of the others' traffic.
pub fn tally(recorder: &Recorder, tenant: Option<&Name>) -> Tallies {
    let recent = Recent::now(recorder);
    let backends = (BackendId::all().filter(|_| tenant.is_none())).map(|id| {
        (id.name().to_owned(), recent.total(&|shard| Some(&shard.backends[id.index()].1)))
    });
    let functions = (recorder.series.list(tenant).into_iter())
        .map(|(place, names)| (names, recent.total(&|shard| Some(&shard.function(place)?.window))));
    let functions = functions.filter(|(_, part)| part.latencies.count() > 0).collect();
    Tallies { window_s: recent.window_s, backends: backends.collect(), functions }
}

/// Rates are added apart, since a node that has just started covers less time.
#[derive(Default)]
struct Sum(Part, f64);

impl Sum {
    fn add(&mut self, part: &Part, window_s: f64) {
        self.0.add(part);
        self.1 += part.latencies.count() as f64 / window_s;
    }
}

impl From<Sum> for Figures {
    fn from(Sum(Part { latencies, errors, cpu }, rate): Sum) -> Self {
        let [p50_ms, p90_ms, p99_ms, p999_ms, max_ms] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|quantile| latencies.quantile_ms(quantile));
        let (requests, cpu_ms) = (latencies.count(), milliseconds(cpu));
        Self { requests, errors, rate, cpu_ms, p50_ms, p90_ms, p99_ms, p999_ms, max_ms }
    }
}

/// The tallies of any number of nodes.
#[derive(Default)]
pub struct Merged {
    window_s: f64,
    nodes: usize,
    /// By their positions.
    backends: BTreeMap<usize, Sum>,
    functions: BTreeMap<[String; 2], Sum>,
}

impl Merged {
    pub fn add(&mut self, Tallies { window_s, backends, functions }: Tallies) {
        (self.window_s, self.nodes) = (self.window_s.max(window_s), self.nodes + 1);
        for (name, part) in backends {
            let sum =
                BackendId::named(&name).map(|id| self.backends.entry(id.index()).or_default());
            sum.into_iter().for_each(|sum| sum.add(&part, window_s));
        }
        for (names, part) in functions {
            self.functions.entry(names).or_default().add(&part, window_s);
        }
    }
}

impl From<Merged> for Stats {
    fn from(Merged { window_s, nodes, backends, functions }: Merged) -> Self {
        let backends = (backends.into_iter()).map(|(index, sum)| BackendStats {
            backend: backend_label(index),
            figures: sum.into(),
        });
        let functions = (functions.into_iter()).map(|([tenant, function], sum)| FunctionStats {
            tenant,
            function,
            figures: sum.into(),
        });
        Self { window_s, nodes, backends: backends.collect(), functions: functions.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_across_nodes_are_those_of_all_their_requests() {
        let mut merged = Merged::default();
        for (count, ms, window_s) in [(980, 1, 10.0), (20, 500, 2.0)] {
            let mut part = Part::default();
            (0..count).for_each(|_| part.record(Duration::from_millis(ms), false));
            let sent =
                Tallies { window_s, backends: vec![("guard".into(), part)], functions: Vec::new() };
            merged.add(serde_json::from_value(serde_json::json!(sent)).unwrap());
        }
        let Figures { requests, rate, p90_ms, p99_ms, .. } =
            Stats::from(merged).backends[0].figures;
        assert_eq!((requests, rate), (1000, 108.0));
        assert!(
            (1.0..1.01).contains(&p90_ms) && (500.0..505.0).contains(&p99_ms),
            "{p90_ms} {p99_ms}"
        );
    }
}
