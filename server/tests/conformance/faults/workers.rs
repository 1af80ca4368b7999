//! What works for the server breaks: a compiler, a host call, or a worker.

use rustix::process::Signal;
use serde_json::json;

use super::estate::Estate;
use super::injection::Injection;
use crate::matrix::Target;
use crate::rig::{Inspected, Launch, eventually, guests, skip};

matrix!(a_panic_in_a_host_call_fails_only_its_request);

fn a_panic_in_a_host_call_fails_only_its_request(target: Target) {
    let server = target.launch().set("workers", 1).start();
    let (probe, other) = (server.probe(), server.tenant_with_probe("other", json!({})));
    let neighbours = [probe.hold("/hold"), other.hold("/hold")];
    // A library that we call panics if the kernel fails either of these.
    let (call, route) = if target.is_cgi() {
        ("getrandom", "/random?bytes=200000")
    } else {
        ("clock_getres", "/resolution")
    };
    let Some(injection) = Injection::begin(&server, call, "EIO", &[]) else { return };
    let answer = probe.get(route);
    drop(injection);
    if answer.status == 200 {
        return skip(
            "a panic in a host call",
            &format!("{call} needs no system call on this host"),
        );
    }
    let answer = answer.expect_error(500, "trap");
    server.await_log(&[answer.id(), "the host panicked"]);

    neighbours.into_iter().for_each(|neighbour| assert_eq!(neighbour.release().ok(), "intact\n"));
    probe.get(route).expect(200);
    probe.expect_healthy();
    server.await_busy_slots(0);
}

#[test]
fn a_worker_that_fails_stops_the_server_with_a_message() {
    let mut server = Launch::new().set("workers", 1).start();
    let estate = Estate::found(&server);
    // Reading a thread's CPU time takes a system call, which a worker counts on.
    let Some(injection) = Injection::begin(&server, "clock_gettime", "EIO", &[]) else { return };
    server.function("default", "probe").get("/compute?rounds=50000000");
    drop(injection);
    assert_eq!(server.wait().code(), Some(1));
    server.await_log(&["must be started again", "a worker has failed"]);
    estate.expect_whole(&server.launch.start());
}

#[test]
fn a_killed_compiler_or_verifier_fails_only_its_deploy() {
    let server = Launch::new().start();
    let estate = Estate::found(&server);
    let (path, artifact) = ("/v1/tenants/default/functions/probe", guests::read("hello-go"));
    for (command, doer) in
        [("internal-compile", "the compiler"), ("internal-verify", "the verifier")]
    {
        let artifact =
            if command == "internal-verify" { guests::read("spin") } else { artifact.clone() };
        let mut deploy =
            server.operator("PUT", path).header("Content-Length", artifact.len()).begin();
        deploy.write(artifact);
        let kill = |(pid, _): &(u32, String)| Inspected(*pid).signal(Signal::KILL);
        eventually("it is killed", || server.children(command).first().map(kill).is_some());
        deploy.response().expect_problem(500, &format!("{doer} failed (signal: 9"));
        estate.expect_whole(&server);
        eventually("the upload is removed", || server.files("tmp").is_empty());
    }
    server.deploy("default", "next", &guests::distinct(1, 0), json!({}));
    estate.expect_recovery(server);
}
