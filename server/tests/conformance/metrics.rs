//! `/metrics` and `/v1/stats` describe the requests that were really made.

use std::io::{ErrorKind, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::matrix::Target;
use crate::rig::{Launch, Server, eventually, skip};

matrix! {
    requests_are_counted_by_backend_outcome_and_function,
    percentiles_follow_known_delays,
    latency_includes_the_wait_for_a_slot,
}

/// The row of `/v1/stats` whose `key` is `value`, once it has counted `requests`.
#[track_caller]
fn stats(server: &Server, key: &str, value: &str, requests: u32) -> Value {
    let mut row = None;
    eventually("/v1/stats has counted every request", || {
        let stats = server.admin("GET", "/v1/stats", "").expect(200).json();
        let rows = stats[format!("{key}s")].as_array().unwrap();
        row = rows.iter().find(|row| row[key] == value && row["requests"] == requests).cloned();
        row.is_some()
    });
    row.unwrap()
}

fn requests_are_counted_by_backend_outcome_and_function(target: Target) {
    let server = target.start();
    let probe = server.probe();
    // A guest's own 500 is not a failure of the platform's.
    for route in ["/", "/", "/status?code=500", "/trap", "/trap", "/no-response"] {
        probe.get(route);
    }
    server.function("default", "missing").get("/").expect(404);

    let backend = ("backend", target.backend);
    for (outcome, count) in [("ok", 3), ("trap", 2), ("no-response", 1)] {
        server.await_metric("berth_requests_total", &[backend, ("outcome", outcome)], count);
    }
    server.await_metric("berth_requests_total", &[("backend", "none"), ("outcome", "no-route")], 1);
    server.await_metric("berth_requests_total", &[], 7);
    server.await_metric("berth_request_duration_seconds_count", &[backend], 6);
    for phase in ["queue", "start", "run", "reset"] {
        server.await_metric("berth_phase_duration_seconds_count", &[backend, ("phase", phase)], 6);
    }
    let function = [("tenant", "default"), ("function", "probe")];
    server.await_metric("berth_function_requests_total", &function, 6);
    assert_eq!(stats(&server, "function", "probe", 6)["errors"], 3);
}

fn percentiles_follow_known_delays(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let delays = [[20; 16].as_slice(), &[400; 3], &[1200]].concat();
    let begin = |ms| probe.request("GET", &format!("/sleep?ms={ms}")).begin();
    for mut connection in delays.iter().map(begin).collect::<Vec<_>>() {
        connection.response().expect(200);
    }
    for (key, value) in [("backend", target.backend), ("function", "probe")] {
        let row = stats(&server, key, value, 20);
        let figures = ["p50_ms", "p90_ms", "p99_ms", "p999_ms", "max_ms"];
        let figures = figures.map(|name| row[name].as_f64().unwrap());
        for (figure, delay) in figures.iter().zip([20.0, 400.0, 1200.0, 1200.0, 1200.0]) {
            // A histogram rounds a little.
            assert!(*figure >= delay * 0.98, "{row}");
        }
        assert!(figures.is_sorted() && figures[0] < figures[4], "{row}");
        assert!(row["rate"].as_f64().unwrap() > 0.0 && row["errors"] == 0, "{row}");
    }
    assert!(server.metric("berth_request_duration_seconds_sum", &[]) >= 2.7);
}

fn latency_includes_the_wait_for_a_slot(target: Target) {
    let server = target.launch().set("pool.slots", 1).start();
    let held = server.probe().hold("/hold");
    let mut queued = server.function("default", "hello").request("GET", "/").begin();
    server.await_metric("berth_queued_requests", &[], 1);
    std::thread::sleep(std::time::Duration::from_millis(300));
    held.release().expect(200);
    queued.response().expect(200);

    let row = stats(&server, "function", "hello", 1);
    assert!(row["max_ms"].as_f64().unwrap() >= 290.0, "{row}");
    let waited = || server.metric("berth_phase_duration_seconds_sum", &[("phase", "queue")]);
    eventually("the wait is recorded as queueing", || waited() >= 0.29);
}

#[test]
fn the_exposition_has_every_metric_and_passes_promtool() {
    let server = Launch::new().set("pool.cleaning", "teardown").start();
    let probe = server.probe_with(json!({"limits": {"cpu_ms": 200}}));
    probe.get("/").expect(200);
    probe.get("/spin").expect(504);
    eventually("a batch is torn down", || {
        server.metric("berth_teardown_batch_slots_count", &[]) > 0.0
    });

    let response = server.admin("GET", "/metrics", "");
    assert!(response.header("content-type").unwrap().starts_with("text/plain"));
    let text = response.ok();
    for (name, kind) in [
        ("berth_requests_total", "counter"),
        ("berth_request_duration_seconds", "histogram"),
        ("berth_phase_duration_seconds", "histogram"),
        ("berth_preemptions_total", "counter"),
        ("berth_slots", "gauge"),
        ("berth_slot_resets_total", "counter"),
        ("berth_sandbox_resets_total", "counter"),
        ("berth_teardown_batch_slots", "histogram"),
        ("berth_function_requests_total", "counter"),
        ("berth_function_cpu_seconds_total", "counter"),
        ("berth_queued_requests", "gauge"),
        ("berth_memory_bytes", "gauge"),
    ] {
        assert!(text.contains(&format!("# TYPE {name} {kind}\n")), "{name} is missing");
    }
    let bucket = text.lines().find(|line| line.starts_with("berth_request_duration_seconds_b"));
    let (_, bound) = bucket.unwrap().split_once("le=\"").unwrap();
    assert_eq!(bound.split('"').next().unwrap().parse(), Ok(10e-6));

    let mut promtool = Command::new("promtool");
    promtool.args(["check", "metrics"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut promtool = match promtool.spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return skip("promtool check metrics", "promtool is not installed");
        }
        spawned => spawned.unwrap(),
    };
    promtool.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = promtool.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_series_for_functions_are_capped() {
    let server = Launch::new().set("metrics.max_functions", 2).start();
    for name in ["a", "b", "c", "d", "e"] {
        server.deploy("default", name, &server.probe_artifact(), json!({})).expect_healthy();
    }
    server.await_metric("berth_requests_total", &[], 5);
    let text = server.admin("GET", "/metrics", "").ok();
    let series = text.lines().filter(|line| line.starts_with("berth_function_requests_total"));
    // The rest may share one more.
    assert!((2..=3).contains(&series.count()), "{text}");
}

#[test]
fn metrics_can_be_opened_to_all() {
    let server = Launch::new().set("metrics.open", true).start();
    assert!(server.anonymous("GET", "/metrics").send().ok().contains("berth_slots"));
    server.anonymous("GET", "/v1/stats").send().expect(401);
}

#[test]
fn metrics_can_be_switched_off() {
    let server = Launch::new().set("metrics.enabled", false).start();
    server.function("default", "hello").get("/").expect(200);
    let text = server.admin("GET", "/metrics", "").text();
    let counted = |line: &str| line.starts_with("berth_requests_total") && !line.ends_with(" 0");
    assert!(!text.lines().any(counted), "{text}");
}
