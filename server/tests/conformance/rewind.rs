//! Which functions are rewound, and how the API and the metrics say so.

use std::collections::BTreeSet;

use berth_pool::{Feature, Kernel};
use serde_json::{Value, json};

use crate::matrix::Target;
use crate::rig::{Launch, Server, guests, skip};

const PROBE: &str = "/v1/tenants/default/functions/probe";

matrix!(wasm:
    a_guest_that_prints_is_rewound_and_gets_new_seeds,
    a_failure_falls_back_once_and_is_reported
);

/// Says whether this host can, and if not, that a check is skipped.
pub fn can_rewind() -> bool {
    let can = Kernel::probe(&[]).has(Feature::PagemapScan);
    if !can {
        skip("rewind", "this kernel lacks PAGEMAP_SCAN (Linux 6.7)");
    }
    can
}

fn reset(server: &Server, function: &str) -> Value {
    server.admin("GET", function, "").expect(200).json()["reset"].take()
}

fn await_resets(server: &Server, method: &str, reason: &str, count: u32) {
    for family in ["berth_sandbox_resets_total", "berth_function_resets_total"] {
        server.await_metric(family, &[("method", method), ("reason", reason)], count);
    }
}

fn a_guest_that_prints_is_rewound_and_gets_new_seeds(target: Target) {
    if !can_rewind() {
        return;
    }
    let server = target.launch().set("workers", 1).set("pool.slots", 1).start();
    let (probe, mut seen) = (server.probe(), BTreeSet::new());
    assert_eq!(
        reset(&server, PROBE),
        json!({"method": "rewind", "obstacle": null, "last_fallback": null})
    );
    for _ in 0..10 {
        let printed = probe.get("/log");
        server.await_log(&["said on stdout", printed.id()]);
        seen.extend(probe.get("/random?bytes=16").ok().split_whitespace().map(String::from));
    }
    assert_eq!(seen.len(), 20);
    await_resets(&server, "rewind", "none", 20);
    server.await_metric("berth_slot_resets_total", &[("method", "rewind")], 20);
}

fn a_failure_falls_back_once_and_is_reported(target: Target) {
    if !can_rewind() {
        return;
    }
    let server = target.start();
    let probe = server.probe();
    let failures: [(&str, &dyn Fn()); 3] = [
        ("trap", &|| drop(probe.get("/trap").expect_error(500, "trap"))),
        ("stopped", &|| drop(probe.occupy("/sleep?ms=50000&announce=true"))),
        ("memory", &|| drop(probe.get("/plant?mask=1&grow=272").ok())),
    ];
    for (healthy, (reason, fail)) in (1..).zip(failures) {
        fail();
        await_resets(&server, "new-instance", reason, 1);
        probe.expect_healthy();
        await_resets(&server, "rewind", "none", healthy);
        let reset = reset(&server, PROBE);
        assert_eq!([&reset["method"], &reset["last_fallback"]["reason"]], ["rewind", reason]);
    }
}

#[test]
fn the_tenant_the_operator_and_the_kernel_can_each_turn_it_off() {
    for (launch, settings, reason) in [
        (Launch::new(), json!({"rewind": false}), "turned-off"),
        (Launch::new().set("pool.rewind", false), json!({}), "turned-off"),
        (Launch::new().set("pool.without", ["pagemap-scan"]), json!({}), "teardown"),
    ] {
        let server = launch.start();
        let probe = server.probe_with(settings);
        (0..3).for_each(|_| probe.expect_healthy());
        await_resets(&server, "new-instance", reason, 3);
        let reset = reset(&server, PROBE);
        assert_eq!([&reset["method"], &reset["obstacle"]["reason"]], ["new-instance", reason]);
    }
}

#[test]
fn a_deploy_says_what_in_the_code_stands_in_the_way() {
    if can_rewind() {
        let grows = "(table 1 funcref) (func (drop (table.grow (ref.null func) (i32.const 1))))";
        let deployed =
            Launch::new().start().admin("PUT", PROBE, guests::silent_component("", grows));
        let obstacle = json!({"reason": "tables", "detail": "the code can change a table"});
        assert_eq!(deployed.expect(201).json()["reset"]["obstacle"], obstacle);
    }
}

#[test]
fn a_new_secret_reaches_a_function_that_has_a_rewound_instance() {
    let server = Launch::new().set("workers", 1).start();
    let probe = server.probe();
    for value in ["first-value", "second-value"] {
        let stored = server.admin("PUT", &format!("{PROBE}/secrets/KEY"), value);
        assert!(stored.status < 300, "{stored:?}");
        (0..2).for_each(|_| assert_eq!(probe.get("/env").ok(), format!("KEY={value}\n")));
    }
}

#[test]
fn striped_is_refused_without_keys_and_no_server_has_the_model_of_hfi() {
    let server = Launch::new().set("pool.without", ["protection-keys"]).start();
    let deploy = |backend| {
        server.admin("PUT", &format!("{PROBE}?backend={backend}"), guests::distinct(1, 0))
    };
    deploy("striped").expect_problem(422, "protection keys");
    deploy("hfi-model").expect_problem(400, "there is no backend");
    assert!(Launch::new().set("backend", "hfi-model").refusal().contains("there is no backend"));
}
