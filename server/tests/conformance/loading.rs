//! Functions are loaded when they are used, evicted when they are not, and recompiled after an upgrade.

use std::fs;

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::Signal;
use serde_json::json;

use crate::rig::{Launch, MIB, Server, eventually, guests};

const LOADED: &str = "berth_loaded_programs";
const LOADED_BYTES: &str = "berth_loaded_bytes";

fn deploy(server: &Server, names: &[&str]) {
    for (seed, name) in (0..).zip(names) {
        server.deploy("default", name, &guests::distinct(seed, 0), json!({}));
    }
}

fn call(server: &Server, name: &str) {
    server.function("default", name).get("/").expect_error(500, "no-response");
}

#[test]
fn a_start_loads_nothing_and_an_idle_function_is_evicted() {
    let server = Launch::new().start();
    deploy(&server, &["a", "b"]);
    let server = server.restart();
    assert_eq!(server.metric(LOADED, &[]), 0.0);
    call(&server, "a");
    assert_eq!(server.metric(LOADED, &[]), 1.0);

    let server = server.stop(Signal::TERM).set("code.idle_s", 1).start();
    let probe = server.probe();
    let held = probe.hold("/hold");
    server.await_metric(LOADED, &[], 0);
    assert_eq!(held.release().ok(), "intact\n");
    probe.expect_healthy();
}

#[test]
fn more_functions_than_may_be_loaded_all_serve() {
    let server = Launch::new().set("code.loaded", 3).start();
    let names = ["a", "b", "c", "d", "e", "f"];
    deploy(&server, &names);
    std::thread::scope(|scope| {
        for name in names {
            scope.spawn(|| (0..20).for_each(|_| call(&server, name)));
        }
    });
    assert!((1.0..=3.0).contains(&server.metric(LOADED, &[])));

    // Room for two probes, whatever the probe's size.
    let server = server.stop(Signal::TERM).set("code.loaded", 100).start();
    server.deploy("default", "a", &server.probe_artifact(), json!({})).expect_healthy();
    let loaded =
        |server: &Server| server.metric(LOADED_BYTES, &[]).to_string().parse::<usize>().unwrap();
    let room_mib = (loaded(&server) * 2).div_ceil(MIB);
    let server = server.stop(Signal::TERM).set("code.loaded_mib", room_mib).start();
    for name in names {
        server.deploy("default", name, &server.probe_artifact(), json!({})).expect_healthy();
    }
    assert!((1..=room_mib * MIB).contains(&loaded(&server)));
}

#[test]
fn after_an_upgrade_the_busiest_come_back_first_and_readiness_waits_for_them() {
    let server = Launch::new().start();
    deploy(&server, &["unused", "quiet", "busy", "middling"]);
    for (name, requests) in [("quiet", 1), ("busy", 30), ("middling", 10)] {
        (0..requests).for_each(|_| call(&server, name));
    }
    let artifact = |name: &str| {
        let function =
            server.admin("GET", &format!("/v1/tenants/default/functions/{name}"), "").json();
        server
            .launch
            .data()
            .join("artifacts")
            .join(&function["digest"].as_str().unwrap()["sha256:".len()..])
    };
    let (paths, cache) = (["quiet", "unused"].map(artifact), server.files("cache"));

    // An upgrade gives every entry another name. A pipe in place of an artifact holds its compile up.
    let launch = server.stop(Signal::TERM);
    for name in &cache {
        let entry = launch.data().join("cache").join(name);
        fs::rename(&entry, entry.with_extension("older")).unwrap();
    }
    for path in &paths {
        fs::remove_file(path).unwrap();
        mkfifoat(CWD, path, Mode::RWXU).unwrap();
    }
    let server = launch.start();
    let ready = || server.anonymous("GET", "/readyz").send().status;
    server.await_log(&["recompiling", "quiet"]);
    assert_eq!(ready(), 503);
    call(&server, "busy");

    // Neither a function that cannot come back nor one that nobody was using keeps it waiting.
    fs::write(&paths[0], "").unwrap();
    eventually("it is ready", || ready() == 200);
    server.await_log(&["recompiling", "unused"]);
    fs::write(&paths[1], "").unwrap();
    server.await_log(&["recompiling", "hello"]);
    let log = server.log();
    let order: Vec<_> = log
        .lines()
        .filter(|line| line.contains("recompiling"))
        .map(|line| line.rsplit('=').next().unwrap())
        .collect();
    assert_eq!(order[..3], ["busy", "middling", "quiet"]);
    eventually("the unused one is compiled", || server.files("cache").len() == cache.len() + 3);
    assert_eq!(server.metric(LOADED, &[]), 2.0);
}

#[test]
fn a_damaged_artifact_is_never_run_and_a_redeploy_mends_it() {
    let server = Launch::new().start();
    deploy(&server, &["a"]);
    let launch = server.stop(Signal::TERM);
    fs::remove_dir_all(launch.data().join("cache")).unwrap();
    for file in fs::read_dir(launch.data().join("artifacts")).unwrap() {
        fs::write(file.unwrap().path(), guests::read("hello-rust")).unwrap();
    }
    let server = launch.start();
    server.function("default", "a").get("/").expect_error(503, "overloaded");
    server.await_log(&["damaged"]);
    server.admin("PUT", "/v1/tenants/default/functions/a", guests::distinct(0, 0)).expect(201);
    call(&server, "a");
}
