//! Which hosts and addresses a guest may reach. Every address here is this machine's own loopback.

use serde_json::{Value, json};

use crate::matrix::Target;
use crate::rig::{Function, Launch, Server, Upstream, skip};

matrix! { components:
    a_denial_names_the_rule_that_would_allow_it,
    a_socket_reaches_what_its_rules_have_and_no_more,
}

const DENIED: &str = "error ErrorCode::HttpRequestDenied\n";
const PROHIBITED: &str = "error ErrorCode::DestinationIpProhibited\n";
const REACHED: &str = "200 5 got 0\n";

#[track_caller]
pub fn consent(server: &Server, ranges: Value) {
    server
        .admin("PATCH", "/v1/tenants/default", json!({"allow_private": ranges}).to_string())
        .expect(200);
}

#[track_caller]
pub fn fetch(probe: &Function, url: &str) -> String {
    probe.get(&format!("/request?url={url}")).ok()
}

#[track_caller]
fn await_note(server: &Server, text: &str) {
    let notes = || server.column("/v1/tenants/default/functions/probe/logs", "text");
    crate::rig::eventually(&format!("the tenant is told {text}"), || {
        notes().iter().any(|note| note.as_str().unwrap().contains(text))
    });
}

fn a_denial_names_the_rule_that_would_allow_it(target: Target) {
    let (server, upstream) = (target.start(), Upstream::http());
    let origin = format!("http://localhost:{}", upstream.port());
    let near = [
        origin.replace("http", "https"),
        origin.replace("http", "tcp"),
        "http://localhost".into(),
        origin.replace("//", "//*."),
    ];
    let probe = server.probe_with(json!({"allow_outbound": near}));
    assert_eq!(fetch(&probe, &format!("{origin}/")), DENIED);
    await_note(&server, &format!("add \"{origin}\" to the function's allow_outbound"));

    server.probe_with(json!({"allow_outbound": [origin]}));
    assert_eq!(fetch(&probe, &format!("{origin}/")), PROHIBITED);
    await_note(&server, "to the tenant's allow_private");
    consent(&server, json!(["127.0.0.2", "10.0.0.0/8"]));
    assert_eq!(fetch(&probe, &format!("{origin}/")), PROHIBITED);
    assert_eq!(upstream.connections(), 0);

    consent(&server, json!(["127.0.0.0/8"]));
    assert_eq!(fetch(&probe, &format!("{origin}/")), REACHED);
    assert_eq!(fetch(&probe, &format!("http://{}/", upstream.address)), DENIED);

    // Its connection is idle in the pool by now, and must not outlast the consent.
    consent(&server, json!([]));
    assert_eq!(fetch(&probe, &format!("{origin}/")), PROHIBITED);
    assert_eq!(upstream.heads().len(), 1);
}

fn a_socket_reaches_what_its_rules_have_and_no_more(target: Target) {
    let (server, database, other) = (target.start(), Upstream::echo(), Upstream::echo());
    let talk = |host: &str, port| {
        server.function("default", "probe").get(&format!("/talk?host={host}&port={port}")).ok()
    };
    let (port, refused) = (database.port(), "error PermissionDenied\n");
    let probe = server.probe_with(json!({"allow_outbound": [format!("http://localhost:{port}")]}));
    assert_eq!(probe.get("/resolve").ok(), "denied\n");
    await_note(&server, "add \"tcp://localhost:PORT\"");

    server.probe_with(json!({"allow_outbound": [format!("tcp://localhost:{port}")]}));
    assert_eq!(probe.get("/resolve").ok(), "denied\n");
    await_note(&server, "a lookup of localhost was denied");
    consent(&server, json!(["127.0.0.1"]));
    assert_eq!(talk("localhost", other.port()), refused);
    await_note(&server, &format!("add \"tcp://localhost:{}\"", other.port()));
    // The rule has the name, and this request has not found the address under it.
    assert_eq!(talk("127.0.0.1", port), refused);
    assert_eq!((database.connections(), other.connections()), (0, 0));

    assert_eq!(talk("localhost", port), format!("ok 5 {}\n", database.address));
    server.probe_with(json!({"allow_outbound": ["tcp://*:*"]}));
    assert_eq!(talk("127.0.0.1", port), format!("ok 5 {}\n", database.address));
    assert_eq!(probe.get("/listen").ok(), "denied denied\n");
}

#[test]
fn no_spelling_of_loopback_gets_round_the_operator() {
    let (server, upstream) = (Launch::new().start(), Upstream::http());
    let probe = server.probe_with(json!({"allow_outbound": ["http://*:*", "tcp://*:*"]}));
    let ask = |host: &str| fetch(&probe, &format!("http://{host}:{}/", upstream.port()));
    consent(&server, json!(["fc00::/7"]));
    for host in [
        "127.0.0.1",
        "127.0.0.1.",
        "localhost",
        "LOCALHOST.",
        "[::ffff:127.0.0.1]",
        "[::ffff:7f00:1]",
        "[::1]",
        "0.0.0.0",
        "[::]",
    ] {
        assert_eq!(ask(host), PROHIBITED, "for {host}");
    }
    for host in [
        "2130706433",
        "0x7f000001",
        "017700000001",
        "127.1",
        "0x7f.0.0.1",
        "0177.0.0.1",
        "0",
        "user@127.0.0.1",
    ] {
        assert_eq!(ask(host), DENIED, "for {host}");
    }
    for host in ["127.0.0.1", "::ffff:127.0.0.1", "0.0.0.0", "2130706433", "127.1"] {
        assert!(
            probe
                .get(&format!("/talk?host={host}&port={}", upstream.port()))
                .ok()
                .starts_with("error")
        );
    }
    consent(&server, json!(["::/0"]));
    assert_eq!(ask("[::ffff:127.0.0.1]"), PROHIBITED);
    consent(&server, json!(["0.0.0.0/0"]));
    assert_eq!(ask("0.0.0.0"), PROHIBITED);
    assert_eq!(upstream.connections(), 0);
    assert_eq!(ask("[::ffff:127.0.0.1]"), REACHED);
}

#[test]
fn ipv6_needs_a_range_of_its_own() {
    let Some(upstream) = Upstream::http_v6() else {
        return skip("outbound IPv6", "this host has no ::1");
    };
    let (server, origin) = (Launch::new().start(), format!("http://{}", upstream.address));
    let probe = server.probe_with(json!({"allow_outbound": [origin]}));
    consent(&server, json!(["127.0.0.0/8"]));
    assert_eq!(fetch(&probe, &format!("{origin}/")), PROHIBITED);
    await_note(&server, "add \"::1/128\"");
    consent(&server, json!(["::1/128"]));
    assert_eq!(fetch(&probe, &format!("{origin}/")), REACHED);
}

#[test]
fn the_admin_port_is_never_reachable() {
    let server = Launch::new().start();
    let probe = server.probe_with(json!({"allow_outbound": ["http://*:*", "tcp://*:*"]}));
    consent(&server, json!(["127.0.0.0/8"]));
    let port = server.admin_address.port();
    for host in ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "0.0.0.0"] {
        assert_eq!(
            fetch(&probe, &format!("http://{host}:{port}/healthz")),
            PROHIBITED,
            "for {host}"
        );
    }
    assert_eq!(probe.get(&format!("/connect?port={port}")).ok(), "denied\n");
    await_note(&server, "admin port");
    assert_eq!(
        fetch(&probe, &format!("http://{}/default/hello/", server.address)),
        "200 18 Hello from Berth!\n"
    );
}

#[test]
fn a_redirect_is_the_guests_to_follow() {
    let (server, upstream, forbidden) = (Launch::new().start(), Upstream::http(), Upstream::http());
    let probe =
        server.probe_with(json!({"allow_outbound": [format!("http://{}", upstream.address)]}));
    consent(&server, json!(["127.0.0.1"]));
    assert_eq!(
        fetch(
            &probe,
            &format!("http://{}/redirect%3Fhttp://{}/", upstream.address, forbidden.address)
        ),
        "302 0\n"
    );
    assert_eq!(forbidden.connections(), 0);
}

#[test]
fn a_bad_rule_or_range_is_refused_by_name() {
    let server = Launch::new().start();
    let hello = "/v1/tenants/default/functions/hello";
    for (rule, cause) in [
        ("api.example.com", "https://"),
        ("https://a.example/v1", "no path"),
        ("tcp://db.example", "port"),
        ("http://127.1", "four decimal"),
    ] {
        let refusal = server.admin("PATCH", hello, json!({"allow_outbound": [rule]}).to_string());
        refusal.expect_problem(400, rule).expect_problem(400, cause);
    }
    for (range, cause) in
        [("localhost", "10.1.0.0/16"), ("10.0.0.0/33", "10.1.0.0/16"), ("10.1.2.3/8", "10.0.0.0/8")]
    {
        let refusal = server.admin(
            "PATCH",
            "/v1/tenants/default",
            json!({"allow_private": [range]}).to_string(),
        );
        refusal.expect_problem(400, range).expect_problem(400, cause);
    }
    let token = server.token_for(Some("default"), json!({})).token;
    server
        .bearing(&token, "PATCH", "/v1/tenants/default")
        .send_body(r#"{"allow_private": ["127.0.0.1"]}"#)
        .expect(403);
}
