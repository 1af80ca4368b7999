//! Reports what a guest can see, and writes to its log.

use std::fmt::Write;

use crate::abi::host::{self, log_line};
use crate::call::Call;

/// Lists the request as `name: value` lines, with its pseudo-headers first.
pub async fn dump(call: Call) {
    let (method, authority) = (host::method(&call.request), host::authority(&call.request));
    let target = &call.target;
    let mut text = format!(":method: {method}\n:target: {target}\n:authority: {authority}\n");
    let _ = writeln!(text, ":scheme: {}", host::scheme(&call.request));
    for (name, value) in host::headers(&call.request) {
        let _ = writeln!(text, "{name}: {}", String::from_utf8_lossy(&value));
    }
    call.reply(&text).await;
}

/// How the variables that describe a CGI request begin.
const OF_CGI: [&str; 10] = [
    "CONTENT_", "GATEWAY_", "HTTP_", "PATH_", "QUERY_", "REMOTE_", "REQUEST_", "SCRIPT_",
    "SERVER_", "X_",
];

/// Lists the environment as `NAME=value` lines, and CGI's own variables only with `all=true`.
pub async fn env(call: Call) {
    let mut variables = host::variables();
    if cfg!(target_env = "p1") && call.optional("all") != Some(true) {
        variables.retain(|(name, _)| !OF_CGI.iter().any(|start| name.starts_with(start)));
    }
    let lines = variables.iter().map(|(name, value)| format!("{name}={value}\n"));
    call.reply(&lines.collect::<String>()).await;
}

/// Asks for `bytes` random bytes, and reports the first 16 and the seed for hash maps.
pub async fn random(call: Call) {
    let bytes = host::random_bytes(call.arg("bytes"));
    assert_eq!(bytes.len(), call.arg("bytes"), "WASI 0.3 lets a host give fewer");
    let first = u128::from_le_bytes(*bytes.first_chunk().expect("16 bytes or more"));
    let (low, high) = host::seed();
    call.reply(&format!("{first} {low}-{high}\n")).await;
}

/// Logs a line on each stream, one full of control characters, and one with no line end.
pub async fn log(call: Call) {
    log_line(format_args!("said on stdout"));
    eprintln!("said on stderr");
    log_line(format_args!("before\x1b[2J\r\x07\0\u{9b}after"));
    eprint!("left unended");
    call.reply("logged\n").await;
}

/// Logs `lines` lines of `width` tildes.
pub async fn flood_log(call: Call) {
    let line = "~".repeat(call.arg("width"));
    for _ in 0..call.arg::<u32>("lines") {
        log_line(format_args!("{line}"));
    }
    call.reply("flooded\n").await;
}

/// Reports the number of preopened folders, and whether the file `path` can be read.
pub async fn files(call: Call) {
    let readable = std::fs::read(call.arg::<String>("path")).is_ok();
    call.reply(&format!("{} {readable}\n", host::preopens())).await;
}

/// Prints each variable on a line of its own, after `padding` spaces.
pub async fn log_env(call: Call) {
    let padding = " ".repeat(call.arg("padding"));
    for (name, value) in host::variables() {
        log_line(format_args!("{padding}{name}={value}"));
    }
    call.reply("logged\n").await;
}
