//! Versions, rollbacks, canaries and deletion.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::json;

use crate::matrix::Target;
use crate::rig::{Connection, Function, Server, guests};
use crate::stores::Store;

on_both_stores! {
    a_rollback_brings_back_the_code_and_the_settings_and_lasts,
    a_rollback_never_returns_to_what_was_rolled_back,
    a_canary_gets_its_share,
    bad_traffic_is_refused_by_name,
    an_inactive_version_is_checked_and_kept_but_takes_no_traffic,
    of_two_deployers_with_one_etag_only_one_wins,
    old_versions_go_but_never_one_that_serves,
}

matrix! {
    a_hundred_redeploys_under_load_fail_no_request,
    deleting_a_function_frees_its_slots_code_and_disk,
}

const PROBE: &str = "/v1/tenants/default/functions/probe";
const TRAFFIC: &str = "/v1/tenants/default/functions/probe/traffic";
const VERSIONS: &str = "/v1/tenants/default/functions/probe/versions";

/// Versions 1 to `count` of the probe, each of which has its number in the variable `V`.
fn numbered(server: &Server, count: u32) -> Function {
    let probe = server.probe_with(json!({"env": {"V": "1"}}));
    for number in 2..=count {
        server
            .admin("PATCH", PROBE, json!({"env": {"V": number.to_string()}}).to_string())
            .expect(200);
    }
    probe
}

fn version(text: &str) -> u32 {
    text.trim().strip_prefix("V=").unwrap().parse().unwrap()
}

fn a_hundred_redeploys_under_load_fail_no_request(target: Target) {
    let server = target.start();
    let (probe, done) = (numbered(&server, 1), AtomicBool::new(false));
    // With one version kept, the code changes hands and leaves the disk while requests are in it.
    server.admin("PATCH", "/v1/tenants/default", r#"{"quotas": {"versions": 1}}"#).expect(200);
    let client = || {
        let (mut connection, mut seen) = (Connection::open(server.address), vec![1]);
        while !done.load(Relaxed) {
            seen.push(version(&connection.send(&probe.request("GET", "/env")).ok()));
            seen.dedup();
            // The compiler runs at a low priority, and would get little of a machine with two cores.
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        assert!(seen.is_sorted() && seen.len() > 10, "{seen:?}");
    };
    let deploy = || {
        for number in 2..=101_u32 {
            let artifact = guests::with_section(
                server.probe_artifact(),
                &[u8::try_from(number / 60).unwrap()],
            );
            let (kind, form) = crate::rig::multipart(&[
                ("artifact", &artifact),
                ("settings", json!({"env": {"V": number.to_string()}}).to_string().as_bytes()),
            ]);
            server.operator("PUT", PROBE).header("Content-Type", kind).send_body(form).expect(201);
            assert_eq!(version(&probe.get("/env").ok()), number);
        }
    };
    std::thread::scope(|scope| {
        (0..3).for_each(|_| drop(scope.spawn(client)));
        let deployed = scope.spawn(deploy).join();
        done.store(true, Relaxed);
        deployed.unwrap();
    });
}

fn deleting_a_function_frees_its_slots_code_and_disk(target: Target) {
    let server = target.launch().set("pool.idle_ms", 0).start();
    let before = (server.files("artifacts"), server.files("cache"));
    let probe = server.probe();
    let twin = server.deploy("default", "twin", &server.probe_artifact(), json!({}));
    let held = probe.hold("/hold");
    let images = || {
        let maps = server
            .pids()
            .into_iter()
            .map(|pid| std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap());
        // Code for `seg32` is in no file, but it is all that is executable below 4 GiB, after one page.
        let is_low_code =
            |line: &&str| line.find('-').is_some_and(|digits| digits <= 8) && line.contains("r-xp");
        maps.map(|maps| {
            maps.matches("berth-image").count()
                + maps.lines().filter(is_low_code).count().saturating_sub(1)
        })
        .sum::<usize>()
    };
    assert!(images() > 0);

    server.admin("DELETE", PROBE, "").expect(204);
    probe.get("/").expect_error(404, "no-route");
    server.admin("DELETE", PROBE, "").expect_problem(404, "probe");
    assert_eq!(held.release().ok(), "intact\n");
    // The artifact stays for as long as any function has it.
    assert_eq!(server.files("artifacts").len(), 2);
    twin.expect_healthy();

    server.admin("DELETE", "/v1/tenants/default/functions/twin", "").expect(204);
    assert_eq!((server.files("artifacts"), server.files("cache")), before);
    server.await_metric("berth_loaded_programs", &[], 1);
    for state in ["busy", "warm", "dirty"] {
        server.await_metric("berth_slots", &[("state", state)], 0);
    }
    crate::rig::eventually("its images are unmapped", || images() == 0);
    assert_eq!(server.restart().column("/v1/tenants/default/functions", "name"), ["hello"]);
}

fn a_rollback_brings_back_the_code_and_the_settings_and_lasts(store: &Store) {
    let server = store.launch().start();
    let probe = numbered(&server, 1);
    let first = server.admin("GET", &format!("{VERSIONS}/1"), "").expect(200).json();
    server.deploy("default", "probe", &guests::read("hello-rust"), json!({"env": {"V": "2"}}));
    assert_eq!(
        server.admin("PUT", TRAFFIC, r#"{"1": 100, "2": 0}"#).expect(200).json(),
        json!({"1": 100})
    );
    assert_eq!(probe.get("/env").ok(), "V=1\n");

    let server = server.restart();
    let probe = server.function("default", "probe");
    assert_eq!(probe.get("/env").ok(), "V=1\n");
    assert_eq!(server.list(VERSIONS)[0], first);
    // A change builds on what is serving, and does not undo the rollback.
    assert_eq!(
        server.admin("PATCH", PROBE, r#"{"env": {"W": "x"}}"#).expect(200).json()["version"],
        3
    );
    assert_eq!(probe.get("/env").ok(), "V=1\nW=x\n");
    server.admin("PATCH", &format!("{PROBE}?base=2"), "{}").expect(200);
    assert_eq!(probe.get("/").ok(), "Hello from Rust!\n");
}

fn a_rollback_never_returns_to_what_was_rolled_back(store: &Store) {
    let server = store.launch().start();
    numbered(&server, 2);
    for (traffic, previous) in [
        (r#"{"1": 100}"#, json!(null)),
        ("deploy 3", json!(1)),
        ("deploy 4", json!(3)),
        (r#"{"3": 100}"#, json!(1)),
        (r#"{"3": 90, "4": 10}"#, json!(3)),
        (r#"{"3": 10, "4": 90}"#, json!(3)),
        (r#"{"4": 100}"#, json!(3)),
    ] {
        let (method, path, body) = if traffic.starts_with('{') {
            ("PUT", TRAFFIC, traffic)
        } else {
            ("PATCH", PROBE, "{}")
        };
        server.admin(method, path, body).expect(200);
        assert_eq!(server.admin("GET", PROBE, "").json()["previous"], previous, "after {traffic}");
    }
    server.admin("DELETE", &format!("{VERSIONS}/3"), "").expect(204);
    assert_eq!(server.restart().admin("GET", PROBE, "").json()["previous"], 1);
}

fn a_canary_gets_its_share(store: &Store) {
    let server = store.launch().start();
    let probe = numbered(&server, 4);
    server.admin("PUT", TRAFFIC, r#"{"1": 70, "2": 29, "4": 1}"#).expect(200);
    let (mut connection, mut counts) = (Connection::open(server.address), BTreeMap::new());
    for _ in 0..3000 {
        *counts
            .entry(version(&connection.send(&probe.request("GET", "/env")).ok()))
            .or_insert(0_u32) += 1;
    }
    assert_eq!(Vec::from_iter(counts.keys().copied()), [1, 2, 4]);
    // Six standard deviations.
    assert!(
        counts[&1].abs_diff(2100) < 150 && counts[&2].abs_diff(870) < 150 && counts[&4] < 70,
        "{counts:?}"
    );
    assert_eq!(server.column(VERSIONS, "traffic"), [70, 29, 0, 1]);
}

fn bad_traffic_is_refused_by_name(store: &Store) {
    let server = store.launch().start();
    numbered(&server, 2);
    for (body, status, cause) in [
        ("{}", 400, "total 0"),
        (r#"{"1": 90, "2": 20}"#, 400, "total 110"),
        (r#"{"1": 356}"#, 400, "356"),
        (r#"{"1": 110, "2": -10}"#, 400, "-10"),
        (r#"{"1": "100"}"#, 400, "percentage"),
        (r#"{"v1": 100}"#, 400, "v1"),
        (r#"{"1": 100, "01": 100}"#, 400, "01"),
        (r#"{"7": 100}"#, 404, "version 7"),
    ] {
        server.admin("PUT", TRAFFIC, body).expect_problem(status, cause);
    }
    assert_eq!(server.admin("GET", TRAFFIC, "").json(), json!({"2": 100}));
}

fn an_inactive_version_is_checked_and_kept_but_takes_no_traffic(store: &Store) {
    let server = store.launch().start();
    let (staged, probe) = (format!("{PROBE}?activate=false"), server.function("default", "probe"));
    server.admin("PUT", &staged, "not wasm").expect(422);
    server.admin("PUT", &staged, server.probe_artifact()).expect(201);
    probe.get("/").expect_error(404, "no-route");
    server.admin("PUT", TRAFFIC, r#"{"1": 100}"#).expect(200);

    let second = server.admin("PUT", &staged, guests::read("hello-rust")).expect(201).json();
    assert_eq!((&second["version"], &second["traffic"]), (&json!(2), &json!({"1": 100})));
    probe.expect_healthy();
    assert_eq!(server.column(VERSIONS, "traffic"), [100, 0]);
    server.admin("PUT", &format!("{PROBE}?activate=no"), "").expect_problem(400, "activate");
}

fn of_two_deployers_with_one_etag_only_one_wins(store: &Store) {
    let server = store.launch().start();
    numbered(&server, 2);
    let tag = server.admin("GET", PROBE, "").header("etag").unwrap().to_owned();
    let change = |method, path: &str, tag: &str, body: &str| {
        server.operator(method, path).header("If-Match", tag).send_body(body)
    };
    let mut statuses = std::thread::scope(|scope| {
        [(); 6]
            .map(|()| scope.spawn(|| change("PATCH", PROBE, &tag, "{}").status))
            .map(|thread| thread.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 412, 412, 412, 412, 412]);
    for (method, path, body) in
        [("PUT", PROBE, "x"), ("PUT", TRAFFIC, r#"{"1": 100}"#), ("DELETE", PROBE, "")]
    {
        change(method, path, &tag, body).expect_problem(412, "version 3");
    }

    // A rollback changes the tag too. A version's number stands for "nobody has deployed since".
    let tag = server.admin("GET", PROBE, "").header("etag").unwrap().to_owned();
    let next = change("PUT", TRAFFIC, &tag, r#"{"1": 100}"#).expect(200);
    change("PATCH", PROBE, &tag, "{}").expect(412);
    change("PATCH", PROBE, next.header("etag").unwrap(), "{}").expect(200);
    change("PATCH", PROBE, "3", "{}").expect(412);
    change("PATCH", PROBE, "\"4\"", "{}").expect(200);

    let (fresh, artifact) =
        ("/v1/tenants/default/functions/fresh", guests::silent_component("", ""));
    change("PUT", fresh, "*", "x").expect_problem(412, "does not exist");
    for status in [201, 412] {
        server
            .operator("PUT", fresh)
            .header("If-None-Match", "*")
            .send_body(&artifact)
            .expect(status);
    }
}

fn old_versions_go_but_never_one_that_serves(store: &Store) {
    let server = store.launch().start();
    server.admin("PATCH", "/v1/tenants/default", r#"{"quotas": {"versions": 3}}"#).expect(200);
    for seed in 1..=6 {
        server
            .admin("PUT", &format!("{PROBE}?activate={}", seed <= 2), guests::distinct(seed, 0))
            .expect(201);
    }
    // A rollback would go to the first.
    assert_eq!(server.column(VERSIONS, "version"), [1, 2, 6]);
    assert_eq!((server.files("artifacts").len(), server.files("cache").len()), (4, 4));
    server.admin("PUT", TRAFFIC, r#"{"5": 100}"#).expect_problem(404, "version 5");

    server.admin("DELETE", &format!("{VERSIONS}/2"), "").expect_problem(409, "traffic");
    server.admin("DELETE", &format!("{VERSIONS}/6"), "").expect(204);
    server.admin("GET", &format!("{VERSIONS}/6"), "").expect_problem(404, "version 6");
    assert_eq!(server.files("artifacts").len(), 3);
    // A number is never used twice.
    assert_eq!(server.restart().admin("PATCH", PROBE, "{}").expect(200).json()["version"], 7);
}
