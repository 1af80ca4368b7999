//! The test rig: starts servers, deploys guests, and speaks HTTP to them byte by byte.

mod admin;
mod collector;
mod function;
pub mod guests;
mod launch;
mod response;
mod server;
mod wire;

use std::io::Write;
use std::time::{Duration, Instant};

pub use admin::Upload;
pub use collector::Collector;
pub use function::{Function, Held};
pub use launch::{Launch, Output, berth, run};
pub use response::Response;
pub use server::{Server, multipart};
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
fn within(patience: Duration, what: &str, mut holds: impl FnMut() -> bool) {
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
