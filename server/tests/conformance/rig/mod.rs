//! The test rig: starts servers, deploys guests, and speaks HTTP to them byte by byte.

mod admin;
mod archive;
mod authority;
mod collector;
mod disk;
mod function;
pub mod guests;
mod inspect;
mod launch;
mod nats;
mod prometheus;
mod response;
mod server;
mod site;
mod streams;
mod tools;
mod upstream;
mod wire;

use std::io::Write;
use std::time::{Duration, Instant};

pub use self::prometheus::Prometheus;
pub use admin::Upload;
pub use archive::Archive;
pub use authority::Authority;
pub use collector::Collector;
pub use disk::Disk;
pub use function::{Function, Held};
pub use inspect::Inspected;
pub use launch::{BERTH, Launch, Output, Process, berth, berth_at, run, tethered};
pub use nats::{Cable, KEY, Nats, own_address};
pub use response::Response;
pub use server::{Server, multipart};
pub use site::{PROBE_HOST, Protocol, curl};
pub use streams::Streams;
pub use tools::{installed, read_shipped, shipped};
pub use upstream::Upstream;
pub use wire::{Connection, Request};

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// How long anything may take before it counts as a hang.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `holds`, for effects that follow a response and not the other way round.
#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    // Shorter than the limits of a deployed probe, so that they cannot end a wait by accident.
    within(PATIENCE / 2, what, holds);
}

#[track_caller]
pub fn within(patience: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + patience;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Says that something goes unchecked, past the harness's capture of output.
pub fn skip(what: &str, why: &str) {
    let line = format!("skipped: {what}: {why}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// The bytes that the probe's `/stream` sends. Their period is prime, so a lost chunk shows.
pub fn pattern(length: usize) -> Vec<u8> {
    let mut bytes = Vec::from_iter(0..251).repeat(length.div_ceil(251));
    bytes.truncate(length);
    bytes
}

/// Where `needle` first occurs in `haystack`.
pub fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    haystack.windows(needle.len()).position(|window| window == needle)
}
