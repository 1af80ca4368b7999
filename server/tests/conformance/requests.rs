//! Which requests reach a guest, and what it sees of them.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::matrix::Target;
use crate::rig::{Connection, Function, KIB, Launch, MIB, Request, Response, eventually};

matrix! {
    the_guest_sees_the_request_as_it_was_sent,
    a_request_needs_exactly_one_host,
    every_response_has_its_own_id_which_the_guest_sees,
    a_clients_platform_headers_are_replaced,
    a_trusted_proxys_headers_are_kept,
    urls_and_headers_are_bounded,
    a_declared_body_over_the_limit_is_refused_unread,
    a_streamed_body_is_cut_at_the_limit,
}

const PLATFORM_HEADERS: [&str; 6] = [
    "berth-error",
    "berth-other",
    "spin-client-addr",
    "x-forwarded-host",
    "x-forwarded-proto",
    "forwarded",
];

fn the_guest_sees_the_request_as_it_was_sent(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let request = probe.request("PURGE", "/a%20b//c?x=1&y=%2F").header("X-Two", 1);
    let dump = request.header("X-Two", 2).send().expect(200);
    assert_eq!(dump.seen(":method"), ["PURGE"]);
    assert_eq!(dump.seen(":target"), ["/a%20b//c?x=1&y=%2F"]);
    assert_eq!(dump.seen(":authority"), [probe.host]);
    assert_eq!(dump.seen("x-two"), if target.is_cgi() { &["1, 2"][..] } else { &["1", "2"] });
}

fn a_request_needs_exactly_one_host(target: Target) {
    let server = target.start();
    server.probe();
    let bare = Request::new(server.address, "GET", "/default/probe/");
    bare.send().expect_error(400, "bad-request");
    let one = bare.header("Host", "localhost");
    one.send().expect(200);
    one.header("Host", "probe.default.localhost").send().expect_error(400, "bad-request");
}

fn every_response_has_its_own_id_which_the_guest_sees(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let mut ids = BTreeSet::new();
    for _ in 0..20 {
        let dump = probe.get("/dump").expect(200);
        assert_eq!(dump.seen("berth-request-id"), [dump.id()]);
        assert!(ids.insert(dump.id().to_owned()), "{} came twice", dump.id());
    }
}

fn send_forged(probe: &Function) -> Response {
    let request = probe.request("GET", "/dump").header("X-Forwarded-For", "192.0.2.1");
    let names = PLATFORM_HEADERS.into_iter().chain(["Berth-Request-Id"]);
    let dump = names.fold(request, |request, name| request.header(name, "forged")).send();
    assert_ne!(dump.id(), "forged");
    assert_eq!(dump.seen("berth-request-id"), [dump.id()]);
    dump.expect(200)
}

fn a_clients_platform_headers_are_replaced(target: Target) {
    // Trusting some proxy is not trusting this client.
    for proxies in [vec![], vec!["192.0.2.0/24"]] {
        let server = target.launch().set("routing.trusted_proxies", proxies).start();
        let dump = send_forged(&server.probe());
        assert_eq!(dump.seen("x-forwarded-for"), ["127.0.0.1"]);
        assert!(!dump.text().contains("forged"), "{dump:?}");
    }
}

fn a_trusted_proxys_headers_are_kept(target: Target) {
    let server = target.launch().set("routing.trusted_proxies", ["127.0.0.0/8"]).start();
    let dump = send_forged(&server.probe());
    assert_eq!(dump.seen("x-forwarded-for").join(", "), "192.0.2.1, 127.0.0.1");
    for name in PLATFORM_HEADERS {
        assert_eq!(dump.seen(name), ["forged"], "for {name}");
    }
    let request = server.probe().request("GET", "/dump").header("berth-caller", "forged");
    let dump = request.header("berth-schedule", "forged").send().expect(200);
    assert!(!dump.text().contains("forged"), "{dump:?}");
}

fn urls_and_headers_are_bounded(target: Target) {
    let lowered = target.launch().set("limits.url_kib", 2).set("limits.headers_kib", 8);
    for (launch, url_kib, headers_kib) in [(target.launch(), 16, 64), (lowered, 2, 8)] {
        let server = launch.start();
        let probe = server.probe();
        let url = |bytes: usize| probe.get(&format!("/{}", "u".repeat(bytes - 1)));
        url(url_kib * KIB).expect(200);
        url(url_kib * KIB + 1).expect_error(414, "bad-request");

        let headers = |kib| {
            let add = |request: Request, n| request.header(&format!("x-{n}"), "h".repeat(KIB));
            (0..kib).fold(probe.request("GET", "/dump"), add).send()
        };
        headers(headers_kib * 7 / 8).expect(200);
        headers(headers_kib).expect_error(431, "bad-request");
    }
}

fn a_declared_body_over_the_limit_is_refused_unread(target: Target) {
    let server = target.start();
    let request = server.probe().request("POST", "/drain").header("Expect", "100-continue");
    let declare = |bytes| request.clone().header("Content-Length", bytes).begin();
    assert_eq!(declare(100 * MIB).head().status, 100);
    declare(100 * MIB + 1).response().expect_error(413, "body-too-large");
}

fn a_streamed_body_is_cut_at_the_limit(target: Target) {
    let server = target.launch().set("limits.request_body_mib", 1).start();
    let probe = server.probe();
    let upload = |bytes| {
        let mut connection = probe.request("POST", "/drain").chunked().begin();
        connection.write_chunk(&vec![0; bytes]);
        connection.write_chunk(b"");
        connection.response()
    };
    assert_eq!(upload(MIB).ok(), format!("{MIB}\n"));
    upload(MIB + 1).expect_error(413, "body-too-large");

    // A script starts only once such a body is whole.
    if target.is_cgi() {
        return;
    }
    // Once the head has gone, only a broken transfer can say so.
    let mut connection = probe.request("POST", "/hold").chunked().begin();
    let mut response = connection.head();
    connection.write_chunk(&vec![0; MIB + 1]);
    connection.write_chunk(b"");
    connection.finish(&mut response);
    assert!(response.status == 200 && !response.whole, "{response:?}");
}

#[test]
fn what_is_not_http_gets_a_400() {
    let server = Launch::new().start();
    let start = "POST / HTTP/1.1\r\nHost: hello.default.localhost\r\n";
    for bytes in [
        "\x16\x03\x01 not HTTP\r\n\r\n".to_owned(),
        format!("{start}no colon\r\n\r\n"),
        format!("{start}Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"),
    ] {
        let mut connection = Connection::open(server.address);
        connection.write(bytes);
        connection.response().expect(400);
    }
    server.function("default", "hello").get("/").expect(200);
}

#[test]
fn http_1_0_needs_no_host() {
    let server = Launch::new().start();
    let mut connection = Connection::open(server.address);
    connection.write("GET /default/hello/ HTTP/1.0\r\n\r\n");
    assert_eq!(connection.response().ok(), "Hello from Berth!\n");
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let server = Launch::new().start();
    let probe = server.probe();
    let mut connection = probe.request("GET", "/sleep?ms=100").begin();
    connection.begin(&probe.request("GET", "/count"));
    assert_eq!(connection.response().ok(), "slept\n");
    assert_eq!(connection.response().ok(), "1\n");
}

#[test]
fn a_head_that_never_ends_is_dropped() {
    let server = Launch::new().set("limits.header_timeout_ms", 300).start();
    let mut connection = Connection::open(server.address);
    // Less than the default time-out.
    connection.socket().set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    connection.write("GET /default/hello/ HTTP/1.1\r\nHost: localhost\r\n");
    assert!(!connection.until_closed().starts_with(b"HTTP/1.1 200"));
}

#[test]
fn connections_are_bounded() {
    let server = Launch::new().set("limits.connections", 2).start();
    let probe = server.probe();
    let held = [probe.hold("/hold"), probe.hold("/hold")];

    // The third may be kept waiting or turned away, but not served.
    let third = probe.request("GET", "/").begin();
    third.socket().set_read_timeout(Some(Duration::from_millis(500))).unwrap();
    let mut start = [0; 12];
    let _ = third.socket().peek(&mut start);
    assert_ne!(&start, b"HTTP/1.1 200");

    drop((held, third));
    eventually("a new connection is served", || probe.get("/").status == 200);
}
