//! How a request finds its function: by host name, or by path.

use serde_json::json;

use crate::rig::{Launch, Server};

/// The target that the probe saw.
#[track_caller]
fn arrives(server: &Server, host: &str, target: &str) -> String {
    server.request("GET", host, target).send().expect(200).seen(":target").concat()
}

#[test]
fn a_host_name_picks_the_function_whatever_its_port_and_case() {
    let server = Launch::new().start();
    server.tenant_with_probe("acme", json!({}));
    for host in ["probe.acme.localhost", "probe.acme.localhost:1234", "Probe.ACME.LocalHost"] {
        assert_eq!(arrives(&server, host, "/a/b?c=d"), "/a/b?c=d");
    }
}

#[test]
fn a_path_picks_the_function_and_loses_its_prefix() {
    let server = Launch::new().start();
    server.tenant_with_probe("acme", json!({}));
    assert_eq!(arrives(&server, "localhost", "/acme/probe/a/b?c=d"), "/a/b?c=d");
    assert_eq!(arrives(&server, "127.0.0.1:80", "/acme/probe/acme/probe"), "/acme/probe");
    for root in ["/acme/probe", "/acme/probe/", "/acme/probe?x=1"] {
        let response = server.request("GET", "localhost", root).send();
        assert_eq!(response.ok(), "Hello from the probe!\n");
    }
}

#[test]
fn the_host_wins_over_the_path() {
    let server = Launch::new().start();
    let probe = server.probe();
    assert_eq!(arrives(&server, &probe.host, "/default/hello/"), "/default/hello/");
}

#[test]
fn tenants_may_use_the_same_function_name() {
    let server = Launch::new().start();
    let functions = ["one", "two"].map(|tenant| {
        server.create_tenant(tenant, json!({}));
        server.deploy(tenant, "api", &server.probe_artifact(), json!({"env": {"OF": tenant}}))
    });
    assert_eq!(functions.map(|function| function.get("/env").ok()), ["OF=one\n", "OF=two\n"]);
}

#[test]
fn what_matches_nothing_is_no_route() {
    let server = Launch::new().start();
    for (host, target) in [
        ("localhost", "/"),
        ("localhost", "/default"),
        ("localhost", "/default/hellos"),
        ("localhost", "/nobody/hello/"),
        ("localhost", "/v1/backends"),
        ("localhost", "/metrics"),
        ("missing.default.localhost", "/"),
        ("hello.nobody.localhost", "/"),
        ("extra.hello.default.localhost", "/"),
        ("hello.default.notlocalhost", "/"),
        ("hello.default.localhost.example", "/"),
    ] {
        println!("{host}{target}");
        server.request("GET", host, target).send().expect_error(404, "no-route");
    }
}

#[test]
fn the_domain_can_be_changed() {
    let server = Launch::new().set("routing.domain", "fn.example").start();
    server.request("GET", "hello.default.fn.example", "/").send().expect(200);
    server.request("GET", "hello.default.localhost", "/").send().expect_error(404, "no-route");
}

#[test]
fn path_routing_can_be_switched_off() {
    let server = Launch::new().set("routing.by_path", false).start();
    server.request("GET", "localhost", "/default/hello/").send().expect_error(404, "no-route");
    server.function("default", "hello").get("/").expect(200);
}
