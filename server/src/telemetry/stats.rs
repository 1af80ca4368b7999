//! The document behind `/v1/stats`.

use serde::Serialize;
use utoipa::ToSchema;

use super::recorder::{Recorder, Shard};
use super::window::{self, Sample, Window};
use crate::backends::BackendId;
use crate::name::Name;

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
struct Figures {
    requests: u64,
    errors: u64,
    /// Requests each second.
    rate: f64,
    p50_ms: f64,
    p90_ms: f64,
    p99_ms: f64,
    p999_ms: f64,
    max_ms: f64,
}

/// For one `tenant`, the backends are left out, since they tell of the others' traffic.
pub fn report(recorder: &Recorder, tenant: Option<&Name>) -> Stats {
    let now = recorder.origin.elapsed();
    let window_s = window::span(now).as_secs_f64();
    // A worker's lock is taken for one series at a time, so that the worker never waits long.
    let figures = |pick: &dyn Fn(&Shard) -> Option<&Window>| {
        let mut total = Sample::default();
        for shard in &recorder.shards {
            pick(&shard.0.lock()).inspect(|window| window.add_to(now, &mut total));
        }
        let Sample { latencies, errors } = total;
        let [p50_ms, p90_ms, p99_ms, p999_ms, max_ms] = [0.5, 0.9, 0.99, 0.999, 1.0]
            .map(|quantile| latencies.value_at_quantile(quantile) as f64 / 1000.0);
        let (requests, rate) = (latencies.len(), latencies.len() as f64 / window_s);
        Figures { requests, errors, rate, p50_ms, p90_ms, p99_ms, p999_ms, max_ms }
    };

    let backends = BackendId::all().filter(|_| tenant.is_none()).map(|id| BackendStats {
        backend: id.name(),
        figures: figures(&|shard| Some(&shard.backends[id.index()].1)),
    });
    let functions =
        recorder.series.list(tenant).into_iter().map(|(place, [tenant, function])| FunctionStats {
            tenant,
            function,
            figures: figures(&|shard| Some(&shard.function(place)?.window)),
        });
    let functions = functions.filter(|function| function.figures.requests > 0).collect();
    Stats { window_s, backends: backends.collect(), functions }
}
