//! Nodes that are cut off, and NATS servers that die.

use std::fs;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use super::{await_answer, await_nodes, await_rollout, is_in_step, rollout, say, saying, services};
use crate::rig::{
    Cable, Connection, Function, Nats, Process, Server, eventually, installed, own_address,
    read_shipped, tethered,
};

const CUT_OFF: &str = "cut off from its cluster, and nothing has changed";

fn path(name: &str) -> String {
    format!("/v1/tenants/default/functions/{name}")
}

#[test]
fn a_node_that_is_cut_off_serves_on_refuses_changes_and_catches_up() {
    // The second time, the changes that it missed have gone from the log.
    for checkpoint in [1000, 2] {
        let Some(nats) = Nats::start(1) else { return };
        let cable = Cable::to(nats.addresses[0]);
        let near = nats.node("near").set("nats.checkpoint", checkpoint).start();
        let far = nats.node("far").set("nats.url", cable.url.clone()).start();
        await_nodes(&near, 2);
        near.admin("PATCH", "/v1/tenants/default", r#"{"domains": ["shop.example"]}"#).expect(200);
        near.create_tenant("twice", json!({}));
        let (route, token) = (json!({"routes": ["shop.example"]}), near.token_for(None, json!({})));
        for (tenant, name) in [("default", "changed"), ("default", "deleted"), ("twice", "f")] {
            say(&near, tenant, name, name);
        }
        near.admin("PATCH", &path("deleted"), route.to_string()).expect(200);
        services(&near);
        await_rollout(&near, &path("services"));

        cable.cut();
        let far = far.restart();
        assert_eq!(far.function("default", "changed").get("/").ok(), "changed");
        far.anonymous("GET", "/readyz").send().expect(200);
        let refused = far.admin("PUT", &path("new"), saying("new")).expect_problem(503, CUT_OFF);
        assert!(refused.header("retry-after").is_some() && !is_in_step(&far));
        far.admin("DELETE", &path("changed"), "").expect_problem(503, CUT_OFF);
        far.admin("GET", "/v1/tenants/default/kv/default/key", "")
            .expect_problem(503, "cannot be reached");
        assert!(
            far.function("default", "services")
                .post("/draft2", "add n 1\n")
                .ok()
                .contains("cannot be reached")
        );

        near.admin("DELETE", &path("deleted"), "").expect(204);
        near.deploy("default", "changed", &saying("second"), route);
        near.admin("DELETE", &format!("/v1/tokens/{}", token.id), "").expect(204);
        near.admin("DELETE", "/v1/tenants/twice", "").expect(204);
        near.create_tenant("twice", json!({}));
        assert_eq!(rollout(&near, &path("changed"))["complete"], near.list("/v1/nodes").len() == 1);
        far.bearing(&token.token, "GET", "/v1/whoami").send().expect(200);
        assert_eq!(far.request("GET", "shop.example", "/").send().ok(), "deleted");

        cable.mend();
        await_answer(&far, "default", "changed", "second");
        assert_eq!(far.request("GET", "shop.example", "/").send().ok(), "second");
        far.bearing(&token.token, "GET", "/v1/whoami").send().expect(401);
        for (tenant, name) in [("default", "deleted"), ("twice", "f")] {
            far.function(tenant, name).get("/").expect_error(404, "no-route");
        }
        for list in ["/v1/audit", "/v1/tenants"] {
            assert_eq!(far.list(list), near.list(list));
        }
        say(&far, "default", "new", "new");
        await_answer(&near, "default", "new", "new");
        let used = || {
            far.column("/v1/tenants/default/usage", "requests")
                .iter()
                .filter_map(|count| count.as_u64())
                .sum::<u64>()
        };
        far.list("/v1/usage");
        assert!(used() >= 5, "what it served meanwhile is billed");
    }
}

#[test]
fn a_node_keeps_what_it_has_when_nats_comes_back_empty_or_as_another_cluster() {
    let Some(nats) = Nats::start(1) else { return };
    let node = nats.node("old").start();
    say(&node, "default", "f", "kept");
    nats.wipe(0);
    nats.revive();
    node.await_log(&["NATS has none of this cluster's data"]);
    let _other = nats.node("new").start();
    node.await_log(&["NATS has another cluster's data"]);
    node.admin("DELETE", &path("f"), "").expect_problem(503, "another cluster's data");
    assert_eq!(node.restart().function("default", "f").get("/").ok(), "kept");
}

#[test]
fn writes_go_on_when_a_server_leads_again_after_many_have_collided() {
    let Some(nats) = Nats::start(3) else { return };
    let node = nats.node("a").start();
    let put = || node.admin("PUT", "/v1/tenants/default/kv/default/key", "value").status;
    assert_eq!(put(), 201);
    let id = node.admin("GET", "/v1/tenants/default", "").json()["id"].take();
    let bucket = format!("berth_data_{}", id.as_str().unwrap());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let client = runtime.block_on(async_nats::connect(nats.addresses[0].to_string())).unwrap();
    let collide = async || {
        let mut stale = async_nats::HeaderMap::new();
        stale.insert("Nats-Expected-Last-Sequence", "0");
        for _ in 0..50 {
            client
                .request_with_headers(format!("$KV.{bucket}.x"), stale.clone(), "".into())
                .await
                .unwrap();
        }
    };
    let mut leaders = vec![nats.leader_of(&bucket)];
    while leaders[..leaders.len() - 1].iter().all(|earlier| Some(earlier) != leaders.last()) {
        runtime.block_on(collide());
        runtime
            .block_on(
                client.request(format!("$JS.API.STREAM.LEADER.STEPDOWN.KV_{bucket}"), "".into()),
            )
            .unwrap();
        eventually("another leads", || Some(&nats.leader_of(&bucket)) != leaders.last());
        leaders.push(nats.leader_of(&bucket));
        // The first may be dropped, and is then said to be in doubt.
        assert!([200, 500].contains(&put()));
        assert_eq!(put(), 200, "after {leaders:?}");
    }
}

/// The shipped configuration, in front of `nodes`.
fn balancer(program: &std::path::Path, nodes: &[Server]) -> (Process, Function) {
    let (address, mut text) = (own_address(28000), read_shipped("deploy/cluster/haproxy.cfg"));
    for (node, name) in nodes.iter().zip(["berth-1", "berth-2", "berth-3"]) {
        text = text.replace(&format!("{name}:8080"), &node.address.to_string());
    }
    let text =
        text.replace("bind :8080", &format!("bind {address}")).replace("port 8081", "port 28081");
    let file = nodes[0].launch.home().join("haproxy.cfg");
    fs::write(&file, text.replace("resolvers system ", "")).unwrap();
    let process = Process(tethered(program).args(["-q", "-db", "-f"]).arg(file).spawn().unwrap());
    eventually("HAProxy listens", || TcpStream::connect(address).is_ok());
    (process, Function { address, host: "steady.default.localhost".into() })
}

/// Deploys until a node acknowledges it. Any refusal must be a clear one.
fn deploy_patiently(node: &Server, text: &str) -> u64 {
    let mut version = None;
    crate::rig::within(crate::rig::PATIENCE * 2, "a deploy is acknowledged", || {
        let answer = node.admin("PUT", &path("steady"), saying(text));
        assert!([201, 503].contains(&answer.status), "{answer:?}");
        version = answer.json()["version"].as_u64();
        version.is_some()
    });
    version.unwrap()
}

#[test]
fn under_load_through_haproxy_no_death_or_restart_fails_a_request_or_loses_a_deploy() {
    let Some(haproxy) = installed("haproxy", "failures under load") else { return };
    let Some(nats) = Nats::start(3) else { return };
    let mut all = Vec::from(["a", "b", "c"].map(|name| {
        let public = own_address(28080);
        let admin = format!("{}:28081", public.ip());
        let launch = nats.node(name).set("shutdown_delay_ms", 2500);
        launch.arg("--addr").arg(public.to_string()).arg("--admin").arg(admin).start()
    }));
    await_nodes(&all[0], 3);
    let mut acknowledged = vec![(deploy_patiently(&all[0], "text 0"), "text 0".to_owned())];
    await_rollout(&all[0], &path("steady"));
    let ((_balancer, steady), is_over, served) =
        (balancer(&haproxy, &all), AtomicBool::new(false), AtomicU32::new(0));

    let client = || {
        let mut connection = Connection::open(steady.address);
        while !is_over.load(Relaxed) {
            assert!(connection.send(&steady.request("GET", "/")).ok().starts_with("text "));
            served.fetch_add(1, Relaxed);
            std::thread::sleep(Duration::from_millis(4));
        }
    };
    /// Also when an assertion fails.
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    std::thread::scope(|scope| {
        let _finish = Finish(&is_over);
        (0..4).for_each(|_| drop(scope.spawn(client)));
        let mut deploy = |node: &Server| {
            let (text, before) = (format!("text {}", acknowledged.len()), served.load(Relaxed));
            acknowledged.push((deploy_patiently(node, &text), text));
            eventually("the load goes on", || served.load(Relaxed) > before + 20);
        };
        deploy(&all[1]);
        nats.kill(nats.leader_of("berth_changes"));
        all.iter().for_each(&mut deploy);
        (0..3).for_each(|index| nats.kill(index));
        for _ in 0..3 {
            let node = all.remove(0).stop(Signal::TERM).start();
            node.admin("PATCH", &path("steady"), "{}").expect_problem(503, CUT_OFF);
            // The next may go only once the balancer sends to this one again.
            eventually("it gets requests", || {
                node.metric("berth_requests_total", &[("outcome", "ok")]) > 0.0
            });
            all.push(node);
        }
        nats.revive();
        all.iter().for_each(&mut deploy);
    });
    await_nodes(&all[0], 3);
    await_rollout(&all[0], &path("steady"));
    // One that never had a copy shows what NATS itself has kept.
    all.push(nats.node("late").start());
    for node in &all {
        let versions = node.list(&format!("{}/versions", path("steady")));
        for (number, text) in &acknowledged {
            let digest =
                format!("sha256:{:x}", <sha2::Sha256 as sha2::Digest>::digest(saying(text)));
            assert!(
                versions.iter().any(|kept| kept["version"] == *number && kept["digest"] == digest),
                "{number} is lost"
            );
        }
        assert_eq!(
            node.function("default", "steady").get("/").ok(),
            acknowledged.last().unwrap().1
        );
    }
}
