//! What the nodes of a healthy cluster share.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use futures_util::TryStreamExt;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use super::{
    PROBE, await_answer, await_nodes, await_rollout, command, desk, nodes, rollout, say, saying,
    services,
};
use crate::matrix::runs_here;
use crate::rig::{Archive, Inspected, KEY, Nats, Server, eventually, guests};
use crate::schedules::{runs, script};

/// Has every node do it at once.
fn on_each<T: Send>(nodes: &[Server], work: impl Fn(usize, &Server) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let all = Vec::from_iter(
            nodes.iter().enumerate().map(|(index, node)| scope.spawn(move || work(index, node))),
        );
        all.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn deploys_on_any_node_serve_on_all_whatever_their_size_and_however_they_race() {
    let Some(nats) = Nats::start(3) else { return };
    let all = nodes(&nats, ["a", "b", "c"]);
    all.iter().for_each(|node| {
        assert_eq!(node.admin("GET", "/v1/tenants/default/functions/hello", "").json()["latest"], 1)
    });

    let mut padding = vec![0; 19_000_000];
    StdRng::seed_from_u64(14).fill_bytes(&mut padding);
    fs::write(desk(&all[1]).join("large.wasm"), guests::with_section(saying("large"), &padding))
        .unwrap();
    let deployed = command(&all[1], &["deploy", "large.wasm", "--wait"]);
    assert!(deployed.success, "{deployed:?}");
    for node in &all {
        assert_eq!(node.function("default", "large").get("/").ok(), "large");
        let shown = node.admin("GET", "/v1/tenants/default/functions/large", "").json();
        assert_eq!(shown["verification"]["verdict"], "passed", "each verifies for itself");
    }

    let raced = "/v1/tenants/default/functions/raced";
    let text = |node: usize, round: usize| format!("node {node}, round {round}");
    let made = on_each(&all, |index, node| {
        let deploy =
            |round| node.admin("PUT", raced, saying(&text(index, round))).expect(201).json();
        Vec::from_iter(
            (0..4).map(|round| (deploy(round)["version"].as_u64().unwrap(), text(index, round))),
        )
    });
    let mut made = made.concat();
    made.sort();
    assert_eq!(Vec::from_iter(made.iter().map(|(version, _)| *version)), Vec::from_iter(1..=12));
    await_rollout(&all[0], raced);
    for node in &all {
        assert_eq!(node.function("default", "raced").get("/").ok(), made[11].1);
        assert_eq!(node.list("/v1/audit"), all[0].list("/v1/audit"));
    }
    let tag = all[0].admin("GET", raced, "").header("etag").unwrap().to_owned();
    let mut statuses = on_each(&all, |_, node| {
        node.operator("PATCH", raced).header("If-Match", &tag).send_body("{}").status
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 412, 412]);
}

#[test]
fn increments_and_swaps_from_all_nodes_add_up() {
    let Some(nats) = Nats::start(3) else { return };
    let all = nodes(&nats, ["a", "b", "c"]);
    services(&all[0]);
    await_rollout(&all[0], "/v1/tenants/default/functions/services");
    let script = "add n 1\nset own x\ndelete own\n".repeat(50) + &"append s x\n".repeat(10);
    let answers =
        on_each(&all, |_, node| node.function("default", "services").post("/draft2", &script).ok())
            .concat();
    assert!(!answers.contains("error"), "{answers}");
    let mut sums = Vec::from_iter(
        answers.lines().filter_map(|line| line.strip_prefix("ok ")?.parse::<u32>().ok()),
    );
    sums.sort_unstable();
    assert_eq!(sums, Vec::from_iter(1..=150));
    let wanted = format!("ok 150\nok {}\nok n,s\n", "x".repeat(30));
    let read = |node: &Server| {
        node.function("default", "services").post("/draft2", "get n\nget s\nlist\n").text()
    };
    all.iter().for_each(|node| assert_eq!(read(node), wanted));

    // Collisions and deletions are what a server that restarts gets wrong.
    (0..3).for_each(|index| nats.kill(index));
    nats.revive();
    eventually("the values are back", || read(&all[1]) == wanted);
    let add =
        |_, node: &Server| node.function("default", "services").post("/draft2", "add n 1\n").text();
    all.iter().for_each(|node| eventually("it reads again", || read(node) == wanted));
    assert_eq!(
        BTreeSet::from_iter(on_each(&all, add)),
        ["ok 151\n", "ok 152\n", "ok 153\n"].map(String::from).into()
    );
}

#[test]
fn tenants_tokens_routes_secrets_and_assets_made_on_one_node_hold_on_the_next() {
    let Some(nats) = Nats::start(1) else { return };
    let [a, b] = nodes(&nats, ["a", "b"]);
    a.create_tenant("acme", json!({"domains": ["acme.example"]}));
    let token = b.token_for(Some("acme"), json!({}));
    let (probe, assets) =
        ("/v1/tenants/acme/functions/probe", Archive::new().file("note", "carried").tar());
    a.deploy_parts(
        "acme",
        "probe",
        &a.probe_artifact(),
        json!({"routes": ["acme.example"]}),
        Some(&assets),
    );
    b.bearing(&token.token, "PUT", &format!("{probe}/secrets/KEY"))
        .send_body("hunter2-hunter2")
        .expect(201);
    await_rollout(&a, probe);
    for node in [&a, &b] {
        assert_eq!(
            node.request("GET", "acme.example", "/env").send().ok(),
            "KEY=hunter2-hunter2\n"
        );
        crate::files::expect_fs(
            &node.function("acme", "probe"),
            &[("read /assets/note", "ok carried")],
        );
    }
    assert!(nats.holds(b"acme.example"));
    for text in ["hunter2-hunter2", &hex::encode("hunter2-hunter2"), KEY, &token.token, &a.token] {
        assert!(!nats.holds(text.as_bytes()), "NATS has {text}");
    }
    a.admin("DELETE", &format!("/v1/tenants/acme/tokens/{}", token.id), "").expect(204);
    b.bearing(&token.token, "GET", probe).send().expect(401);
    a.admin("DELETE", "/v1/tenants/acme", "").expect(204);
    eventually("the route has gone", || b.request("GET", "acme.example", "/").send().status == 404);
    eventually("so have its files", || b.files("artifacts").len() == 1);
}

#[test]
fn a_node_serves_the_last_version_until_it_has_compiled_the_next() {
    let Some(nats) = Nats::start(1) else { return };
    let [a, b] = nodes(&nats, ["a", "b"]);
    say(&a, "default", "probe", "old");
    await_rollout(&a, PROBE);
    a.probe();
    let mut compiler = None;
    eventually("the other node compiles", || {
        compiler = b.children("internal-compile").first().map(|(pid, _)| Inspected(*pid));
        compiler.is_some()
    });
    compiler.unwrap().signal(Signal::STOP);
    assert_eq!(b.function("default", "probe").get("/count").ok(), "old");
    let there = json!({"node": "b", "state": "compiling", "versions": [1], "reason": null});
    assert_eq!(
        (&rollout(&a, PROBE)["complete"], &rollout(&a, PROBE)["nodes"][1]),
        (&json!(false), &there)
    );
    let waited = command(&a, &["rollout", "probe", "--wait=100ms"]);
    assert!(!waited.success && waited.stderr.contains("not serving it yet: b"), "{waited:?}");
    compiler.unwrap().signal(Signal::CONT);
    assert!(command(&a, &["rollout", "probe", "--wait"]).success);
    b.function("default", "probe").expect_healthy();
}

#[test]
fn a_node_that_lacks_the_backend_says_so_in_the_rollout() {
    let Some(nats) = Nats::start(1).filter(|_| runs_here("striped")) else { return };
    let (able, unable) = (
        nats.node("able").start(),
        nats.node("unable").set("pool.without", ["protection-keys"]).start(),
    );
    await_nodes(&able, 2);
    say(&able, "default", "probe", "text");
    await_rollout(&able, PROBE);
    let moved = command(&able, &["configure", "probe", "--backend", "striped", "--wait"]);
    assert!(
        !moved.success && moved.stderr.contains("unable (the backend striped is not available"),
        "{moved:?}"
    );
    assert_eq!(able.function("default", "probe").get("/").ok(), "text");
    eventually("the other backend does not stand in", || {
        unable.function("default", "probe").get("/").status == 503
    });
}

#[test]
fn any_node_tells_of_the_logs_percentiles_and_usage_of_all() {
    let Some(nats) = Nats::start(1) else { return };
    let [a, b] = nodes(&nats, ["a", "b"]);
    a.probe();
    await_rollout(&a, PROBE);
    let mut follower = b.operator("GET", &format!("{PROBE}/logs?follow=true")).begin();
    follower.head();
    let ids =
        [&a, &b, &a].map(|node| node.function("default", "probe").get("/trap").id().to_owned());
    let logged = |query: &str| {
        let all = b
            .list(&format!("{PROBE}/logs{query}"))
            .into_iter()
            .filter(|entry| entry["error"] == "trap");
        Vec::from_iter(all.map(|entry| json!([entry["node"], entry["request_id"]])))
    };
    eventually("all three are logged", || logged("").len() == 3);
    assert_eq!(logged(""), [json!(["a", ids[0]]), json!(["b", ids[1]]), json!(["a", ids[2]])]);
    assert_eq!(logged("?last=1"), [json!(["a", ids[2]])]);
    assert_eq!(logged(&format!("?request_id={}", ids[0])).len(), 1);
    let mut followed = String::new();
    while !ids.iter().all(|id| followed.contains(id)) {
        followed += &String::from_utf8(follower.chunks(1)).unwrap();
    }

    // One node has the one slow request, and the other many quick ones.
    a.function("default", "probe").get("/sleep?ms=1500").expect(200);
    (0..96).for_each(|_| b.function("default", "probe").expect_healthy());
    let figures = |query: &str| {
        b.admin("GET", &format!("/v1/stats{query}"), "").json()["functions"][0].take()
    };
    eventually("all are counted", || figures("?cluster=true")["requests"] == 100);
    let (merged, own) = (figures("?cluster=true"), figures(""));
    assert_eq!((&own["requests"], &merged["errors"]), (&json!(97), &json!(3)));
    assert!(
        merged["max_ms"].as_f64() >= Some(1500.0)
            && merged["p50_ms"].as_f64() <= own["p90_ms"].as_f64()
    );

    let listed = command(&a, &["nodes"]).stdout;
    assert_eq!(listed.lines().filter(|line| line.contains(" ready ")).count(), 2, "{listed}");
    a.stop(Signal::TERM);
    eventually("the node that stopped is not listed", || b.column("/v1/nodes", "name") == ["b"]);
    let used = |path| b.column(path, "requests").iter().filter_map(Value::as_u64).sum::<u64>();
    eventually("usage is summed", || {
        [used("/v1/usage"), used("/v1/tenants/default/usage")] == [100, 100]
    });
}

#[test]
fn each_scheduled_run_is_made_by_one_node_and_none_overlaps() {
    let Some(nats) = Nats::start(1) else { return };
    let all = nodes(&nats, ["a", "b", "c"]);
    let every_second = json!({"schedule": "* * * * * *"});
    all[0].deploy("default", "quick", &script("(call $print)"), every_second.clone());
    all[0].deploy("default", "slow", &script("(call $print) (call $sleep)"), every_second);
    eventually("both have been due six times", || {
        ["quick", "slow"].iter().all(|name| runs(&all[1], name).len() >= 6)
    });
    for name in ["quick", "slow"] {
        let runs = runs(&all[2], name);
        let times = BTreeSet::from_iter(runs.iter().map(|run| run.split(' ').next()));
        assert_eq!(times.len(), runs.len(), "{runs:?}");
    }
    assert!(runs(&all[0], "quick").iter().any(|run| run.contains("answered 202")));
    assert!(runs(&all[0], "slow").iter().all(|run| run.contains("was skipped")));
    let busy =
        || all.iter().map(|node| node.metric("berth_slots", &[("state", "busy")])).sum::<f64>();
    eventually("one slow run is under way", || busy() == 1.0);
}

#[test]
fn a_standard_client_reads_the_buckets_and_what_nobody_needs_leaves_them() {
    let Some(nats) = Nats::start(1) else { return };
    let node = nats.node("a").set("nats.sweep_s", 1).set("nats.checkpoint", 2).start();
    node.create_tenant("gone", json!({}));
    node.admin("PUT", "/v1/tenants/gone/kv/default/key", "value").expect(201);
    say(&node, "gone", "f", "doomed");
    say(&node, "default", "f", "kept");
    node.admin("DELETE", "/v1/tenants/gone", "").expect(204);
    for (method, key, status) in [("PUT", "a", 201), ("DELETE", "a", 204), ("PUT", "b", 201)] {
        node.admin(method, &format!("/v1/tenants/default/kv/s/{key}"), "").expect(status);
    }
    let id = node.admin("GET", "/v1/tenants/default", "").json()["id"].take();
    let data = format!("KV_berth_data_{}", id.as_str().unwrap());

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let jetstream = async_nats::jetstream::new(async_nats::connect(nats.url()).await.unwrap());
        let objects = jetstream.get_object_store("berth_artifacts").await.unwrap();
        let digest =
            node.admin("GET", "/v1/tenants/default/functions/f", "").json()["digest"].take();
        let (name, mut bytes) =
            (digest.as_str().unwrap().trim_start_matches("sha256:"), Vec::new());
        objects.get(name).await.unwrap().read_to_end(&mut bytes).await.unwrap();
        assert_eq!(bytes, saying("kept"));
        // The sweep also puts back what is missing.
        objects.delete(name).await.unwrap();

        let stream = jetstream.get_stream("OBJ_berth_artifacts").await.unwrap();
        let keys = jetstream.get_stream(&data).await.unwrap();
        let swept = async {
            // The description and the one chunk, of the hello and of the function that is left.
            while stream.get_info().await.unwrap().state.messages != 4
                || keys.get_info().await.unwrap().state.messages != 1
                || objects.get(name).await.is_err()
            {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::time::timeout(crate::rig::PATIENCE, swept).await.unwrap();
        let names: Vec<_> = jetstream.stream_names().try_collect().await.unwrap();
        assert_eq!(Vec::from_iter(names.iter().filter(|name| name.contains("_data_"))), [&data]);
        let changes = jetstream.get_key_value("berth_changes").await.unwrap();
        let kept: Vec<_> = changes.keys().await.unwrap().try_collect().await.unwrap();
        assert_eq!(kept, ["5", "6", "7"]);
    });
    await_answer(&nats.node("late").start(), "default", "f", "kept");
}
