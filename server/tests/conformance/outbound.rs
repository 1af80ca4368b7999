//! Outbound requests and connections that are allowed: their bytes, pooling, time-outs and caps.

use std::net::TcpListener;

use serde_json::json;

use crate::destinations::{consent, fetch};
use crate::matrix::Target;
use crate::rewind::can_rewind;
use crate::rig::{Function, Launch, MIB, Server, Upstream, eventually};

matrix! { components:
    a_request_has_exactly_one_host_and_streams_both_ways,
    https_trusts_only_the_right_certificate,
    a_hang_up_during_a_stalled_request_frees_the_slot_and_the_socket,
    a_socket_carries_a_long_conversation,
    what_a_guest_leaves_open_is_closed_and_it_is_rewound,
}

/// The probe, with leave to reach all of loopback.
fn free(server: &Server) -> Function {
    consent(server, json!(["127.0.0.1"]));
    server.probe_with(json!({"allow_outbound": ["http://*:*", "https://*:*", "tcp://*:*"]}))
}

fn a_request_has_exactly_one_host_and_streams_both_ways(target: Target) {
    let (server, upstream) = (target.start(), Upstream::http());
    let (probe, authority) = (free(&server), format!("localhost:{}", upstream.port()));
    assert_eq!(fetch(&probe, &format!("http://{authority}/a%3Fb=c&method=PURGE")), "200 5 got 0\n");
    assert_eq!(fetch(&probe, &format!("http://{authority}")), "200 5 got 0\n");
    let heads = upstream.heads();
    assert!(
        heads[0].starts_with("purge /a?b=c http/1.1\r\n") && heads[1].starts_with("get / "),
        "{heads:?}"
    );
    let hosts: Vec<_> = heads[0].lines().filter(|line| line.starts_with("host:")).collect();
    assert_eq!(hosts, [format!("host: {authority}")]);

    // Each is more than the host may hold for a guest.
    let bytes = 40 * MIB;
    assert_eq!(
        fetch(&probe, &format!("http://{authority}/&bytes={bytes}")),
        format!("200 12 got {bytes}\n")
    );
    assert!(
        fetch(&probe, &format!("http://{authority}/bytes%3F{bytes}"))
            .starts_with(&format!("200 {bytes} "))
    );
}

fn https_trusts_only_the_right_certificate(target: Target) {
    let ((known, certificate), (stranger, _), plain) =
        (Upstream::https(), Upstream::https(), Upstream::echo());
    let launch = target.launch();
    let file = launch.home().join("authorities.pem");
    std::fs::write(&file, certificate).unwrap();
    let server = launch.set("outbound.ca_file", file.to_str().unwrap()).start();
    let probe = free(&server);
    let ask = |host, upstream: &Upstream, rest| {
        fetch(&probe, &format!("https://{host}:{}/{rest}", upstream.port()))
    };
    assert_eq!(
        ask("localhost", &known, "&bytes=1000000&times=2"),
        "200 11 got 1000000\n".repeat(2)
    );
    assert_eq!(known.connections(), 1);
    assert_eq!(ask("127.0.0.1", &known, ""), "error ErrorCode::TlsCertificateError\n");
    assert_eq!(ask("localhost", &stranger, ""), "error ErrorCode::TlsCertificateError\n");
    assert_eq!(ask("localhost", &plain, ""), "error ErrorCode::TlsProtocolError\n");
    assert_eq!((known.heads().len(), stranger.heads().len()), (2, 0));
    server.await_log(&["TLS with localhost failed"]);
}

fn a_hang_up_during_a_stalled_request_frees_the_slot_and_the_socket(target: Target) {
    let (server, upstream) = (target.launch().set("workers", 1).start(), Upstream::http());
    let probe = free(&server);
    for (done, path) in [(1, "stall"), (2, "stall-in-body")] {
        let held =
            probe.occupy(&format!("/request?announce=true&url=http://{}/{path}", upstream.address));
        eventually("the request has arrived", || upstream.heads().len() == done);
        probe.expect_healthy();
        drop(held);
        upstream.await_open(0);
        server.await_busy_slots(0);
    }
}

fn a_socket_carries_a_long_conversation(target: Target) {
    let (server, database) = (target.start(), Upstream::echo());
    let (probe, bytes) = (free(&server), 20 * MIB);
    let talk = |port| probe.get(&format!("/talk?host=localhost&port={port}&bytes={bytes}")).ok();
    assert_eq!(talk(database.port()), format!("ok {bytes} {}\n", database.address));
    database.await_open(0);
    assert_eq!(talk(Closed::new().port), "error ConnectionRefused\n");
}

fn what_a_guest_leaves_open_is_closed_and_it_is_rewound(target: Target) {
    let (server, upstream) = (target.launch().set("workers", 1).start(), Upstream::http());
    let probe = free(&server);
    for done in 1..=3 {
        assert_eq!(
            fetch(&probe, &format!("http://{}/stall-in-body&abandon=true", upstream.address)),
            "200 0\n"
        );
        upstream.await_open(0);
        let rewinds = || server.metric("berth_function_resets_total", &[("method", "rewind")]);
        eventually("it is rewound", || {
            target.is_0_3() || !can_rewind() || rewinds() == f64::from(done)
        });
    }
}

/// A port that refuses connections, and that nothing else can take meanwhile.
struct Closed {
    port: u16,
    _socket: std::net::TcpStream,
    _listener: TcpListener,
}

impl Closed {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        Self { port: socket.local_addr().unwrap().port(), _socket: socket, _listener: listener }
    }
}

#[test]
fn connections_are_pooled_within_a_tenant_and_never_between_tenants() {
    let (server, upstream) = (Launch::new().start(), Upstream::http());
    let (probe, url) = (free(&server), format!("http://{}/", upstream.address));
    for _ in 0..5 {
        assert_eq!(fetch(&probe, &format!("{url}&times=3")), "200 5 got 0\n".repeat(3));
        server.await_busy_slots(0);
    }
    assert_eq!(upstream.connections(), 1);
    server.create_tenant("other", json!({"allow_private": ["127.0.0.1"]}));
    let other =
        server.deploy("other", "probe", &server.probe_artifact(), json!({"allow_outbound": [url]}));
    assert_eq!(fetch(&other, &url), "200 5 got 0\n");
    assert_eq!(upstream.connections(), 2);

    assert_eq!(fetch(&probe, &format!("{url}then-close")), "200 3 bye\n");
    upstream.await_open(1);
    assert_eq!(fetch(&probe, &url), "200 5 got 0\n");
}

#[test]
fn an_idle_connection_is_closed() {
    let server = Launch::new().set("outbound.idle_ms", 100).set("code.idle_s", 9).start();
    let upstream = Upstream::http();
    fetch(&free(&server), &format!("http://{}/", upstream.address));
    upstream.await_open(0);
}

#[test]
fn each_failure_has_its_own_error() {
    let (server, upstream, closed) = (Launch::new().start(), Upstream::http(), Closed::new());
    let probe = free(&server);
    for (rest, error) in [
        ("stall&first_byte_ms=50", "HttpResponseTimeout"),
        ("stall-in-body&between_bytes_ms=50", "ConnectionReadTimeout"),
        ("cut", "HttpResponseIncomplete"),
        ("nonsense", "HttpProtocolError"),
        ("&method=CONNECT", "HttpRequestMethodInvalid"),
    ] {
        assert_eq!(
            fetch(&probe, &format!("http://{}/{rest}", upstream.address)),
            format!("error ErrorCode::{error}\n")
        );
    }
    assert_eq!(
        fetch(&probe, &format!("http://127.0.0.1:{}/", closed.port)),
        "error ErrorCode::ConnectionRefused\n"
    );
    upstream.await_open(0);
}

#[test]
fn the_operators_time_outs_bound_the_guests_own() {
    let server =
        Launch::new().set("outbound.read_ms", 100).set("outbound.connect_ms", 1000).start();
    let (probe, upstream, silent) =
        (free(&server), Upstream::http(), TcpListener::bind("127.0.0.1:0").unwrap());
    let stalled = format!("http://{}/stall&first_byte_ms=1000000", upstream.address);
    assert_eq!(fetch(&probe, &stalled), "error ErrorCode::HttpResponseTimeout\n");
    assert_eq!(
        fetch(&probe, &format!("https://{}/", silent.local_addr().unwrap())),
        "error ErrorCode::ConnectionTimeout\n"
    );
}

#[test]
fn a_request_makes_at_most_fifty_and_a_tenant_holds_its_quota_of_connections() {
    let (server, upstream, second) = (Launch::new().start(), Upstream::http(), Upstream::http());
    let (probe, url) = (free(&server), format!("http://{}/", upstream.address));
    let limited = "error ErrorCode::ConnectionLimitReached\n";
    for manner in ["", "&parallel=true"] {
        assert_eq!(
            fetch(&probe, &format!("{url}&times=51{manner}")),
            "200 5 got 0\n".repeat(50) + limited
        );
    }
    server.await_log(&["50 outbound requests of limits.outbound_requests"]);

    server.admin("PATCH", "/v1/tenants/default", r#"{"quotas": {"connections": 1}}"#).expect(200);
    let held = probe.occupy(&format!("/request?announce=true&url={url}stall"));
    eventually("the request has arrived", || upstream.heads().len() == 101);
    assert_eq!(fetch(&probe, &url), limited);
    server.await_log(&["quotas.connections"]);
    drop(held);
    server.await_busy_slots(0);
    // The first's idle connection gives way to the second's.
    for url in [url, format!("http://{}/", second.address)] {
        assert_eq!(fetch(&probe, &url), "200 5 got 0\n");
        server.await_busy_slots(0);
    }
}

#[test]
fn a_file_of_authorities_that_is_no_use_stops_the_start() {
    let launch = Launch::new();
    let file = launch.home().join("authorities.pem");
    std::fs::write(&file, "not a certificate").unwrap();
    let refusal = launch.set("outbound.ca_file", file.to_str().unwrap()).refusal();
    assert!(
        refusal.contains("outbound.ca_file") && refusal.contains("no certificate"),
        "{refusal}"
    );
}

#[test]
fn an_upstream_that_never_stops_talking_is_stopped_by_the_guests_limits() {
    let (server, upstream) = (Launch::new().set("workers", 1).start(), Upstream::http());
    free(&server);
    let probe = server.probe_with(json!({"limits": {"cpu_ms": 300}}));
    probe
        .get(&format!("/request?url=http://{}/babble", upstream.address))
        .expect_error(504, "cpu-limit");
    upstream.await_open(0);
}
