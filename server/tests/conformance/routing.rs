//! How a request finds its function: by host name, or by path.

use serde_json::json;

use crate::rig::{Launch, Server};
use crate::stores::Store;

on_both_stores! {
    the_nearest_host_and_the_longest_whole_prefix_win_and_the_prefix_is_kept,
    a_route_is_within_its_tenants_domains_and_follows_the_version_that_serves,
    no_tenant_answers_on_anothers_host,
}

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

/// A tenant whose functions each have one route, and answer `/env` under it with their name.
fn with_routes(server: &Server, routes: &[(&str, &str)]) {
    server.create_tenant("acme", json!({"domains": ["acme.example"]}));
    for (name, route) in routes {
        server.deploy("acme", name, &server.probe_artifact(), json!({"routes": [route]}));
    }
}

/// The function that a request reached, if any.
#[track_caller]
fn reaches(server: &Server, host: &str, target: &str) -> Option<String> {
    let response = server.request("GET", host, target).send();
    let line = server.await_log(&["berth::access", response.id()]);
    let (_, rest) = line.split_once("function=\"")?;
    assert_eq!(response.seen(":target"), [target]);
    Some(rest.split('"').next().unwrap().to_owned())
}

fn the_nearest_host_and_the_longest_whole_prefix_win_and_the_prefix_is_kept(store: &Store) {
    let server = store.launch().set("log.access", true).start();
    let routes = [
        ("site", "acme.example"),
        ("api", "acme.example/api"),
        ("v2", "acme.example/api/v2/"),
        ("any", "*.acme.example"),
        ("eu", "eu.acme.example/shop"),
    ];
    with_routes(&server, &routes);
    let server = server.restart();
    for (host, target, function) in [
        ("acme.example", "/about", Some("site")),
        ("ACME.example.:8443", "/api", Some("api")),
        ("acme.example", "/api/?v2", Some("api")),
        ("acme.example", "/api/v2x", Some("api")),
        ("acme.example", "/api/v2/users", Some("v2")),
        ("acme.example", "/apis", Some("site")),
        ("acme.example", "/default/hello/", Some("site")),
        ("eu.acme.example", "/shop/cart", Some("eu")),
        ("eu.acme.example", "/api", Some("any")),
        ("a.b.acme.example", "/shop", Some("any")),
        ("notacme.example", "/api", None),
    ] {
        assert_eq!(reaches(&server, host, target).as_deref(), function, "{host}{target}");
    }
}

fn a_route_is_within_its_tenants_domains_and_follows_the_version_that_serves(store: &Store) {
    let server = store.launch().set("log.access", true).start();
    with_routes(&server, &[("one", "acme.example/one"), ("two", "acme.example/two")]);
    let path = |name: &str| format!("/v1/tenants/acme/functions/{name}");
    let claim = |name, route: &str| {
        server.admin("PATCH", &path(name), json!({"routes": [route]}).to_string())
    };
    for route in ["example", "*.example", "other.example/one", "hello.default.localhost"] {
        claim("one", route).expect_problem(403, route);
    }
    claim("one", "acme.example/two/").expect_problem(409, "two");
    claim("one", "http://acme.example").expect_problem(400, "routes");
    server.admin("PATCH", "/v1/tenants/acme", r#"{"domains": []}"#).expect_problem(409, "route");

    claim("one", "acme.example/new").expect(200);
    assert_eq!(reaches(&server, "acme.example", "/one"), None);
    claim("two", "acme.example/one").expect(200);
    let roll_back = || server.admin("PUT", &format!("{}/traffic", path("one")), r#"{"1": 100}"#);
    roll_back().expect_problem(409, "two");
    server.admin("DELETE", &path("two"), "").expect(204);
    roll_back().expect(200);
    assert_eq!(
        ["/one", "/new"].map(|target| reaches(&server, "acme.example", target)),
        [Some("one".into()), None]
    );
}

fn no_tenant_answers_on_anothers_host(store: &Store) {
    let server = store.launch().start();
    // Even a tenant that is given the server's whole domain.
    server.create_tenant("greedy", json!({"domains": ["localhost"]}));
    server.deploy(
        "greedy",
        "all",
        &server.probe_artifact(),
        json!({"routes": ["*.localhost", "hello.default.localhost"]}),
    );
    with_routes(&server, &[("api", "acme.example/api")]);
    assert_eq!(server.function("default", "hello").get("/").ok(), "Hello from Berth!\n");
    for host in ["acme.example", "www.acme.example", "missing.acme.localhost"] {
        server.request("GET", host, "/greedy/all/").send().expect_error(404, "no-route");
        server.request("GET", host, "/acme/api/").send().expect(200);
    }
}
