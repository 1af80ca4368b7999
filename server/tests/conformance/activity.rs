//! The timeline, the notable requests and the search of functions tell of what really happened, and
//! tell a tenant only of itself.

use serde_json::{Value, json};

use crate::rig::{Launch, Server, eventually, guests};

fn read(server: &Server, token: &str, path: &str) -> Value {
    server.bearing(token, "GET", path).send().expect(200).json()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// What one backend did in each sample.
fn rows<'a>(timeline: &'a Value, backend: &str) -> Vec<&'a Value> {
    let all = list(&timeline["samples"]).iter().flat_map(|sample| list(&sample["backends"]));
    all.filter(|row| row["backend"] == backend).collect()
}

fn total(rows: &[&Value], pointer: &str) -> f64 {
    rows.iter().filter_map(|row| row.pointer(pointer)?.as_f64()).sum()
}

/// The timeline, once `packed` has this many requests and sandboxes in it.
#[track_caller]
fn timeline(server: &Server, token: &str, query: &str, requests: u32) -> Value {
    let mut timeline = Value::Null;
    eventually("every request is in a sample", || {
        timeline = read(server, token, &format!("/v1/timeline{query}"));
        ["/requests", "/sandboxes"].map(|key| total(&rows(&timeline, "packed"), key))
            == [f64::from(requests); 2]
    });
    timeline
}

#[test]
fn the_timeline_has_every_request_once_at_both_steps() {
    let server = Launch::new().set("pool.idle_ms", 600_000).start();
    let (probe, noisy) = (server.probe(), server.tenant_with_probe("noisy", json!({})));
    server
        .admin("PATCH", "/v1/tenants/noisy/functions/probe", r#"{"limits": {"cpu_ms": 300}}"#)
        .expect(200);
    server.function("default", "missing").get("/").expect(404);
    for route in ["/", "/trap", "/sleep?ms=200"] {
        probe.get(route);
    }
    noisy.get("/spin").expect_error(504, "cpu-limit");

    for step in ["?step_s=1", "?step_s=15"] {
        let timeline = timeline(&server, &server.token, step, 4);
        let packed = rows(&timeline, "packed");
        let counts = ["/errors", "/failures/trap", "/failures/cpu-limit"];
        assert_eq!(counts.map(|key| total(&packed, key)), [2.0, 1.0, 1.0]);
        assert!(total(&packed, "/run_ms") >= 500.0 && total(&packed, "/cpu_ms") >= 300.0);
        assert!(total(&packed, "/preemptions") > 0.0);
        assert!(packed.iter().any(|row| row["p999_ms"].as_f64() >= Some(300.0)));
        assert_eq!(total(&rows(&timeline, "none"), "/failures/no-route"), 1.0);

        let buckets: Vec<_> = packed.iter().flat_map(|row| list(&row["latencies"])).collect();
        let bucket = |pair: &Value| usize::try_from(pair[0].as_u64().unwrap()).unwrap();
        let bound = |pair: &Value| &timeline["latency_bounds_ms"][bucket(pair)];
        let slow = buckets.iter().filter(|pair| bound(pair).as_f64() >= Some(200.0));
        assert_eq!(total(&buckets, "/1"), 4.0);
        assert!(total(&slow.copied().collect::<Vec<_>>(), "/1") >= 2.0);

        let hosts = || list(&timeline["samples"]).iter().map(|sample| &sample["host"]);
        let shares = hosts().flat_map(|host| list(&host["tenants"]));
        let noisy: Vec<_> = shares.filter(|share| share["tenant"] == "noisy").collect();
        assert!(total(&noisy, "/cpu_ms") >= 300.0 && total(&noisy, "/requests") == 1.0);
        let pools: Vec<_> = hosts().flat_map(|host| list(&host["pools"])).collect();
        assert!(total(&pools, "/resets/rewind") <= server.metric("berth_slot_resets_total", &[]));
        assert!(total(&pools, "/slots/warm") > 0.0);
    }

    let last = &read(&server, &server.token, "/v1/timeline")["samples"];
    let last = list(last).last().unwrap()["time_ms"].as_u64();
    let later = read(&server, &server.token, &format!("/v1/timeline?after={}", last.unwrap()));
    assert!(list(&later["samples"]).iter().all(|sample| sample["time_ms"].as_u64() > last));
    server.admin("GET", "/v1/timeline?step_s=2", "").expect_problem(400, "must be 1 or 15");
}

#[test]
fn held_and_queued_requests_show_beside_the_limits() {
    let server = Launch::new().set("pool.slots", 1).set("scheduler.queue", 7).start();
    let probe = server.probe();
    let (_held, _queued) = (probe.hold("/hold"), probe.request("GET", "/").begin());
    eventually("a sample has both", || {
        let timeline = read(&server, &server.token, "/v1/timeline");
        assert_eq!([&timeline["capacity"]["slots"], &timeline["capacity"]["queue"]], [1, 7]);
        let host = list(&timeline["samples"]).last().map(|sample| &sample["host"]);
        host.is_some_and(|host| host["slots"] == 1 && host["queued"] == 1)
    });
    let gauges = ["slots_used", "slots_limit", "queued_requests_limit", "workers"];
    assert_eq!(
        gauges.map(|name| server.metric(&format!("berth_{name}"), &[])),
        [1.0, 1.0, 7.0, 2.0]
    );
}

#[test]
fn a_tenant_sees_only_itself_and_nothing_of_a_deleted_namesake() {
    let server = Launch::new().start();
    let (own, other) = (server.tenant_with_probe("acme", json!({})), server.probe());
    own.get("/trap");
    for route in ["/trap", "/", "/"] {
        other.get(route);
    }
    timeline(&server, &server.token, "", 4);
    timeline(&server, &server.token, "?tenant=default", 3);

    let token = server.token_for(Some("acme"), json!({})).token;
    let seen = timeline(&server, &token, "", 1);
    assert!(seen["capacity"].is_null());
    assert!(list(&seen["samples"]).iter().all(|sample| sample["host"].is_null()));
    for route in ["/v1/timeline", "/v1/requests", "/v1/functions"] {
        let text = read(&server, &token, route).to_string();
        assert!(!text.contains("default") && (text.contains("acme") || route == "/v1/timeline"));
        for tenant in ["default", "nobody"] {
            let asked = server.bearing(&token, "GET", &format!("{route}?tenant={tenant}"));
            asked.send().expect_problem(404, "that this token can see");
        }
    }

    server.admin("DELETE", "/v1/tenants/acme/functions/probe", "").expect(204);
    server.admin("DELETE", "/v1/tenants/acme", "").expect(204);
    server.tenant_with_probe("acme", json!({}));
    let token = server.token_for(Some("acme"), json!({})).token;
    assert!(rows(&read(&server, &token, "/v1/timeline"), "packed").is_empty());
    assert_eq!(read(&server, &token, "/v1/requests"), json!({"failed": [], "slowest": []}));
}

#[test]
fn failed_and_slow_requests_are_kept_with_their_causes_and_no_secret() {
    let server = Launch::new().start();
    let probe = server.probe_with(json!({"limits": {"concurrency": 1}}));
    server.admin("PUT", "/v1/tenants/default/functions/probe/secrets/KEY", "sleep").expect(201);
    let slow = probe.get("/sleep?ms=1500&token=private");
    let ended = || server.await_metric("berth_slots_used", &[], 0);
    for _ in 0..12 {
        ended();
        probe.get("/trap").expect_error(500, "trap");
    }
    ended();
    let _held = probe.hold("/hold");
    let refused = probe.get(&format!("/{}", "x".repeat(500))).expect_error(429, "tenant-quota");

    let notable = read(&server, &server.token, "/v1/requests?tenant=default&function=probe");
    let (failed, slowest) = (list(&notable["failed"]), list(&notable["slowest"]));
    assert_eq!((failed.len(), slowest.len()), (10, 5));
    assert_eq!([&failed[0]["request_id"], &failed[0]["error"]], [refused.id(), "tenant-quota"]);
    assert!((100..=130).contains(&failed[0]["request"].as_str().unwrap().len()));
    assert_eq!([&failed[1]["request"], &failed[1]["error"]], ["GET /trap", "trap"]);
    assert!(failed[1]["cause"].as_str().unwrap().contains("unreachable"), "{}", failed[1]);
    let slow = slowest.iter().find(|request| request["request_id"] == slow.id()).unwrap();
    assert_eq!((&slow["request"], &slow["error"]), (&json!("GET /***"), &Value::Null));
    assert!(slow["run_ms"].as_f64() >= Some(1500.0));
    assert!(
        slowest
            .is_sorted_by(|one, next| one["duration_ms"].as_f64() >= next["duration_ms"].as_f64())
    );

    assert_eq!(read(&server, &server.token, "/v1/requests"), notable);
    server.admin("GET", "/v1/requests?function=probe", "").expect_problem(400, "needs a tenant");
}

#[test]
fn functions_are_searched_sorted_and_paged_across_tenants() {
    let server = Launch::new().set("metrics.max_functions", 2).start();
    server.create_tenant("acme", json!({}));
    for (tenant, name, requests) in
        [("default", "shop", 3), ("acme", "shop", 1), ("acme", "late", 5), ("acme", "idle", 0)]
    {
        let function = server.deploy(tenant, name, &guests::silent_component("", ""), json!({}));
        (0..requests).for_each(|_| drop(function.get("/")));
    }
    server.await_metric("berth_requests_total", &[], 9);
    let found = |query: &str| {
        let items = server.list(&format!("/v1/functions?{query}"));
        let describe = |item: &Value| {
            let [tenant, name] = ["tenant", "name"].map(|key| item[key].as_str().unwrap());
            format!("{tenant}/{name} {}", item["figures"]["errors"])
        };
        items.iter().map(describe).collect::<Vec<_>>()
    };
    assert_eq!(
        found("sort=name"),
        ["acme/idle 0", "acme/late null", "acme/shop 1", "default/hello 0", "default/shop 3"]
    );
    assert_eq!(found("sort=errors")[..2], ["default/shop 3", "acme/shop 1"]);
    assert_eq!(found("search=HOP&sort=requests"), ["default/shop 3", "acme/shop 1"]);
    assert_eq!(found("search=me/sh"), ["acme/shop 1"]);
    assert_eq!(read(&server, &server.token, "/v1/functions?tenant=acme&limit=1")["total"], 3);
    assert_eq!(read(&server, &server.token, "/v1/functions?after=99")["items"], json!([]));
}

#[test]
fn the_dashboard_needs_no_token_and_may_reach_only_its_own_origin() {
    let server = Launch::new().start();
    let page = server.anonymous("GET", "/").send().expect(200);
    assert_eq!(page.header("content-type"), Some("text/html; charset=utf-8"));
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'"));
    server.anonymous("GET", "/dashboard/../v1/tenants").send().expect(401);
    let greeting = || std::fs::read_to_string(server.launch.home().join("stdout")).unwrap();
    assert!(greeting().contains(&format!("Dashboard:  http://{}/ ", server.admin_address)));
}
