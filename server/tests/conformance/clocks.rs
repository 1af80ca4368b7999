//! A guest tells the time no better than its settings and its tenant's allow.

use std::time::UNIX_EPOCH;

use serde_json::json;

use crate::matrix::Target;
use crate::rig::Function;

const MS: u128 = 1_000_000;
const TENANT: &str = "/v1/tenants/default";

matrix!(clocks_are_as_coarse_as_the_function_or_its_tenant_says);
matrix!([http_0_2]: timers_do_not_fire_while_the_clock_is_frozen);

/// What kind of clock the guest finds that it has.
fn seen_by(probe: &Function) -> &'static str {
    let now = || UNIX_EPOCH.elapsed().unwrap().as_nanos();
    let (before, answer) = (now(), probe.get("/clock?us=20500").ok());
    let times: Vec<u128> = answer.split(' ').map(|time| time.parse().unwrap()).collect();
    let [worked, slept, day] = times[..] else { panic!("{answer}") };
    assert!(slept >= 20_500_000 && (before..=now()).contains(&day), "{answer}");
    match (times.iter().all(|time| time % MS == 0), worked) {
        (false, _) => "precise",
        (true, 1..) => "coarse",
        (true, 0) => "frozen",
    }
}

fn clocks_are_as_coarse_as_the_function_or_its_tenant_says(target: Target) {
    let server = target.start();
    let usual = if target.backend.starts_with("swivel") { "frozen" } else { "precise" };
    assert_eq!(seen_by(&server.probe()), usual);
    for clock in ["frozen", "precise", "coarse"] {
        assert_eq!(seen_by(&server.probe_with(json!({"clock": clock}))), clock);
    }

    let probe = server.function("default", "probe");
    for (allowed, clock) in [("frozen", "frozen"), ("precise", "coarse")] {
        server.admin("PATCH", TENANT, json!({"clock": allowed}).to_string()).expect(200);
        assert_eq!(seen_by(&probe), clock);
    }
    server.admin("PATCH", TENANT, r#"{"clock": "fuzzy"}"#).expect_problem(400, "frozen");
}

fn timers_do_not_fire_while_the_clock_is_frozen(target: Target) {
    let server = target.start();
    let timers = |clock| server.probe_with(json!({"clock": clock})).get("/timers").ok();
    assert_eq!(timers("coarse"), "[true, true] [true, true]");
    assert_eq!(timers("frozen"), "[false, false] [true, true]");
}
