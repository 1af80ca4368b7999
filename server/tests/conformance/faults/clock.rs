//! The wall clock jumps.

use serde_json::json;

use super::estate::Estate;
use super::shim::Shim;
use crate::rig::{Launch, eventually};
use crate::schedules::{runs, script};

const YEAR: i64 = 365 * 24 * 3600;

#[test]
fn jumps_of_the_clock_stop_no_request_or_schedule() {
    let (shim, launch) = Shim::load_into(Launch::new());
    let server = launch.start();
    let mut estate = Estate::found(&server);
    server.deploy("default", "tick", &script("(call $print)"), json!({"schedule": "* * * * * *"}));
    let hasty = server.deploy(
        "default",
        "hasty",
        &server.probe_artifact(),
        json!({"limits": {"wall_ms": 300}}),
    );
    let token = server.token_for(None, json!({"expires_in_s": 3600})).token;
    let probe = server.function("default", "probe");
    let held = probe.hold("/hold");

    for ahead in [5 * YEAR, 0, -5 * YEAR, -3600, 0] {
        let before = runs(&server, "tick").len();
        shim.set_clock_ahead(ahead);
        eventually("the schedule goes on", || runs(&server, "tick").len() >= before + 2);
        // Runs are not made up.
        assert!(runs(&server, "tick").len() < before + 100);
        probe.expect_healthy();
        hasty.get("/sleep?ms=100000").expect_error(504, "wall-limit");
        assert!(estate.grow(&server).is_empty());
        assert_eq!(
            server.bearing(&token, "GET", "/v1/whoami").send().status,
            if ahead > 0 { 401 } else { 200 }
        );
        for path in
            ["/v1/stats", "/v1/timeline", "/v1/usage", "/v1/tenants/default/usage", "/metrics"]
        {
            server.admin("GET", path, "").expect(200);
        }
    }
    assert_eq!(held.release().ok(), "intact\n");
    estate.expect_recovery(server);
}

#[test]
fn time_that_passes_expires_old_records_and_a_jump_of_the_clock_does_not() {
    for (passed, are_kept) in [(601, true), (5 * YEAR, false)] {
        let (shim, launch) = Shim::load_into(Launch::new().set("code.idle_s", 1));
        let server = launch.start();
        server.function("default", "hello").get("/").expect(200);
        eventually("it is billed", || !server.list("/v1/usage").is_empty());
        let lists = || ["/v1/audit", "/v1/usage"].map(|path| server.list(path).len());
        let stray = server.launch.data().join("cache").join(format!("{}.packed.0", "0".repeat(64)));
        std::fs::write(&stray, "").unwrap();

        shim.set_clock_ahead(5 * YEAR);
        shim.let_pass(passed);
        eventually("upkeep sweeps", || !stray.exists());
        // Records go last, in the same sweep.
        std::thread::sleep(std::time::Duration::from_millis(500));
        eventually("the right records are left", || {
            lists() == if are_kept { [2, 1] } else { [0, 0] }
        });
    }
}
