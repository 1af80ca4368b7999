//! How long a client may keep the server waiting, and how many connections it may hold.

use std::time::Duration;

use super::http2::PREFACE;
use crate::matrix::Target;
use crate::rig::{Connection, Launch, MIB, Protocol, Streams, eventually, pattern};

protocols!(a_quiet_event_stream_outlasts_every_time_out);

/// Longer than any test waits.
const NEVER_MS: u32 = 600_000;

fn a_quiet_event_stream_outlasts_every_time_out(target: Target, protocol: Protocol) {
    let launch =
        target.launch().set("limits.body_timeout_ms", 500).set("limits.send_timeout_ms", 500);
    let site = protocol.start(launch.set("limits.header_timeout_ms", 1000));
    site.server.probe();
    assert_eq!(site.get("/events?ms=2300").ok(), "data: 1\n\ndata: 2\n\n");
}

#[test]
fn a_handshake_that_never_ends_is_dropped() {
    let launch = Launch::new().set("limits.handshake_timeout_ms", 200);
    let site = Protocol::Http1Tls.start(launch.set("limits.header_timeout_ms", NEVER_MS));
    for start in [&b""[..], b"\x16\x03\x01\x02\x00\x01"] {
        let mut connection = Connection::open(site.server.address);
        connection.write(start);
        assert_eq!(connection.until_closed(), b"");
    }
}

#[test]
fn connections_that_idle_or_never_finish_a_head_are_closed() {
    let server = Launch::new().set("limits.header_timeout_ms", 1000).start();
    let unfinished_head = [PREFACE, b"\0\0\x01\x01\0\0\0\0\x01\x82"].concat();
    let starts = [&b""[..], &PREFACE[..9], &PREFACE[..24], PREFACE, &unfinished_head];
    let connections = starts.map(|start| {
        let mut connection = Connection::open(server.address);
        connection.write(start);
        connection
    });
    let mut client = Streams::open(server.address);
    client.get("/").rest().expect_error(404, "no-route");
    client.await_closed();
    for mut connection in connections {
        connection.until_closed();
    }
}

#[test]
fn a_body_that_stalls_is_a_408() {
    for probe in ["probe", "probe-cgi"] {
        let launch = Target { backend: "packed", probe }.launch();
        let server = launch.set("limits.body_timeout_ms", 300).start();
        let request = server.probe().request("POST", "/drain").header("Content-Length", 8);
        let mut grpc = request.clone().header("Content-Type", "application/grpc+proto").begin();
        let mut connection = request.begin();
        connection.write("half");
        connection.response().expect_error(408, "body-timeout");

        let mut client = Streams::open(server.address);
        let mut stream = client.begin(Streams::request("POST", "/drain"));
        stream.write(b"half");
        assert_eq!(stream.rest().header("berth-error"), Some("body-timeout"));

        grpc.write("complete");
        assert_eq!(grpc.response().ok(), "8\n");
        server.await_busy_slots(0);
    }
}

#[test]
fn a_client_that_keeps_going_may_take_longer_than_the_time_outs() {
    let launch = Launch::new().set("limits.body_timeout_ms", 2000);
    let server = launch.set("limits.send_timeout_ms", 2000).start();
    let mut upload = server.probe().request("POST", "/drain").header("Content-Length", 25).begin();
    let mut client = Streams::open(server.address);
    let (mut download, mut body) = (client.get(&format!("/stream?bytes={}", 4 * MIB)), Vec::new());
    for step in 1..=25 {
        std::thread::sleep(Duration::from_millis(100));
        upload.write(".");
        while body.len() < step * 100_000 {
            body.extend(download.piece().unwrap().unwrap());
        }
    }
    assert_eq!(upload.response().ok(), "25\n");
    body.extend(download.rest().expect(200).body);
    assert!(body == pattern(4 * MIB));
}

#[test]
fn a_client_that_stops_reading_loses_its_response_and_its_guest() {
    let server = Launch::new().set("limits.send_timeout_ms", 500).start();
    let (probe, target) = (server.probe(), format!("/stream?bytes={}", 1024 * MIB));
    let mut connection = probe.request("GET", &target).begin();
    let mut response = connection.head();
    server.await_busy_slots(0);
    connection.finish(&mut response);
    assert!(response.status == 200 && !response.whole, "{response:?}");

    // Here the socket is read, and only the stream's window stays shut.
    let mut client = Streams::open(server.address);
    let mut stream = client.get(&target);
    stream.piece().unwrap();
    server.await_busy_slots(0);
    assert_eq!(stream.await_reset(), h2::Reason::CANCEL);
    client.get("/").rest().expect(200);
}

#[test]
fn one_address_cannot_take_every_connection() {
    let launch = || Launch::new().set("limits.connections_per_address", 2);
    let capped = || launch().set("limits.uncapped_addresses", [""; 0]);
    let proxied = capped().set("routing.trusted_proxies", ["127.0.0.1/32"]);
    for (launch, is_capped) in [(capped(), true), (launch(), false), (proxied, false)] {
        let server = launch.start();
        let hello = server.function("default", "hello");
        for request in [hello.request("GET", "/"), server.anonymous("GET", "/healthz")] {
            let mut held = vec![request.begin(), request.begin()];
            held.iter_mut().for_each(|connection| _ = connection.response().expect(200));
            assert_eq!(request.send().status, if is_capped { 0 } else { 200 });
            held.pop();
            eventually("a new connection is served", || request.send().status == 200);
        }
    }
}
