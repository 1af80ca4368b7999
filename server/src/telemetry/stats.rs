//! The document behind `/v1/stats`.

use serde_json::{Value, json};

use super::recorder::{Recorder, Shard};
use super::window::{self, Sample, Window};
use crate::backends::BackendId;

/// Every backend, and each function that has had a request within the window.
pub fn report(recorder: &Recorder) -> Value {
    let now = recorder.origin.elapsed();
    let seconds = window::span(now).as_secs_f64();
    // A worker's lock is taken for one series at a time, so that the worker never waits long.
    let summary = |mut labels: Value, pick: &dyn Fn(&Shard) -> Option<&Window>| {
        let mut total = Sample::default();
        for shard in &recorder.shards {
            pick(&shard.0.lock()).inspect(|window| window.add_to(now, &mut total));
        }
        let (requests, latencies) = (total.latencies.len(), &total.latencies);
        labels["requests"] = requests.into();
        labels["errors"] = total.errors.into();
        labels["rate"] = (requests as f64 / seconds).into();
        for (key, quantile) in [
            ("p50_ms", 0.5),
            ("p90_ms", 0.9),
            ("p99_ms", 0.99),
            ("p999_ms", 0.999),
            ("max_ms", 1.0),
        ] {
            labels[key] = (latencies.value_at_quantile(quantile) as f64 / 1000.0).into();
        }
        labels
    };

    let backends = BackendId::all().map(|id| {
        summary(json!({"backend": id.name()}), &|shard| Some(&shard.backends[id.index()].1))
    });
    let series = recorder.series.lock().clone();
    let functions = series.iter().enumerate().map(|(index, [tenant, function])| {
        summary(json!({"tenant": tenant, "function": function}), &|shard| {
            Some(&shard.functions.get(index)?.1)
        })
    });
    json!({
        "window_s": seconds,
        "backends": backends.collect::<Vec<_>>(),
        "functions": functions.filter(|function| function["requests"] != 0).collect::<Vec<_>>(),
    })
}
