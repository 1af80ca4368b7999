//! What the shared routes ask of the host, through CGI's variables and WASI preview 1.

use std::env;
use std::ffi::OsString;
use std::fmt::Arguments;
use std::time::Duration;

use wasip1::{FD_STDERR, fd_prestat_get, random_get};

use super::exchange::Request;

pub fn method(_: &Request) -> String {
    variable("REQUEST_METHOD")
}

pub fn scheme(_: &Request) -> &'static str {
    if variable("HTTPS") == "on" { "https" } else { "http" }
}

pub fn authority(_: &Request) -> String {
    variable("HTTP_HOST")
}

/// Turns the variables that stand for headers back into headers.
pub fn headers(_: &Request) -> Vec<(String, Vec<u8>)> {
    let headers = variables().into_iter().filter_map(|(name, value)| {
        let name = name.strip_prefix("HTTP_").or(name.starts_with("CONTENT_").then_some(&name))?;
        Some((name.to_ascii_lowercase().replace('_', "-"), value.into_bytes()))
    });
    headers.collect()
}

/// Empty if it is not set.
pub fn variable(name: &str) -> String {
    text(env::var_os(name).unwrap_or_default())
}

pub fn variables() -> Vec<(String, String)> {
    env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
}

/// A client's header need not be UTF-8.
fn text(bytes: OsString) -> String {
    bytes.to_string_lossy().into_owned()
}

pub fn random_bytes(length: u64) -> Vec<u8> {
    let mut bytes = vec![0; length.try_into().expect("a length that fits in memory")];
    // SAFETY: the pointer and the length are those of `bytes`, which nothing else borrows.
    unsafe { random_get(bytes.as_mut_ptr(), bytes.len()) }.expect("random bytes");
    bytes
}

/// Preview 1 has no call for the seed of hash maps, so it is drawn like any random bytes.
pub fn seed() -> (u64, u64) {
    let number = || u64::from_le_bytes(random_bytes(8).try_into().expect("eight bytes"));
    (number(), number())
}

pub fn preopens() -> usize {
    // SAFETY: the call only describes a descriptor, and fails for one that is not preopened.
    (FD_STDERR + 1..).take_while(|&fd| unsafe { fd_prestat_get(fd) }.is_ok()).count()
}

/// Standard output is the response, so the log has only standard error.
pub fn log_line(line: Arguments) {
    eprintln!("{line}");
}

pub async fn sleep(time: Duration) {
    std::thread::sleep(time);
}
