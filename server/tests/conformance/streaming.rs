//! Bodies flow in both directions as they are made, at the pace of the slower side.

use std::io::{ErrorKind, Write};
use std::net::Shutdown;
use std::time::Duration;

use crate::matrix::Target;
use crate::rig::{Launch, MIB, Request, pattern};

matrix! {
    responses_of_any_size_arrive_intact,
    a_50_mib_upload_is_echoed,
    an_echo_begins_before_the_upload_ends,
    a_client_that_does_not_read_holds_the_guest_back,
    a_guest_that_does_not_read_holds_the_client_back,
    a_cut_off_upload_never_looks_whole_to_the_guest,
    an_unread_upload_is_not_taken_for_the_next_request,
}

fn responses_of_any_size_arrive_intact(target: Target) {
    let server = target.start();
    let probe = server.probe();
    for bytes in [0, 1, 4096, 65_537, 3 * MIB] {
        let response = probe.get(&format!("/stream?bytes={bytes}")).expect(200);
        assert!(response.body == pattern(bytes), "for {bytes} bytes: {response:?}");
    }
}

fn a_50_mib_upload_is_echoed(target: Target) {
    let server = target.start();
    let body = pattern(50 * MIB);
    let response = server.probe().post("/echo", &body).expect(200);
    assert!(response.body == body, "{response:?}");
}

fn an_echo_begins_before_the_upload_ends(target: Target) {
    let server = target.start();
    let mut connection =
        server.probe().request("POST", "/echo").header("Content-Length", 7).begin();
    connection.write(b"one");
    let mut response = connection.head();
    assert_eq!(connection.chunks(3), b"one");
    connection.write(b"two");
    assert_eq!(connection.chunks(3), b"two");
    connection.write(b".");
    connection.finish(&mut response);
    assert_eq!(response.ok(), ".");
}

fn a_client_that_does_not_read_holds_the_guest_back(target: Target) {
    let server = target.launch().set("workers", 1).start();
    // Far more than the kernel buffers for a socket that is not being read.
    let request = server.probe().request("GET", &format!("/stream?bytes={}", 32 * MIB));
    let mut stalled = request.begin();
    let mut response = stalled.head();

    // Had nothing held the first guest back, it would have ended before one that started later.
    let later = request.send().expect(200);
    server.await_log(&[later.id(), "streamed"]);
    assert_eq!(server.logged(&[response.id(), "streamed"]), None);

    stalled.finish(&mut response);
    assert!(response.expect(200).body == pattern(32 * MIB));
}

fn a_guest_that_does_not_read_holds_the_client_back(target: Target) {
    let server = target.start();
    let request = server.probe().request("POST", "/sleep?ms=200000");
    let connection = request.header("Content-Length", 64 * MIB).begin();
    server.await_busy_slots(1);
    connection.socket().set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let stalled = connection.socket().write_all(&vec![0; 64 * MIB]).unwrap_err();
    assert_eq!(stalled.kind(), ErrorKind::WouldBlock);
}

fn a_cut_off_upload_never_looks_whole_to_the_guest(target: Target) {
    let server = target.start();
    let probe = server.probe();
    assert_eq!(probe.post("/drain", "half").ok(), "4\n");

    let request = probe.request("POST", "/drain");
    let sized = request.clone().header("Content-Length", 8);
    for (request, start) in [(sized, "half"), (request.chunked(), "4\r\nhalf\r\n")] {
        let mut connection = request.begin();
        connection.write(start);
        server.await_busy_slots(1);
        connection.socket().shutdown(Shutdown::Write).unwrap();
        assert_ne!(connection.response().status, 200);
        server.await_busy_slots(0);
    }
}

fn an_unread_upload_is_not_taken_for_the_next_request(target: Target) {
    let server = target.start();
    let probe = server.probe();
    let body = format!("GET /status?code=418 HTTP/1.1\r\nHost: {}\r\n\r\n", probe.host);
    let request = probe.request("POST", "/count").header("Content-Length", body.len());
    let mut connection = request.begin();
    assert_eq!(connection.response().ok(), "1\n");
    connection.write(body);
    assert_eq!(connection.send(&probe.request("GET", "/count")).ok(), "1\n");
}

#[test]
fn a_connection_outlives_an_unread_upload_or_its_response_says_that_it_will_not() {
    let server = Launch::new().start();
    let (probe, most) = (server.probe(), 256 << 10);
    let to_guest = || probe.request("POST", "/count");
    let to_nobody =
        || Request::new(server.address, "POST", "/nobody/here/").header("Host", "localhost");
    let to_admin = || server.operator("PUT", "/v1/nothing");
    for request in [&to_guest as &dyn Fn() -> Request, &to_nobody, &to_admin] {
        let mut connection = request().header("Content-Length", most).begin();
        let first = connection.response();
        assert_eq!(first.header("connection"), None);
        connection.write(pattern(most));
        assert_eq!(connection.send(&request().header("Content-Length", 0)).status, first.status);

        for request in [
            request().header("Content-Length", most + 1),
            request().header("Content-Length", 1).header("Expect", "100-continue"),
            request().chunked(),
        ] {
            let mut connection = request.begin();
            let response = std::iter::repeat_with(|| connection.response())
                .find(|response| response.status != 100);
            assert_eq!(response.unwrap().header("connection"), Some("close"));
            assert_eq!(connection.until_closed(), b"");
        }
    }
    let read = probe.post("/drain", pattern(most + 1)).expect(200);
    assert_eq!(read.header("connection"), None);
}
