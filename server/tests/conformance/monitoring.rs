//! The Grafana dashboard and the Prometheus rules in `dashboards/`.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::rig::{Function, Nats, Prometheus, eventually, installed, read_shipped, run, shipped};

/// What follows `key` on each line of a file of rules that begins with it.
fn listed(file: &str, key: &str) -> BTreeSet<String> {
    let text = read_shipped(&format!("dashboards/prometheus/{file}"));
    let values = text.lines().filter_map(|line| line.trim_start().strip_prefix(key));
    values.map(|rest| rest.split(',').next().unwrap().to_owned()).collect()
}

#[test]
fn the_rules_pass_their_tests() {
    let Some(promtool) = installed("promtool", "the tests of the rules") else { return };
    let tests = shipped("dashboards/prometheus/tests.yml");
    let output = run(Command::new(promtool).args(["test", "rules"]).arg(tests));
    assert!(output.success, "{}{}", output.stdout, output.stderr);
}

#[test]
fn every_alert_is_tested_both_ways_and_has_a_runbook_entry() {
    let alerts = listed("alerts.yml", "- alert: ");
    assert!(!alerts.is_empty());
    // A quiet case fits on one line, and a firing one does not.
    assert_eq!(listed("tests.yml", "- {alertname: "), alerts);
    assert_eq!(listed("tests.yml", "- alertname: "), alerts);

    let runbook = read_shipped("docs/runbook.md");
    let entries = runbook.lines().filter_map(|line| line.strip_prefix("## "));
    assert_eq!(entries.map(String::from).collect::<BTreeSet<_>>(), alerts);
    let anchors = alerts.iter().map(|alert| alert.to_lowercase()).collect();
    assert_eq!(listed("alerts.yml", "runbook: docs/runbook.md#"), anchors);
}

/// Fills in the dashboard's variables as Grafana does, with every value chosen.
struct Variables(Vec<(String, String)>);

impl Variables {
    fn of(dashboard: &Value, prometheus: &Prometheus) -> Self {
        let ranges = ["$__rate_interval", "$__range"].map(|name| (name.into(), "1m".into()));
        let mut variables = Self(ranges.into());
        let list = dashboard["templating"]["list"].as_array().unwrap();
        for variable in list.iter().filter(|variable| variable["type"] == "query") {
            let query = variables.fill(variable["query"].as_str().unwrap());
            let inner = query.strip_prefix("label_values(").unwrap().strip_suffix(')').unwrap();
            let (series, label) = inner.rsplit_once(", ").unwrap();
            let values = prometheus.ask(&format!("label/{label}/values"), &[("match[]", series)]);
            let values: Vec<String> = serde_json::from_value(values).unwrap();
            assert!(!values.is_empty(), "{query} finds nothing");
            let all = variable["allValue"].as_str().map_or(values.join("|"), String::from);
            variables.0.push((format!("${}", variable["name"].as_str().unwrap()), all));
        }
        variables
    }

    fn fill(&self, query: &str) -> String {
        self.0.iter().fold(query.to_owned(), |query, (name, value)| query.replace(name, value))
    }
}

/// Every `expr`, however deep its panel lies.
fn queries(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(queries).collect(),
        Value::Object(keys) => {
            value["expr"].as_str().into_iter().chain(keys.values().flat_map(queries)).collect()
        }
        _ => Vec::new(),
    }
}

/// One request for each thing that the dashboard counts. The server is full, so any may be shed.
fn traffic(hello: &Function, probe: &Function, hog: &Function) {
    hello.get("/");
    hog.get("/");
    for route in ["/", "/trap"] {
        probe.get(route);
    }
    Function { address: hello.address, host: "unknown.example".into() }.get("/");
}

#[test]
fn prometheus_scrapes_a_loaded_server_and_every_query_shows_the_load() {
    // Only a node has every metric.
    let Some(nats) = Nats::start(1) else { return };
    let launch = nats.node("only").set("workers", 1).set("pool.slots", 8).set("scheduler.queue", 1);
    // The held and the queued requests must outlast a slow machine's test.
    let launch = launch.set("scheduler.queue_ms", 300_000).set("limits.body_timeout_ms", 300_000);
    // With no idle time, each sweep tears down a batch.
    let server = launch.set("pool.idle_ms", 0).start();
    let Some(prometheus) = Prometheus::scraping(&server) else { return };
    let (hello, probe) = (server.function("default", "hello"), server.probe());
    let path = "/v1/tenants/default/functions/hello";
    server.admin("PATCH", path, r#"{"backend": "guard"}"#).expect(200);
    let hog = server.tenant_with_probe("hog", json!({}));
    eventually("there is a first scrape", || !prometheus.query("berth_workers").is_empty());

    // One tenant takes its three quarters of the slots, the core, and the queue's only place.
    let _asleep = [(); 4].map(|()| hog.hold("/hold"));
    let _busy = [(); 2].map(|()| hog.occupy("/spin?announce=true"));
    let _queued = hog.request("GET", "/").begin();
    server.await_metric("berth_queued_requests", &[], 1);
    traffic(&hello, &probe, &hog);
    let counted = || prometheus.query("berth_function_requests_total");
    eventually("a tenant's requests are scraped", || !counted().is_empty());

    let dashboard = serde_json::from_str(&read_shipped("dashboards/grafana/berth.json")).unwrap();
    let variables = Variables::of(&dashboard, &prometheus);
    let drawn = queries(&dashboard).into_iter().map(|query| variables.fill(query));
    let all: Vec<_> = drawn.chain(listed("recording.yml", "- record: ")).collect();
    assert!(all.len() > 30, "{all:?}");
    for query in all {
        eventually(&format!("{query} shows the load"), || {
            traffic(&hello, &probe, &hog);
            let series = prometheus.query(&query);
            assert!(series.iter().all(|(_, value)| value.is_finite()), "{query} gave {series:?}");
            let has = |backend| series.iter().any(|(labels, _)| labels["backend"] == backend);
            let compares = !query.contains("quantile") || has("packed") && has("guard");
            compares && series.iter().any(|&(_, value)| value > 0.0)
        });
    }

    // The tests of the rules make their series up, and so would not miss a metric that was renamed.
    let alerts = read_shipped("dashboards/prometheus/alerts.yml");
    let words = alerts.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter));
    for metric in words.filter(|word| word.contains("berth_")) {
        assert!(!prometheus.query(metric).is_empty(), "there is no {metric}");
    }
    assert_eq!(prometheus.query(r#"up{job="berth"} == 1"#).len(), 1);
    for group in prometheus.ask("rules", &[])["groups"].as_array().unwrap() {
        let rules = group["rules"].as_array().unwrap();
        assert!(rules.iter().all(|rule| rule["health"] == "ok"), "{group}");
    }
}
