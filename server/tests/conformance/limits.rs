//! A guest that wants too much of anything gets its error, and harms no one.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::matrix::Target;
use crate::rig::{KIB, MIB, guests};

matrix! {
    a_sleep_ends_at_the_wall_limit,
    a_loop_ends_at_the_wall_limit,
    a_stalled_upload_ends_at_the_wall_limit,
    a_limit_reached_after_the_head_breaks_the_transfer,
    a_loop_ends_at_the_cpu_limit,
    sleep_does_not_count_against_the_cpu_limit,
    memory_grows_to_the_limit_and_no_further,
    hoarding_memory_is_a_memory_limit,
    endless_recursion_is_a_trap,
}

matrix! { components:
    a_start_function_is_under_the_same_limits,
    recursion_inside_a_host_call_is_a_trap,
    hoarding_handles_is_a_trap,
    hoarding_host_memory_is_a_memory_limit,
    one_field_map_is_bounded,
    one_host_call_is_bounded,
}

fn a_sleep_ends_at_the_wall_limit(target: Target) {
    let server = target.start();
    let probe = server.probe_with(json!({"limits": {"wall_ms": 1000}}));
    let start = Instant::now();
    probe.get("/sleep?ms=10000").expect_error(504, "wall-limit");
    let waited = start.elapsed();
    assert!((Duration::from_secs(1)..Duration::from_secs(10)).contains(&waited), "{waited:?}");
    server.await_busy_slots(0);
}

fn a_loop_ends_at_the_wall_limit(target: Target) {
    let server = target.start();
    let probe = server.probe_with(json!({"limits": {"wall_ms": 300}}));
    probe.get("/spin").expect_error(504, "wall-limit");
    server.await_busy_slots(0);
}

fn a_stalled_upload_ends_at_the_wall_limit(target: Target) {
    let server = target.start();
    let probe = server.probe_with(json!({"limits": {"wall_ms": 300}}));
    probe.request("POST", "/drain").chunked().send().expect_error(504, "wall-limit");
    server.await_busy_slots(0);
}

fn a_limit_reached_after_the_head_breaks_the_transfer(target: Target) {
    let server = target.start();
    let probe = server.probe_with(json!({"limits": {"cpu_ms": 300, "wall_ms": 2000}}));
    for target in ["/spin?announce=true", "/sleep?ms=200000&announce=true"] {
        let response = probe.occupy(target).rest();
        assert!(!response.whole, "{target} gave {response:?}");
    }
}

fn a_loop_ends_at_the_cpu_limit(target: Target) {
    let server = target.start();
    let probe = server.probe_with(json!({"limits": {"cpu_ms": 200}}));
    for target in ["/spin", "/spin-in-host"] {
        let start = Instant::now();
        probe.get(target).expect_error(504, "cpu-limit");
        assert!(start.elapsed() >= Duration::from_millis(200));
    }
    probe.expect_healthy();
}

fn sleep_does_not_count_against_the_cpu_limit(target: Target) {
    let server = target.start();
    let probe = server.probe_with(json!({"limits": {"cpu_ms": 300}}));
    assert_eq!(probe.get("/sleep?ms=700").ok(), "slept\n");
}

fn a_start_function_is_under_the_same_limits(target: Target) {
    let server = target.start();
    for (body, status, kind) in
        [("", 500, "no-response"), ("unreachable", 500, "trap"), ("(loop br 0)", 504, "cpu-limit")]
    {
        let fields = format!("(memory 1) (func $start {body}) (start $start)");
        let artifact = guests::silent_component("", &fields);
        let settings = json!({"limits": {"cpu_ms": 200}});
        server.deploy("default", kind, &artifact, settings).get("/").expect_error(status, kind);
    }
    server.await_busy_slots(0);
}

fn memory_grows_to_the_limit_and_no_further(target: Target) {
    let server = target.start();
    for memory_mib in [5, 128, 1024] {
        let probe = server.probe_with(json!({"limits": {"memory_mib": memory_mib}}));
        let grow = |pages: u32| probe.get(&format!("/grow?pages={pages}")).ok();
        let most = memory_mib * 16 - target.reserved_pages();
        assert_eq!(grow(most), "grown\n");
        // A guest that copes with the refusal has not failed.
        assert_eq!(grow(most + 1), "refused\n");
        assert_eq!(grow(65_536), "refused\n");
    }
}

fn hoarding_memory_is_a_memory_limit(target: Target) {
    let server = target.start();
    let probe = server.probe_with(json!({"limits": {"memory_mib": 32}}));
    probe.get("/hoard-memory").expect_error(500, "memory-limit");
    // The refusal is forgotten with the request.
    probe.get("/trap").expect_error(500, "trap");
    probe.expect_healthy();
}

fn endless_recursion_is_a_trap(target: Target) {
    for without in [json!([]), json!(["guard-markers"])] {
        let server = target.launch().set("pool.without", without).start();
        let probe = server.probe();
        probe.get("/recurse?depth=1000").expect(200);
        probe.get("/recurse?depth=1000000000").expect_error(500, "trap");
        probe.get("/recurse?depth=1000").expect(200);
    }
}

/// The guest fills its stack, and then recurses again in the allocator that a host call runs.
fn recursion_inside_a_host_call_is_a_trap(target: Target) {
    let imports = r#"
        (import "wasi:random/random@0.2.0" (instance $random
            (export "get-random-bytes" (func (param "len" u64) (result (list u8))))))
        (core module $allocator
            (memory (export "memory") 1)
            (global $armed (export "armed") (mut i32) (i32.const 0))
            (func $sink (call $sink))
            (func (export "realloc") (param i32 i32 i32 i32) (result i32)
                (if (global.get $armed) (then (call $sink))) (i32.const 64)))
        (core instance $allocator (instantiate $allocator))
        (core func $bytes (canon lower (func $random "get-random-bytes")
            (memory (core memory $allocator "memory")) (realloc (core func $allocator "realloc"))))
        (core module $diver
            (import "host" "bytes" (func $bytes (param i64 i32)))
            (import "allocator" "armed" (global $armed (mut i32)))
            (func $dive (param i32)
                (if (local.get 0)
                    (then (call $dive (i32.sub (local.get 0) (i32.const 1))))
                    (else (global.set $armed (i32.const 1)) (call $bytes (i64.const 1) (i32.const 0)))))
            (func $start (call $dive (i32.const DEPTH)))
            (start $start))
        (core instance (instantiate $diver
            (with "host" (instance (export "bytes" (func $bytes))))
            (with "allocator" (instance $allocator))))"#;
    let server = target.start();
    // The size of a frame is the compiler's choice, so look for the deepest dive that reaches the call.
    let (mut reaches, mut fails) = (0, 40_000);
    while fails - reaches > 8 {
        let depth: u32 = u32::midpoint(reaches, fails);
        let artifact = guests::silent_component(&imports.replace("DEPTH", &depth.to_string()), "");
        let response = server.deploy("default", "dive", &artifact, json!({})).get("/");
        let logged = server.await_log(&[response.expect_error(500, "trap").id()]);
        *if logged.contains("sink") { &mut reaches } else { &mut fails } = depth;
    }
    assert!(reaches > 1000 && fails < 40_000, "{reaches} {fails}");
}

fn hoarding_handles_is_a_trap(target: Target) {
    let server = target.start();
    let probe = server.probe();
    assert_eq!(probe.get("/hoard-handles?count=4000").ok(), "4000\n");
    probe.get("/hoard-handles?count=4097").expect_error(500, "trap");
    probe.expect_healthy();
}

fn hoarding_host_memory_is_a_memory_limit(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let hoard = |rest: &str| probe.get(&format!("/hoard-fields?bytes={}&{rest}", 32 * KIB));
    assert_eq!(hoard("count=256").ok(), "accepted\n");
    hoard("count=513").expect_error(500, "memory-limit");
    // The limit is on what is held, not on what has passed through.
    assert_eq!(hoard("count=1024&keep=false").ok(), "accepted\n");
}

fn one_field_map_is_bounded(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let fill = |bytes: usize| probe.get(&format!("/hoard-fields?count=1&bytes={bytes}"));
    assert_eq!(fill(60 * KIB).ok(), "accepted\n");
    let over = fill(64 * KIB + 1);
    // WASI 0.2 has no error for a map that is too large, so a trap is as right as a refusal.
    if over.text() != "refused\n" {
        over.expect_error(500, "trap");
    }
}

fn one_host_call_is_bounded(target: Target) {
    let server = target.start();
    let probe = server.probe();
    probe.get(&format!("/random?bytes={}", 256 * KIB)).expect(200);
    probe.get(&format!("/random?bytes={}", 256 * KIB + 1)).expect_error(500, "trap");
    probe.get(&format!("/big-call?bytes={}", MIB - KIB)).expect(200);
    probe.get(&format!("/big-call?bytes={}", MIB + 1)).expect_error(500, "trap");
}
