//! Starting, stopping and starting again.

use std::fs;
use std::net::TcpStream;

use rustix::process::Signal;
use serde_json::json;

use crate::matrix::Target;
use crate::rig::{Launch, berth, eventually, run};

matrix! {
    a_function_survives_a_clean_stop_and_a_kill,
    a_damaged_cache_is_rebuilt,
    shutdown_lets_running_requests_finish,
}

fn a_function_survives_a_clean_stop_and_a_kill(target: Target) {
    for signal in [Signal::TERM, Signal::INT, Signal::KILL] {
        let server = target.start();
        let (token, path) = (server.token.clone(), "/v1/tenants/acme/functions/probe");
        server.tenant_with_probe("acme", json!({"weight": 7}));
        server.admin("PATCH", path, r#"{"env": {"A": "1"}}"#).expect(200);

        let server = server.stop(signal).start();
        assert_eq!(server.token, token);
        assert_eq!(server.function("acme", "probe").get("/env").ok(), "A=1\n");
        assert_eq!(server.admin("GET", "/v1/tenants/acme", "").json()["weight"], 7);
        let next = server.admin("PATCH", path, "{}").expect(200).json();
        assert_eq!((&next["version"], &next["backend"]), (&json!(3), &json!(target.backend)));
    }
}

fn a_damaged_cache_is_rebuilt(target: Target) {
    /// The new content of a file, or none to remove it.
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let damages: [Damage; 4] = [
        |_| None,
        |_| Some(Vec::new()),
        |bytes| Some(bytes[..bytes.len() / 2].to_vec()),
        |mut bytes| {
            let middle = bytes.len() / 2;
            bytes[middle] ^= 1;
            Some(bytes)
        },
    ];
    let mut server = target.start();
    for damage in damages {
        let files = server.cache_files();
        assert!(!files.is_empty());
        let launch = server.stop(Signal::TERM);
        let damaged: Vec<_> = files.iter().map(|file| damage(fs::read(file).unwrap())).collect();
        for (file, bytes) in files.iter().zip(&damaged) {
            match bytes {
                Some(bytes) => fs::write(file, bytes).unwrap(),
                None => fs::remove_file(file).unwrap(),
            }
        }
        server = launch.start();
        assert_eq!(server.function("default", "hello").get("/").ok(), "Hello from Berth!\n");
        // One wrong bit may do no visible harm, so check that it was noticed.
        for (file, bytes) in files.iter().zip(damaged) {
            assert!(fs::read(file).ok() != bytes, "{} is still damaged", file.display());
        }
    }
}

fn shutdown_lets_running_requests_finish(target: Target) {
    let mut server = target.launch().set("shutdown_ms", 200_000).start();
    let probe = server.probe();
    let held = probe.hold("/hold");
    // An idle connection must not hold the shutdown up.
    let mut idle = probe.request("GET", "/").begin();
    idle.response().expect(200);

    server.signal(Signal::TERM);
    eventually("/readyz says 503", || server.anonymous("GET", "/readyz").send().status == 503);
    server.anonymous("GET", "/healthz").send().expect(200);
    eventually("new connections are refused", || TcpStream::connect(server.address).is_err());

    assert_eq!(held.release().ok(), "intact\n");
    assert!(server.wait().success());
    assert!(!server.launch.data().join("server.json").exists());
}

#[test]
fn shutdown_waits_for_work_that_follows_a_response() {
    let mut server = Launch::new().start();
    let response = server.probe().get("/afterwards?ms=1000").expect(200);
    server.signal(Signal::TERM);
    assert!(server.wait().success());
    assert!(server.logged(&[response.id(), "finished afterwards"]).is_some());
}

#[test]
fn shutdown_gives_up_at_its_deadline() {
    let mut server = Launch::new().set("shutdown_ms", 300).start();
    let probe = server.probe();
    let stuck = [probe.hold("/hold"), probe.occupy("/spin?announce=true")];
    server.signal(Signal::TERM);
    assert!(server.wait().success());
    for held in stuck {
        assert!(!held.rest().whole);
    }
}

#[test]
fn during_its_delay_a_server_is_not_ready_but_accepts_until_a_second_signal() {
    // The deadline for draining does not run during the delay.
    let mut server =
        Launch::new().set("shutdown_delay_ms", 3_600_000).set("shutdown_ms", 0).start();
    let probe = server.probe();
    server.signal(Signal::TERM);
    eventually("/readyz says 503", || server.anonymous("GET", "/readyz").send().status == 503);
    server.anonymous("GET", "/healthz").send().expect(200);
    probe.get("/sleep?ms=100").expect(200);
    let held = probe.hold("/hold");

    server.signal(Signal::TERM);
    assert!(server.wait().success());
    assert!(!held.rest().whole);
}

#[test]
fn after_its_delay_a_server_drains_and_exits() {
    let launch = Launch::new().set("shutdown_delay_ms", 200).set("shutdown_ms", 200_000);
    let mut server = launch.start();
    let held = server.probe().hold("/hold");
    server.signal(Signal::TERM);
    eventually("new connections are refused", || TcpStream::connect(server.address).is_err());
    assert_eq!(held.release().ok(), "intact\n");
    assert!(server.wait().success());
}

#[test]
fn a_first_start_serves_a_hello_and_prints_where() {
    let server = Launch::new().start();
    assert_eq!(server.function("default", "hello").get("/").ok(), "Hello from Berth!\n");
    eventually("the URLs are printed", || {
        let printed = fs::read_to_string(server.launch.home().join("stdout")).unwrap();
        let ports = [server.address, server.admin_address].map(|at| format!(":{}", at.port()));
        printed.contains("hello") && ports.iter().all(|port| printed.contains(port))
    });
}

#[test]
fn a_restart_does_not_bring_the_built_in_hello_back() {
    let server = Launch::new().start();
    server.deploy("default", "hello", &server.probe_artifact(), json!({}));
    let server = server.stop(Signal::TERM).start();
    assert_eq!(server.function("default", "hello").get("/").ok(), "Hello from the probe!\n");
}

#[test]
fn a_second_server_cannot_take_a_data_folder_or_a_port_in_use() {
    let server = Launch::new().start();
    let ready = || fs::read(server.launch.data().join("server.json")).unwrap();
    let before = ready();

    let mut second = berth(server.launch.home());
    second.args(["serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--data", "data"]);
    let output = run(&mut second);
    assert!(!output.success && output.stderr.contains("data"), "{output:?}");
    assert_eq!(ready(), before);

    let address = server.address.to_string();
    let said = Launch::new().arg("--addr").arg(&address).refusal();
    assert!(said.contains(&address), "{said}");
    server.function("default", "hello").get("/").expect(200);
}

#[test]
fn a_start_removes_only_its_own_unfinished_files() {
    let server = Launch::new().start();
    let _upload = server.begin_upload(&server.token, "/v1/tenants/default/functions/cut");
    fs::write(server.launch.data().join("tmp/notes.txt"), "mine").unwrap();
    assert_eq!(server.files("tmp").len(), 2);
    assert_eq!(server.stop(Signal::KILL).start().files("tmp"), ["notes.txt"]);
}
