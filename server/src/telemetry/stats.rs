//! The figures of the last minute, for backends and for functions.

use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::recorder::{Recorder, Shard};
use super::series::{Series, Standing};
use super::window::{self, Part, Window};
use crate::backends::BackendId;
use crate::name::Name;
use crate::time::milliseconds;

#[derive(Serialize, ToSchema)]
pub struct Stats {
    /// How long a time the figures cover.
    window_s: f64,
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

#[derive(Serialize, ToSchema)]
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
        Some(self.merge(&|shard| Some(&shard.function(place?)?.window)))
    }

    /// A worker's lock is taken for one series at a time, so that the worker never waits long.
    fn visit(&self, pick: &dyn Fn(&Shard) -> Option<&Window>, mut visit: impl FnMut(&Part)) {
        for shard in &self.recorder.shards {
            pick(&shard.0.lock()).inspect(|window| window.parts(self.now).for_each(&mut visit));
        }
    }

    fn merge(&self, pick: &dyn Fn(&Shard) -> Option<&Window>) -> Figures {
        let mut total = Part::default();
        self.visit(pick, |part| total.add(part));
        let Part { latencies, errors, cpu } = total;
        let [p50_ms, p90_ms, p99_ms, p999_ms, max_ms] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|quantile| latencies.quantile_ms(quantile));
        let (requests, cpu_ms) = (latencies.count(), milliseconds(cpu));
        let rate = requests as f64 / self.window_s;
        Figures { requests, errors, rate, cpu_ms, p50_ms, p90_ms, p99_ms, p999_ms, max_ms }
    }
}

/// For one `tenant`, the backends are left out, since they tell of the others' traffic.
pub fn report(recorder: &Recorder, tenant: Option<&Name>) -> Stats {
    let recent = Recent::now(recorder);
    let backends = BackendId::all().filter(|_| tenant.is_none()).map(|id| BackendStats {
        backend: id.name(),
        figures: recent.merge(&|shard| Some(&shard.backends[id.index()].1)),
    });
    let functions =
        recorder.series.list(tenant).into_iter().map(|(place, [tenant, function])| FunctionStats {
            tenant,
            function,
            figures: recent.merge(&|shard| Some(&shard.function(place)?.window)),
        });
    let functions = functions.filter(|function| function.figures.requests > 0).collect();
    Stats { window_s: recent.window_s, backends: backends.collect(), functions }
}
