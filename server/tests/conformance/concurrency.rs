//! What is particular to WASI 0.3: streams between the host's ends, and calls that overlap or block.

use serde_json::json;

use crate::matrix::Target;
use crate::rewind::can_rewind;
use crate::rig::{Archive, Launch, MIB, guests, pattern};

matrix! {
    [http_0_3]:
    a_body_that_the_guest_never_touches_outlasts_its_task,
    work_with_no_guest_code_in_it_is_preempted_and_charged,
    blocking_and_streams_are_bounded,
    overlapping_and_cancelled_calls_keep_the_scratch_quota,
    only_an_instance_with_nothing_left_in_its_event_loop_is_rewound,
    a_body_that_was_begun_is_passed_on_whole,
}

fn a_body_that_the_guest_never_touches_outlasts_its_task(target: Target) {
    let (server, large) = (target.start(), pattern(20 * MIB));
    let probe = server.probe_with_assets(&Archive::new().file("large", &large).tar(), json!({}));
    assert!(probe.get("/send-file?path=/assets/large").expect(200).body == large);
    assert!(
        probe.post("/proxy?authority=probe.internal&path=/echo", &large).expect(200).body == large
    );
    server.await_busy_slots(0);
    // Each holds one of the request's 256 files while it waits, and a few are over at once.
    let answered = probe.get("/look-at-once?path=large&times=3000").ok();
    assert!((256..3000).contains(&answered.trim().parse().unwrap()), "{answered}");
}

fn work_with_no_guest_code_in_it_is_preempted_and_charged(target: Target) {
    let server = target.launch().set("workers", 1).start();
    let archive = Archive::new().file("large", vec![0; 64 * MIB]).gzip();
    let probe = server.probe_with_assets(&archive, json!({"limits": {"cpu_ms": 300}}));
    probe.get("/yield").expect_error(504, "cpu-limit");
    // Left to itself, this would copy 12 GiB and then sleep until its wall limit.
    let pumping = probe.occupy("/pump?path=/assets/large&times=200");
    probe.expect_healthy();
    assert!(!pumping.rest().whole);
    server.await_metric("berth_requests_total", &[("outcome", "cpu-limit")], 2);
}

fn blocking_and_streams_are_bounded(target: Target) {
    let server = target.start();
    let probe = server.probe();
    assert_eq!(probe.get("/block?times=50").ok(), "slept\n");
    assert_eq!(probe.get("/hoard-streams?count=1000").ok(), "1000\n");
    probe.get("/hoard-streams?count=100000").expect_error(500, "trap");
    probe.expect_healthy();
}

fn overlapping_and_cancelled_calls_keep_the_scratch_quota(target: Target) {
    let server = target.start();
    let probe = server.probe_with(json!({"limits": {"scratch_mib": 8, "cpu_ms": 10_000}}));
    assert_eq!(probe.get(&format!("/race-the-quota?bytes={}", 8 * MIB)).ok(), "0\n");
}

fn a_body_that_was_begun_is_passed_on_whole(target: Target) {
    let server = target.start();
    let probe = server.probe();
    for body in [pattern(10), pattern(3 * MIB)] {
        assert!(probe.post("/skip?bytes=4", &body).expect(200).body == body[4..]);
    }
}

fn only_an_instance_with_nothing_left_in_its_event_loop_is_rewound(target: Target) {
    if !can_rewind() {
        return;
    }
    let server = target.launch().set("workers", 1).set("pool.slots", 1).start();
    let probe = server.probe();
    let resets = |method, reason, count| {
        server.await_metric(
            "berth_function_resets_total",
            &[("method", method), ("reason", reason)],
            count,
        );
    };
    let numbers = probe.get("/number-streams").ok();
    for (round, left) in (1..).zip(["stream", "pipe", "future"]) {
        assert_eq!(probe.get(&format!("/leave?what={left}")).ok(), "left\n");
        resets("new-instance", "handles", round);
        // These free their handles in an order of their own, block, and give calls up.
        for path in ["/hoard-streams?count=50", "/block?times=2", "/leave?what=cancelled"] {
            probe.get(path).expect(200);
            assert_eq!(probe.get("/number-streams").ok(), numbers);
        }
        resets("rewind", "none", 1 + 6 * round);
    }
    let counter = guests::silent_component("(core func (canon backpressure.inc))", "");
    let deployed = server.admin("PUT", "/v1/tenants/default/functions/counter", counter);
    assert_eq!(deployed.expect(201).json()["reset"]["obstacle"]["reason"], "backpressure");
}

#[test]
fn asynchronous_calls_between_a_components_parts_are_refused() {
    let parts = r#"
        (component $part
            (core module $code (func (export "run")))
            (core instance $code (instantiate $code))
            (func (export "run") async (canon lift (core func $code "run"))))
        (instance $part (instantiate $part))
        (component $caller
            (import "run" (func $run async))
            (core func $run (canon lower (func $run) async))
            (core module $code (import "" "run" (func (result i32))))
            (core instance (instantiate $code (with "" (instance (export "run" (func $run)))))))
        (instance (instantiate $caller (with "run" (func $part "run"))))"#;
    let (server, artifact) = (Launch::new().start(), guests::silent_component(parts, ""));
    let refusal = server.admin("PUT", "/v1/tenants/default/functions/parts", artifact);
    refusal.expect_problem(422, "calls another asynchronously");
}

#[test]
fn a_component_with_a_0_2_handler_may_import_0_3() {
    let server = Launch::new().start();
    let deploy = |version| {
        let import = format!(
            r#"(import "wasi:random/random@{version}" (instance (export "get-random-u64" (func (result u64)))))"#
        );
        server.admin(
            "PUT",
            "/v1/tenants/default/functions/mixed",
            guests::silent_component(&import, ""),
        )
    };
    deploy("0.3.2").expect(201);
    server.function("default", "mixed").get("/").expect_error(500, "no-response");
    deploy("0.3.0-rc-2026-01-06").expect_problem(422, "wasi:random/random@0.3.0-rc-2026-01-06");
}
