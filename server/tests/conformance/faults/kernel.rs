//! The kernel refuses memory, mappings, threads or descriptors.

use std::path::Path;
use std::process::Command;

use rustix::process::Resource;
use serde_json::json;

use super::estate::Estate;
use super::injection::{Cap, Injection};
use super::shim::Shim;
use crate::matrix::Target;
use crate::rig::guests::Marker;
use crate::rig::{BERTH, Connection, Function, Launch, Response, Server, berth_at, eventually};

matrix!([http_0_2 native]: calls_on_memory_that_fail_leak_nothing_and_cost_no_lasting_harm);

const SECRET: Marker = Marker(b"left by a tenant");
const SLOTS: u32 = 16;

/// A server on which every request needs the kernel, and two tenants who take turns in its slots.
struct Scene {
    server: Server,
    estate: Estate,
    functions: [Function; 2],
    is_apart: bool,
}

impl Scene {
    fn new(launch: Launch, is_apart: bool) -> Self {
        let launch =
            launch.set("pool.slots", SLOTS).set("pool.cleaning", "teardown").set("pool.batch", 1);
        let server = launch.set("workers", 1).start();
        let estate = Estate::found(&server);
        let functions =
            [server.function("default", "probe"), server.tenant_with_probe("other", json!({}))];
        let scene = Self { server, estate, functions, is_apart };
        assert_eq!(scene.refusals(1), 0);
        scene
    }

    /// One tenant plants a marker and the other looks for it. Each answer is right, or blames the server.
    fn refusals(&self, rounds: u32) -> usize {
        let is_refused = |answer: Response, right: &dyn Fn(&str) -> bool| {
            match answer.header("berth-error") {
                None if answer.status == 200 && answer.whole && right(&answer.text()) => {
                    return false;
                }
                Some("overloaded") => {}
                // That is all that is known of a process that dies.
                Some("trap") if self.is_apart => {}
                _ => panic!("{answer:?}"),
            }
            true
        };
        // An odd number, or each could keep to a slot of its own.
        let round = |_| {
            [("plant", 0), ("search", 1), ("search", 1)].map(|(route, who)| {
                let answer = self.functions[who].get(&format!("/{route}?{}&grow=2", SECRET.mask()));
                is_refused(answer, &|text| if who == 0 { text.len() > 4 } else { text == "0 0\n" })
            })
        };
        (0..rounds).flat_map(round).filter(|&refused| refused).count()
    }

    /// It serves, and has all its slots again but for those that a failing `mmap` may cost: the worker's and the sweep's.
    fn expect_mended(&self, most_retired: f64) {
        eventually("it serves again", || self.refusals(1) == 0);
        self.server.await_metric("berth_slots", &[("state", "dirty")], 0);
        let retired = self.server.metric("berth_slots", &[("state", "retired")]);
        assert!(retired <= most_retired, "{retired} slots are retired");
    }
}

fn calls_on_memory_that_fail_leak_nothing_and_cost_no_lasting_harm(target: Target) {
    let (scene, mut refusals) = (Scene::new(target.launch(), target.is_apart()), 0);
    for (calls, most_retired) in
        [("madvise,process_madvise", 0.0), ("mprotect,pkey_mprotect", 0.0), ("mmap", 2.0)]
    {
        let Some(injection) = Injection::begin(&scene.server, calls, "ENOMEM", &[]) else { return };
        // More requests than there are slots.
        refusals += scene.refusals(SLOTS / 2);
        drop(injection);
        scene.expect_mended(most_retired);
    }
    assert!(refusals > 0);
    scene.estate.expect_recovery(scene.server);
}

/// The same on each backend that the server runs itself, with changes tried meanwhile.
fn weather<F>(launch: Launch, fault: impl Fn(&Server) -> Option<F>) {
    let mut scene = Scene::new(launch, false);
    let Some(fault) = fault(&scene.server) else { return };
    eventually("the fault takes effect", || scene.refusals(1) > 0);
    scene.refusals(SLOTS / 2);
    let refusals = scene.estate.grow(&scene.server);
    assert!(refusals.iter().all(|refusal| refusal.status >= 500), "{refusals:?}");
    drop(fault);
    scene.expect_mended(2.0);
    scene.estate.expect_recovery(scene.server);
}

fn own_backends() -> impl Iterator<Item = Target> {
    let all = [("packed", "probe"), ("guard", "probe"), ("striped", "probe"), ("lfi", "probe-lfi")];
    let all = all.into_iter().map(|(backend, probe)| Target { backend, probe });
    all.filter(|target| crate::matrix::runs_here(target.backend))
}

#[test]
fn a_server_that_has_run_out_of_mappings_recovers() {
    for target in own_backends() {
        let (shim, launch) = Shim::load_into(target.launch());
        weather(launch, |_| shim.take_every_mapping());
    }
}

#[test]
fn a_server_that_has_run_out_of_address_space_recovers() {
    for target in own_backends() {
        weather(target.launch(), |server| Some(Cap::set(server, Resource::As, 1 << 30)));
    }
}

fn under_ulimit(home: &Path, limit: &str) -> Command {
    let mut command = berth_at(Path::new("/bin/sh"), home);
    command.args(["-c", &format!(r#"ulimit {limit} && exec "$0" "$@""#), BERTH]);
    command
}

#[test]
fn too_little_address_space_stops_the_start_or_only_the_backends_that_need_more() {
    let refusal = Launch::new().by(|home| under_ulimit(home, "-v 4000000")).refusal();
    assert!(
        refusal.contains("reserving address space") && refusal.contains("berth doctor"),
        "{refusal}"
    );

    // 64 GiB, which is enough for a few slots.
    let server =
        Launch::new().by(|home| under_ulimit(home, "-v 67108864")).set("pool.slots", 6).start();
    server.probe().expect_healthy();
    server.await_log(&["is not available", "address space"]);
}

#[test]
fn with_256_descriptors_clients_leave_enough_for_deploys() {
    let server = Launch::new().by(|home| under_ulimit(home, "-n 256")).start();
    server.await_log(&["fewer than limits.connections", "128"]);
    let mut estate = Estate::found(&server);
    let request = server.function("default", "probe").request("GET", "/count");
    let mut crowd = Vec::from_iter((0..400).map(|_| request.begin()));
    crowd[..100].iter_mut().for_each(|client| assert_eq!(client.response().ok(), "1\n"));

    assert!(estate.grow(&server).is_empty());
    server.deploy("default", "new", &crate::rig::guests::distinct(1, 0), json!({}));
    // The rest have been waiting for a place.
    for mut client in crowd.drain(..).skip(100) {
        assert_eq!(client.response().ok(), "1\n");
    }
    estate.expect_recovery(server);
}

#[test]
fn a_server_with_no_descriptor_left_recovers() {
    let server = Launch::new().start();
    let mut estate = Estate::found(&server);
    let probe = server.probe_with(json!({"limits": {"scratch_mib": 1}}));
    let writing = "write /tmp/a b\nsleep 500";
    let [mut client, mut operator] = [server.address, server.admin_address].map(Connection::open);
    client.send(&probe.request("GET", "/")).expect(200);
    operator.send(&server.anonymous("GET", "/healthz")).expect(200);
    let scratch = || {
        let prefix = server.launch.scratch_prefix();
        let all = std::fs::read_dir("/dev/shm").unwrap().flatten();
        all.filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix)).count()
    };
    let mut writer = probe.request("POST", "/fs").header("Content-Length", writing.len()).begin();
    writer.write(writing);
    eventually("it has a scratch folder", || scratch() == 1);

    let cap = Cap::set(&server, Resource::Nofile, 3);
    let mut late = probe.request("GET", "/count").begin();
    server.await_log(&["cannot accept a connection"]);
    assert_eq!(client.send(&probe.request("GET", "/count")).ok(), "1\n");
    operator.begin(
        &server.operator("PUT", "/v1/tenants/default/functions/new").header("Content-Length", 1),
    );
    operator.write("a");
    operator.response().expect_problem(503, "short of memory or descriptors");
    writer.response().expect(200);
    drop(cap);

    assert_eq!(late.response().ok(), "1\n");
    eventually("the scratch folder is removed", || scratch() == 0);
    assert!(estate.grow(&server).is_empty());
    estate.expect_recovery(server);
}

#[test]
fn a_server_that_can_start_no_thread_recovers() {
    let server = Launch::new().start();
    let estate = Estate::found(&server);
    let probe = server.probe_with(json!({"limits": {"scratch_mib": 8}}));
    let Some(injection) = Injection::begin(&server, "clone,clone3", "EAGAIN", &[]) else { return };
    // So large a folder is removed on another thread.
    for _ in 0..4 {
        assert_eq!(probe.post("/fs", "fill /tmp/a 4000000").ok(), "ok\n");
    }
    let deploy = server.admin(
        "PUT",
        "/v1/tenants/default/functions/new",
        crate::rig::guests::distinct(1, 0),
    );
    deploy.expect_problem(500, "cannot run the compiler");
    drop(injection);
    estate.expect_recovery(server);
}

#[test]
fn a_server_that_has_lost_most_of_its_slots_stops_with_a_message() {
    let launch = Launch::new().set("pool.slots", 1).set("pool.cleaning", "teardown");
    let mut server = launch.start();
    let probe = server.probe();
    let Some(injection) = Injection::begin(&server, "mmap", "ENOMEM", &[]) else { return };
    probe.get("/").expect_error(503, "overloaded");
    drop(injection);
    assert_eq!(server.wait().code(), Some(1));
    server.await_log(&["must be started again", "over half of its slots"]);
    server.launch.start().function("default", "probe").expect_healthy();
}
