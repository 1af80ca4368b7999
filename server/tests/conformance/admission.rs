//! Who gets a slot: quotas answer 429, and a full server queues for a while and then answers 503.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::matrix::Target;
use crate::rig::{Function, Held, Response, eventually};

matrix! {
    a_function_is_held_to_its_concurrency,
    a_tenant_is_held_to_its_concurrency_across_functions,
    a_tenant_is_held_to_its_request_rate,
    a_tenant_is_held_to_its_resident_memory,
    the_server_is_held_to_its_memory_budget,
    more_slow_requests_than_slots_queue_and_then_get_503,
    a_wait_for_a_slot_ends_at_the_deadline,
    a_client_that_hangs_up_leaves_the_queue,
    one_tenants_sleepers_cannot_take_every_slot,
}

/// Keeps about 3 MiB of written memory alive.
const HOLD_MEMORY: &str = "/hold?mask=1&grow=24";

/// Holds requests until one is refused, which must happen before there are `most`.
#[track_caller]
fn hold_until_refused(function: &Function, target: &str, most: usize) -> (Vec<Held>, Response) {
    let mut held = Vec::new();
    loop {
        match function.try_hold(target) {
            Ok(one) => held.push(one),
            Err(refusal) => return (held, refusal),
        }
        assert!(held.len() < most, "all of {most} requests were admitted");
    }
}

#[track_caller]
fn await_recovery(function: &Function) {
    eventually("a request is served again", || function.get("/").status == 200);
}

fn a_function_is_held_to_its_concurrency(target: Target) {
    let server = target.start();
    let probe = server.probe_with(json!({"limits": {"concurrency": 3}}));
    let (mut held, refusal) = hold_until_refused(&probe, "/hold", 4);
    assert_eq!(held.len(), 3);
    refusal.expect_error(429, "tenant-quota");
    server.function("default", "hello").get("/").expect(200);

    held.pop().unwrap().release().expect(200);
    await_recovery(&probe);
}

fn a_tenant_is_held_to_its_concurrency_across_functions(target: Target) {
    let server = target.start();
    let first = server.tenant_with_probe("acme", json!({"quotas": {"concurrency": 2}}));
    let second = server.deploy("acme", "second", &server.probe_artifact(), json!({}));
    let held = [first.hold("/hold"), second.hold("/hold")];
    first.get("/").expect_error(429, "tenant-quota");
    second.get("/").expect_error(429, "tenant-quota");
    server.function("default", "hello").get("/").expect(200);

    // A new quota applies at once, and remembers the requests that are running.
    server.admin("PUT", "/v1/tenants/acme", r#"{"quotas": {"concurrency": 3}}"#).expect(200);
    let third = first.hold("/hold");
    first.get("/").expect_error(429, "tenant-quota");

    drop((held, third));
    await_recovery(&first);
}

fn a_tenant_is_held_to_its_request_rate(target: Target) {
    let server = target.start();
    let probe = server.tenant_with_probe("acme", json!({"quotas": {"requests_per_s": 2}}));
    let start = Instant::now();
    let (served, refused): (Vec<_>, Vec<_>) =
        (0..40).map(|_| probe.get("/")).partition(|response| response.status == 200);
    // A slower machine is allowed more. The rest is a burst of up to a second's worth.
    let allowed = 2 * (start.elapsed().as_secs() + 2);
    assert!((1..=allowed).contains(&(served.len() as u64)), "{} were served", served.len());
    for response in refused {
        response.expect_error(429, "tenant-quota");
    }
    server.function("default", "hello").get("/").expect(200);
    await_recovery(&probe);
}

fn a_tenant_is_held_to_its_resident_memory(target: Target) {
    let server = target.start();
    let probe = server.tenant_with_probe("acme", json!({"quotas": {"resident_mib": 16}}));
    let (held, refusal) = hold_until_refused(&probe, HOLD_MEMORY, 12);
    assert!(held.len() >= 2, "only {} were admitted", held.len());
    refusal.expect_error(429, "tenant-quota");
    server.probe().hold(HOLD_MEMORY).release().expect(200);

    drop(held);
    await_recovery(&probe);
}

fn the_server_is_held_to_its_memory_budget(target: Target) {
    let server = target.launch().set("pool.memory_mib", 32).set("scheduler.queue_ms", 1000).start();
    let probe = server.probe();
    let (held, refusal) = hold_until_refused(&probe, HOLD_MEMORY, 20);
    assert!(held.len() >= 2, "only {} were admitted", held.len());
    refusal.expect_error(503, "overloaded");
    assert!(server.metric("berth_memory_bytes", &[]) >= 4e6);

    drop(held);
    await_recovery(&probe);
}

fn more_slow_requests_than_slots_queue_and_then_get_503(target: Target) {
    let server = target.launch().set("pool.slots", 1).set("scheduler.queue", 4).start();
    let probe = server.probe();
    let held = probe.hold("/hold");
    // One tenant gets three quarters of the queue.
    let queued = [(); 3].map(|()| probe.request("GET", "/count").begin());
    server.await_metric("berth_queued_requests", &[], 3);

    // At once: the deadline is further off than this client waits.
    let mut excess = probe.request("GET", "/count").begin();
    excess.socket().set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    excess.response().expect_error(503, "overloaded");

    held.release().expect(200);
    for mut connection in queued {
        assert_eq!(connection.response().ok(), "1\n");
    }
    server.await_metric("berth_queued_requests", &[], 0);
}

fn a_wait_for_a_slot_ends_at_the_deadline(target: Target) {
    let server = target.launch().set("pool.slots", 1).set("scheduler.queue_ms", 1000).start();
    let probe = server.probe();
    let held = probe.hold("/hold");
    let start = Instant::now();
    probe.get("/").expect_error(503, "overloaded");
    assert!(start.elapsed() >= Duration::from_secs(1));
    held.release().expect(200);
    await_recovery(&probe);
}

fn a_client_that_hangs_up_leaves_the_queue(target: Target) {
    let server = target.launch().set("pool.slots", 1).start();
    let probe = server.probe();
    let held = probe.hold("/hold");
    let queued = probe.request("GET", "/sleep?ms=200000").begin();
    server.await_metric("berth_queued_requests", &[], 1);
    drop(queued);
    server.await_metric("berth_queued_requests", &[], 0);
    held.release().expect(200);
    probe.expect_healthy();
}

fn one_tenants_sleepers_cannot_take_every_slot(target: Target) {
    let server = target.launch().set("pool.slots", 8).start();
    let greedy = server.tenant_with_probe("greedy", json!({}));
    let modest = server.tenant_with_probe("modest", json!({}));
    let _sleepers = [(); 12].map(|()| greedy.request("GET", "/sleep?ms=200000").begin());
    server.await_busy_slots(6);
    server.await_metric("berth_queued_requests", &[], 6);
    for _ in 0..5 {
        modest.expect_healthy();
    }
}
