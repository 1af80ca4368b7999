//! One function calling another of its tenant, and functions that only those may call.

use serde_json::{Value, json};

use crate::destinations::fetch;
use crate::matrix::Target;
use crate::rig::{Function, Launch, MIB, Server, guests};

matrix!(a_call_streams_both_ways_and_never_looks_whole_when_it_is_not);

/// The probe as a component, which can make calls, under this name.
fn component(server: &Server, name: &str, settings: Value) -> Function {
    server.deploy("default", name, &guests::read("probe"), settings)
}

/// The path with which the probe calls `url`.
fn calling(url: &str) -> String {
    let spell = |byte: u8| {
        if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") }
    };
    format!("/request?url={}", url.bytes().map(spell).collect::<String>())
}

fn a_call_streams_both_ways_and_never_looks_whole_when_it_is_not(target: Target) {
    let server = target.start();
    let calls = if target.is_cgi() { "probe" } else { target.probe };
    let settings = if target.is_native() { json!({"backend": "packed"}) } else { json!({}) };
    let (caller, _callee) =
        (server.deploy("default", "caller", &guests::read(calls), settings), server.probe());
    assert_eq!(fetch(&caller, "http://probe.internal/count&times=3"), "200 2 1\n".repeat(3));
    assert_eq!(fetch(&caller, "http://PROBE.spin.internal:80/count"), "200 2 1\n");
    // Each is more than the host may hold for a guest.
    let bytes = 20 * MIB;
    assert_eq!(
        fetch(&caller, &format!("http://probe.internal/drain&bytes={bytes}")),
        format!("200 9 {bytes}\n")
    );
    assert!(
        fetch(&caller, &format!("http://probe.internal/echo&bytes={bytes}"))
            .starts_with(&format!("200 {bytes} "))
    );

    let unread = fetch(&caller, &format!("http://probe.internal/count&bytes={bytes}"));
    assert_eq!(unread, "200 2 1\n");

    assert!(fetch(&caller, "http://probe.internal/trap").starts_with("500 "));
    let cut = caller.get(&calling("http://probe.internal/unfinished?code=200&body=start")).ok();
    assert!(cut.starts_with("error") || cut.starts_with('5'), "{cut}");
    server.await_busy_slots(0);
}

#[test]
fn a_private_function_is_for_its_own_tenants_functions_alone() {
    let server = Launch::new().start();
    let (caller, hidden) = (
        component(&server, "caller", json!({})),
        component(&server, "hidden", json!({"private": true})),
    );
    let stranger = server.tenant_with_probe("stranger", json!({}));
    let missing = server.function("default", "missing").get("/").expect_error(404, "no-route");
    assert_eq!(hidden.get("/").expect_error(404, "no-route").text(), missing.text());
    for (host, path) in [("localhost", "/default/hidden/"), ("hidden.internal", "/")] {
        server
            .request("GET", host, path)
            .header("berth-caller", "caller")
            .send()
            .expect_error(404, "no-route");
    }
    assert!(fetch(&stranger, "http://hidden.internal/count").starts_with("404 "));
    assert_eq!(
        fetch(&stranger, "http://hidden.default.internal/count"),
        "error ErrorCode::HttpRequestDenied\n"
    );
    assert_eq!(fetch(&caller, "http://hidden.internal/count"), "200 2 1\n");
    let seen = fetch(&caller, "http://hidden.internal/a");
    assert!(
        seen.contains(":target: /a :authority: hidden.internal")
            && seen.contains("berth-caller: caller"),
        "{seen}"
    );

    server.admin("PATCH", "/v1/tenants/default", r#"{"domains": ["a.example"]}"#).expect(200);
    server
        .admin("PATCH", "/v1/tenants/default/functions/hidden", r#"{"routes": ["a.example"]}"#)
        .expect_problem(400, "private");
}

#[test]
fn a_chain_ends_at_its_depth() {
    let server = Launch::new().set("limits.call_depth", 3).start();
    let probe = server.probe();
    let chain = |calls| {
        (0..calls)
            .fold("/count".to_owned(), |path, _| calling(&format!("http://probe.internal{path}")))
    };
    assert!(probe.get(&chain(3)).ok().ends_with("200 2 1\n"));
    assert!(probe.get(&chain(4)).ok().contains(" 508 "));
    server.await_log(&["probe.internal was refused", "limits.call_depth"]);
    assert!(
        fetch(&probe, "http://probe.internal/count&times=51")
            .ends_with("200 2 1\nerror ErrorCode::ConnectionLimitReached\n")
    );
}

#[test]
fn a_callee_ends_with_its_callers_time_or_its_callers_client() {
    let server = Launch::new().start();
    let (hasty, patient) =
        (component(&server, "hasty", json!({"limits": {"wall_ms": 1000}})), server.probe());
    // It has answered, so nothing but the deadline stops it.
    assert_eq!(
        hasty.get(&calling("http://probe.internal/afterwards?ms=200000")).ok(),
        "200 9 answered\n"
    );
    server.await_log(&["function=probe", "its caller's time ran out"]);
    server.await_busy_slots(0);

    for path in ["/spin", "/sleep?ms=200000", "/sleep?ms=200000&announce=true"] {
        let held = patient
            .occupy(&format!("{}&announce=true", calling(&format!("http://probe.internal{path}"))));
        server.await_busy_slots(2);
        drop(held);
        server.await_busy_slots(0);
    }
}

#[test]
fn callers_that_hold_every_slot_do_not_deadlock() {
    let server = Launch::new().set("pool.slots", 1).set("scheduler.queue_ms", 200).start();
    let probe = server.probe();
    assert!(fetch(&probe, "http://probe.internal/count").starts_with("503 "));
    probe.expect_healthy();
}
