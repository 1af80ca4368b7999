//! Crowds of clients that are slow, and clients that flood a connection with frames.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};
use serde_json::json;

use super::estate::Estate;
use crate::rig::{
    Connection, Inspected, Launch, MIB, PROBE_HOST, Server, Streams, eventually, skip,
};
use crate::serving::http2::PREFACE;

const CROWD: usize = 5000;

fn descriptors(server: &Server) -> usize {
    std::fs::read_dir(format!("/proc/{}/fd", server.pid())).unwrap().count()
}

#[test]
fn five_thousand_slow_clients_hold_nobody_up_and_are_dropped() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if maximum.is_some_and(|most| most < 3 * CROWD as u64) {
        return skip("5,000 slow clients", "the hard limit on open files is too low");
    }
    berth_system::descriptors::raise_limit().unwrap();
    let launch =
        Launch::new().set("limits.header_timeout_ms", 8000).set("limits.body_timeout_ms", 8000);
    let server = launch.set("limits.send_timeout_ms", 8000).start();
    let mut estate = Estate::found(&server);
    let other = server.tenant_with_probe("other", json!({}));
    let (usual, table) = (descriptors(&server), Inspected(server.pid()).table_size());

    let head = |line: &str, rest: &str| {
        format!("{line} HTTP/1.1\r\nHost: {PROBE_HOST}\r\n{rest}").into_bytes()
    };
    let crowd = Vec::from_iter((0..CROWD).map(|place| {
        let mut socket = TcpStream::connect(server.address).unwrap();
        let begun = match place % 500 {
            0 => head("GET /stream?bytes=2000000000", "\r\n"),
            1..100 => head("POST /drain", "Content-Length: 1000\r\n\r\na"),
            100..200 => PREFACE.to_vec(),
            200..300 => Vec::new(),
            _ => head("GET /", "Never-Ends: "),
        };
        socket.write_all(&begun).unwrap();
        socket
    }));
    other.expect_healthy();
    assert!(estate.grow(&server).is_empty());
    assert!(descriptors(&server) > CROWD / 2);
    assert_eq!(Inspected(server.pid()).table_size(), table, "a worker waited for it to grow");

    // Sending a head bit by bit buys no time.
    eventually("they have all been dropped", || {
        let dribblers = crowd.iter().enumerate().filter(|(place, _)| place % 500 >= 490);
        dribblers.for_each(|(_, mut socket)| drop(socket.write_all(b"a")));
        std::thread::sleep(Duration::from_millis(200));
        descriptors(&server) <= usual + 5
    });
    server.await_busy_slots(0);
    estate.expect_recovery(server);
}

/// What is sent for one stream.
type Frames = fn(u32) -> Vec<u8>;

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// A whole request for a guest that would sleep for minutes.
fn request(stream: u32) -> Vec<u8> {
    let literal = |name: u8, value: &str| {
        [&[name, value.len().try_into().unwrap()], value.as_bytes()].concat()
    };
    frame(
        1,
        0x5,
        stream,
        &[&[0x82, 0x86][..], &literal(4, "/sleep?ms=200000"), &literal(1, PROBE_HOST)].concat(),
    )
}

#[test]
fn a_flood_of_resets_or_other_frames_costs_only_its_own_connection() {
    let server = Launch::new().set("limits.header_timeout_ms", 3000).start();
    let estate = Estate::found(&server);
    let mut bystander = Streams::open(server.address);
    let mut held = bystander.begin(Streams::request("POST", "/hold"));
    held.piece().unwrap();
    let peak = || Inspected(server.pid()).kib("VmHWM") << 10;
    let before = peak();

    let floods: [(&str, Frames); 5] = [
        ("RST_STREAM", |id| [request(id), frame(3, 0, id, &[0, 0, 0, 8])].concat()),
        // These two make the server do the resetting.
        ("WINDOW_UPDATE", |id| [request(id), frame(8, 0, id, &[0x7f, 0xff, 0xff, 0xff])].concat()),
        ("DATA", |id| [request(id), frame(0, 0, id, b"late")].concat()),
        ("CONTINUATION", |id| frame(if id == 1 { 1 } else { 9 }, 0, 1, &[])),
        ("PING", |_| frame(6, 0, 0, &[0; 8]).repeat(5)),
    ];
    for (name, frames) in floods {
        let mut connection = Connection::open(server.address);
        connection.write(PREFACE);
        let mut writer = connection.socket().try_clone().unwrap();
        std::thread::scope(|scope| {
            // In bursts, so that streams are handed over before they are reset, and then in a rush.
            scope.spawn(move || {
                (0..100_000).try_for_each(|count| {
                    std::thread::sleep(Duration::from_micros(if count < 2000 { 50 } else { 0 }));
                    writer.write_all(&frames(2 * count + 1))
                })
            });
            Streams::open(server.address).get("/").rest().expect(200);
            let mut answer = connection.socket().take(1 << 30);
            let ended = std::io::copy(&mut answer, &mut std::io::sink());
            assert!(
                !ended.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock),
                "{name}"
            );
        });
        server.await_busy_slots(1);
    }
    assert!(peak() < before + 128 * MIB as u64);
    held.upload.send_data(bytes::Bytes::new(), true).unwrap();
    assert_eq!(held.rest().ok(), "intact\n");
    estate.expect_recovery(server);
}
