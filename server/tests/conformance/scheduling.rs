//! Who gets the CPU, and who is charged for it.

use std::time::Duration;

use serde_json::json;

use crate::matrix::Target;
use crate::rig::{Server, eventually};

matrix! {
    endless_loops_on_every_worker_stop_neither_requests_nor_timers,
    a_preempted_guest_resumes_where_it_was,
    a_hang_up_cancels_the_guest,
    cpu_is_counted_for_compute_and_host_calls_but_not_for_sleep,
    cpu_goes_by_weight_and_not_by_the_number_of_requests,
}

const SPIN: &str = "/spin?announce=true";

/// The CPU time of a tenant, once some has been recorded.
#[track_caller]
fn cpu_seconds(server: &Server, tenant: &str) -> f64 {
    let read = || server.metric("berth_function_cpu_seconds_total", &[("tenant", tenant)]);
    server.await_busy_slots(0);
    eventually("CPU time is recorded", || read() > 0.0);
    read()
}

fn endless_loops_on_every_worker_stop_neither_requests_nor_timers(target: Target) {
    for workers in [1, 2] {
        let server = target.launch().set("workers", workers).start();
        let busy = server.tenant_with_probe("busy", json!({}));
        let probe = server.probe_with(json!({"limits": {"wall_ms": 1000}}));
        let _loops: Vec<_> = (0..2 * workers).map(|_| busy.occupy(SPIN)).collect();
        let _in_host = busy.request("GET", "/spin-in-host").begin();

        probe.expect_healthy();
        busy.expect_healthy();
        assert_eq!(busy.get("/sleep?ms=50").ok(), "slept\n");
        probe.get("/sleep?ms=200000").expect_error(504, "wall-limit");
        // The loops were running all along.
        server.await_busy_slots(2 * workers + 1);
    }
}

fn a_preempted_guest_resumes_where_it_was(target: Target) {
    const ROUNDS: u64 = 10_000_000;
    let expected = (0..ROUNDS).fold(1u64, |state, _| {
        let state = state ^ (state << 13);
        let state = state ^ (state >> 7);
        state ^ (state << 17)
    });
    let server = target.launch().set("scheduler.slice_us", 100).start();
    let request = server.probe().request("GET", &format!("/compute?rounds={ROUNDS}"));
    for mut connection in [(); 6].map(|()| request.begin()) {
        assert_eq!(connection.response().ok(), format!("{expected}\n"));
    }
    let preemptions = || server.metric("berth_preemptions_total", &[("backend", target.backend)]);
    eventually("preemptions are counted", || preemptions() > 0.0);
}

fn a_hang_up_cancels_the_guest(target: Target) {
    let server = target.launch().set("pool.slots", 1).start();
    let probe = server.probe();
    let routes = [
        "/spin",
        "/spin-in-host",
        "/sleep?ms=200000",
        SPIN,
        "/sleep?ms=200000&announce=true",
        "/stream?bytes=2000000000",
    ];
    for (cancelled, route) in (1..).zip(routes) {
        println!("{route}");
        let connection = probe.request("GET", route).begin();
        server.await_busy_slots(1);
        drop(connection);
        server.await_busy_slots(0);
        server.await_metric("berth_requests_total", &[("outcome", "cancelled")], cancelled);
    }
    probe.expect_healthy();
}

fn cpu_is_counted_for_compute_and_host_calls_but_not_for_sleep(target: Target) {
    let server = target.start();
    let deploy = |tenant| {
        server.create_tenant(tenant, json!({}));
        let settings = json!({"limits": {"cpu_ms": 300}});
        server.deploy(tenant, "probe", &server.probe_artifact(), settings)
    };
    for (tenant, route) in [("compute", "/spin"), ("host", "/spin-in-host")] {
        deploy(tenant).get(route).expect_error(504, "cpu-limit");
        let seconds = cpu_seconds(&server, tenant);
        assert!(seconds >= 0.299, "{route} was charged {seconds} s");
    }
    deploy("sleep").get("/sleep?ms=1000").expect(200);
    let seconds = cpu_seconds(&server, "sleep");
    assert!(seconds < 0.3, "a sleep was charged {seconds} s");
}

fn cpu_goes_by_weight_and_not_by_the_number_of_requests(target: Target) {
    let server = target.launch().set("workers", 1).start();
    let heavy = server.tenant_with_probe("heavy", json!({"weight": 9}));
    let light = server.tenant_with_probe("light", json!({"weight": 1}));
    let one = heavy.occupy(SPIN);
    let many = [(); 8].map(|()| light.occupy(SPIN));
    std::thread::sleep(Duration::from_secs(1));
    drop((many, one));
    // Equal shares for tenants would give 1:1, and for requests 1:8.
    let (heavy, light) = (cpu_seconds(&server, "heavy"), cpu_seconds(&server, "light"));
    assert!(heavy > 3.0 * light, "weights of 9 and 1 got {heavy} s and {light} s");
}
