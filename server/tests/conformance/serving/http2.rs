//! What only HTTP/2 has: streams, their resets, and heads in another form.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use rustix::process::Signal;

use crate::rig::{Connection, KIB, Launch, MIB, PROBE_HOST, Protocol, Streams, eventually};

const HELD: &str = "/sleep?announce=true&ms=200000";
pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

#[test]
fn a_grpc_call_streams_both_ways_and_has_trailers_both_ways() {
    let server = Launch::new().start();
    let probe = server.probe();
    let mut client = Streams::open(server.address);
    let mut call = client.begin(Streams::request("POST", "/trailers").header("te", "trailers"));
    for message in [b"\0\0\0\0\x01a", b"\0\0\0\0\x01b"] {
        call.write(message);
        assert_eq!(call.piece().unwrap().unwrap(), &message[..]);
    }
    let mut trailers = HeaderMap::new();
    trailers.insert("checksum", HeaderValue::from_static("7"));
    trailers.insert("x-forwarded-for", HeaderValue::from_static("192.0.2.1"));
    call.upload.send_trailers(trailers).unwrap();
    let response = call.rest().expect(200);
    assert_eq!(
        (response.all("grpc-status"), response.all("seen")),
        (vec!["0"], vec!["checksum=7"])
    );

    let request = probe.request("POST", "/trailers").chunked().header("TE", "trailers");
    let mut connection = request.header("Connection", "close").begin();
    connection.write("1\r\na\r\n0\r\nchecksum: 7\r\nberth-error: forged\r\n\r\n");
    let answer = String::from_utf8(connection.until_closed()).unwrap();
    assert!(answer.ends_with("0\r\ngrpc-status: 0\r\nseen: checksum=7\r\n\r\n"), "{answer}");
}

#[test]
fn a_failure_or_a_reset_ends_only_its_own_stream() {
    let server = Launch::new().start();
    server.probe();
    let mut client = Streams::open(server.address);
    let mut neighbour = client.begin(Streams::request("POST", "/hold"));
    neighbour.piece().unwrap();

    let mut failing = client.begin(Streams::request("POST", "/trap-after-chunk"));
    failing.piece().unwrap();
    failing.upload.send_data(Bytes::new(), true).unwrap();
    assert_eq!(failing.piece().unwrap_err().reason(), Some(h2::Reason::INTERNAL_ERROR));

    // Before the head, after it, and in an upload, which no reason may make look whole.
    for (method, target) in [("GET", "/sleep?ms=200000"), ("GET", HELD), ("POST", "/drain")] {
        server.await_busy_slots(1);
        let mut stream = client.begin(Streams::request(method, target));
        server.await_busy_slots(2);
        stream.upload.send_reset(h2::Reason::NO_ERROR);
    }
    server.await_busy_slots(1);
    assert_eq!(server.metric("berth_requests_total", &[("outcome", "ok")]), 0.0);
    neighbour.upload.send_data(Bytes::new(), true).unwrap();
    assert_eq!(neighbour.rest().ok(), "intact\n");
}

#[test]
fn heads_are_held_to_the_same_rules() {
    let server = Launch::new().set("limits.request_body_mib", 1).start();
    server.probe();
    let mut client = Streams::open(server.address);
    let mut send = |request| client.begin(request).rest();
    let get = |target: &str| Streams::request("GET", target);

    send(get("/").header("host", PROBE_HOST.to_uppercase())).expect(200);
    send(get("/").header("host", "hello.default.localhost")).expect_error(400, "bad-request");
    // From HTTP/1.1, a request has no :authority.
    send(get("/").uri("/").header("host", PROBE_HOST)).expect(200);
    send(get("/").uri("/default/probe/")).expect_error(400, "bad-request");
    send(get("/").uri(format!("http://user@{PROBE_HOST}/"))).expect_error(400, "bad-request");

    send(get(&format!("/{}", "u".repeat(16 * KIB - 1)))).expect(200);
    send(get(&format!("/{}", "u".repeat(16 * KIB)))).expect_error(414, "bad-request");
    let with = |count, name, bytes| {
        (0..count).fold(get("/dump"), |request, _| request.header(name, "h".repeat(bytes)))
    };
    send(with(56, "x", KIB)).expect(200);
    send(with(64, "x", KIB)).expect_error(431, "bad-request");
    send(with(101, "x", 1)).expect_error(431, "bad-request");
    assert_eq!(send(with(200, "cookie", 1)).seen("cookie"), [["h"; 200].join("; ")]);

    let mut upload = client.begin(Streams::request("POST", "/drain"));
    upload.upload.send_data(vec![0; MIB + 1].into(), true).unwrap();
    assert_eq!(upload.rest().header("berth-error"), Some("body-too-large"));
}

#[test]
fn a_preface_may_come_in_pieces() {
    let server = Launch::new().set("limits.header_timeout_ms", 2000).start();
    let mut connection = Connection::open(server.address);
    for piece in PREFACE.chunks(5) {
        connection.write(piece);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let mut frame = [0; 4];
    std::io::Read::read_exact(&mut connection.socket(), &mut frame).unwrap();
    assert_eq!(frame[3], 4, "the answer does not begin with SETTINGS");
}

#[test]
fn streams_and_what_they_send_ahead_are_capped() {
    let launch = Launch::new().set("http2.streams", 3).set("http2.stream_window_kib", 100);
    let server = launch.set("http2.connection_window_kib", 150).start();
    server.probe();
    let mut client = Streams::open(server.address);
    client.get("/").rest().expect(200);
    assert_eq!(client.sender.current_max_send_streams(), 3);

    let _open = [100, 50, 0].map(|kib| {
        let mut stream = client.begin(Streams::request("POST", HELD));
        stream.piece().unwrap();
        stream.upload.reserve_capacity(MIB);
        eventually("the window is what is left", || stream.upload.capacity() == kib * KIB);
        stream
    });
}

#[test]
fn a_client_that_keeps_resetting_loses_its_connection() {
    let server = Launch::new().set("http2.resets", 3).start();
    server.probe();
    let mut client = Streams::open(server.address);
    for target in ["/", "/trap", "/status?code=204", "/unfinished?code=200&body=a"].repeat(4) {
        client.get(target).rest();
    }
    client.get("/").rest().expect(200);
    eventually("the connection takes no more streams", || {
        client.try_begin(Streams::request("GET", HELD)).map(|mut one| one.piece()).is_none()
    });
    client.await_closed();
    server.await_busy_slots(0);
    Streams::open(server.address).get("/").rest().expect(200);
}

#[test]
fn stopping_finishes_open_streams_and_waits_for_no_idle_client() {
    let mut server =
        Launch::new().set("shutdown_ms", 600_000).set("limits.header_timeout_ms", 600_000).start();
    server.probe();
    let (mut deaf, _silent) = (Connection::open(server.address), Connection::open(server.address));
    deaf.write(PREFACE);
    let mut client = Streams::open(server.address);
    let mut held = client.begin(Streams::request("POST", "/hold"));
    held.piece().unwrap();

    server.signal(Signal::TERM);
    eventually("new streams are refused", || {
        client.try_begin(Streams::request("GET", "/")).is_none()
    });
    deaf.until_closed();
    drop(deaf);
    held.upload.send_data(Bytes::new(), true).unwrap();
    assert_eq!(held.rest().ok(), "intact\n");
    assert!(server.wait().success());
}

#[test]
fn stopping_finishes_a_response_under_tls() {
    for protocol in [Protocol::Http1Tls, Protocol::Http2Tls] {
        let mut site = protocol.start(Launch::new());
        site.server.probe();
        let mut events = site.begin("/events?ms=1500");
        events.await_text("data: 1\n\n");
        site.server.signal(Signal::TERM);
        assert!(events.finish() && site.server.wait().success());
        events.await_text("data: 1\n\ndata: 2\n\n");
    }
}
