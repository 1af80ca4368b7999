//! The configuration file, the variables and the flags.

use std::fs;

use crate::rig::{Launch, guests, read_shipped, shipped};

#[track_caller]
fn expect_refusal(launch: Launch, causes: &[&str]) {
    let said = launch.refusal();
    assert!(causes.iter().all(|cause| said.contains(cause)), "{causes:?} are not all in: {said}");
}

#[test]
fn an_unknown_key_is_an_error_with_its_line_and_the_nearest_valid_key() {
    for (file, causes) in [
        ("# A comment\n\nwrokers = 2\n", ["wrokers", "line 3", "workers"]),
        ("[pool]\nslots = 8\n\nidel_ms = 5\n", ["idel_ms", "line 4", "idle_ms"]),
        ("workers = 1\n[sheduler]\nqueue = 1\n", ["sheduler", "line 2", "scheduler"]),
    ] {
        expect_refusal(Launch::new().file(file), &causes);
    }
}

#[test]
fn a_bad_value_is_an_error_that_names_it() {
    for (file, cause) in [
        ("\nworkers = \n", "line 2"),
        ("workers = \"many\"", "workers"),
        ("workers = 0", "workers"),
        ("backend = \"turbo\"", "turbo"),
        ("pool.slots = 0", "slots"),
        ("pool.cleaning = \"never\"", "never"),
        ("pool.without = [\"gravity\"]", "gravity"),
        ("scheduler.slice_us = 99", "slice_us"),
        ("routing.trusted_proxies = [\"everyone\"]", "trusted_proxies"),
        ("log.level = \"loud\"", "loud"),
    ] {
        expect_refusal(Launch::new().file(file), &[cause]);
    }
    expect_refusal(Launch::new().env("BERTH_POOL_SLOTS", "many"), &["BERTH_POOL_SLOTS"]);
}

#[test]
fn cleaning_by_copy_is_refused_without_the_kernels_help() {
    let launch = Launch::new().set("pool.cleaning", "copy").set("pool.without", ["pagemap-scan"]);
    // The isolation tests know an old kernel by this word.
    expect_refusal(launch, &["PAGEMAP_SCAN"]);
}

#[test]
fn flags_override_variables_which_override_the_file() {
    let default_backend = |launch: Launch| {
        let server = launch.start();
        let path = "/v1/tenants/default/functions/quiet";
        server.admin("PUT", path, guests::silent_component("", "")).expect(201).json()["backend"]
            .take()
    };
    let file = || Launch::new().set("backend", "guard");
    let variable = || file().env("BERTH_BACKEND", "packed");
    assert_eq!(default_backend(file()), "guard");
    assert_eq!(default_backend(variable()), "packed");
    assert_eq!(default_backend(variable().arg("--backend").arg("guard")), "guard");
}

#[test]
fn variables_reach_into_sections_and_hold_lists() {
    let launch = Launch::new().set("routing.domain", "file.example").set("routing.by_path", false);
    let server = (launch.env("BERTH_ROUTING_DOMAIN", "variable.example"))
        .env("BERTH_ROUTING_TRUSTED_PROXIES", "192.0.2.0/24,127.0.0.0/8")
        .start();
    server.probe();
    let request = server.request("GET", "probe.default.variable.example", "/dump");
    let dump = request.header("X-Forwarded-Proto", "https").send().expect(200);
    assert_eq!(dump.seen("x-forwarded-proto"), ["https"]);
    // The section's other keys still come from the file.
    server.request("GET", "localhost", "/default/hello/").send().expect(404);
}

#[test]
fn the_file_may_have_a_byte_order_mark_and_crlf() {
    let server = Launch::new().file("\u{feff}[routing]\r\ndomain = \"fn.example\"\r\n").start();
    server.request("GET", "hello.default.fn.example", "/").send().expect(200);
}

#[test]
fn every_shipped_configuration_serves() {
    let files: Vec<_> = fs::read_dir(shipped("configs")).unwrap().collect();
    assert!(!files.is_empty());
    for file in files {
        let file = file.unwrap().path();
        println!("{}", file.display());
        let launch = match file.file_name().unwrap().to_str().unwrap() {
            "nats.conf" => continue,
            "cluster.toml" => {
                let Some(nats) = crate::rig::Nats::start(1) else { continue };
                nats.node("only").arg("--nats").arg(nats.url())
            }
            _ => Launch::new(),
        };
        let launch = launch.file(fs::read(file).unwrap());
        let server = launch.env("BERTH_ROUTING_DOMAIN", "localhost").start();
        server.anonymous("GET", "/readyz").send().expect(200);
        assert_eq!(server.function("default", "hello").get("/").ok(), "Hello from Berth!\n");
    }
}

#[test]
fn production_gives_each_function_an_origin_under_the_operators_domain() {
    let launch = Launch::new().file(read_shipped("configs/production.toml"));
    let server = launch.env("BERTH_ROUTING_DOMAIN", "fn.example").start();
    let hello = server.admin("GET", "/v1/tenants/default/functions/hello", "").json();
    assert_eq!(hello["url"], "https://hello.default.fn.example/");
    server.request("GET", "hello.default.fn.example", "/").send().expect(200);
    server.request("GET", "fn.example", "/default/hello/").send().expect(404);
}
