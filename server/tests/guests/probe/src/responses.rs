//! Responses of every shape, whole and broken.

use std::time::Duration;

use crate::call::{Call, read_body};

/// Sends `bytes` bytes, of which byte `n` is `n % 251`, then logs `streamed`.
pub fn stream(call: Call) {
    let mut left: usize = call.arg("bytes");
    let block: Vec<u8> = (0..251).cycle().take(251 * 16).collect();
    let body = call.begin(200, &[]);
    while left > 0 {
        let length = left.min(block.len());
        body.write(&block[..length]);
        left -= length;
    }
    println!("streamed");
    body.finish();
}

/// Sends each piece of the request's body back as it arrives.
pub fn echo(call: Call) {
    let body = call.begin(200, &[]);
    read_body(&body.request, |bytes| body.write(bytes));
    body.finish();
}

/// Reads the request's whole body, and only then reports its length.
pub fn drain(call: Call) {
    let mut length = 0;
    read_body(&call.request, |bytes| length += bytes.len());
    call.reply(&format!("{length}\n"));
}

/// Tests look for this name in backtraces.
#[inline(never)]
pub fn trap_on_purpose() {
    // A side effect of its own keeps the function from being merged with others that only trap.
    eprintln!("about to trap");
    std::arch::wasm32::unreachable()
}

pub fn trap_after_head(call: Call) {
    let _body = call.begin(200, &[]);
    trap_on_purpose();
}

/// Says `held`, waits for the request's body to end, and traps.
pub fn trap_after_chunk(call: Call) {
    let body = call.begin(200, &[]);
    body.write(b"held\n");
    read_body(&body.request, |_| ());
    trap_on_purpose();
}

/// As [`status`], but returns without finishing the body.
pub fn unfinished(call: Call) {
    let (code, text) = (call.arg("code"), call.optional::<String>("body"));
    call.begin(code, &[]).write(text.unwrap_or_default().as_bytes());
}

/// Declares a `Content-Length` of `declared`, and sends ten bytes in writes of `step` bytes,
/// sleeping for `pause_ms` after each.
pub fn length(call: Call) {
    let (declared, step): (String, usize) = (call.arg("declared"), call.arg("step"));
    let pause = call.optional("pause_ms").map(Duration::from_millis);
    let body = call.begin(200, &[("content-length", &declared)]);
    for chunk in b"0123456789".chunks(step) {
        body.write(chunk);
        if let Some(pause) = pause {
            std::thread::sleep(pause);
        }
    }
    body.finish();
}

/// Answers with the status `code`, and with `body` if it is given.
pub fn status(call: Call) {
    let (code, text) = (call.arg("code"), call.optional::<String>("body"));
    let body = call.begin(code, &[]);
    body.write(text.unwrap_or_default().as_bytes());
    body.finish();
}

pub fn cookies(call: Call) {
    let headers = [("set-cookie", "a=1"), ("set-cookie", "b=2")];
    call.begin(200, &headers).finish();
}

/// Tries to pass for the platform.
pub fn berth_headers(call: Call) {
    let names = ["berth-error", "berth-request-id", "Berth-Other", "x-kept"];
    call.begin(200, &names.map(|name| (name, "forged"))).finish();
}

/// Answers in full, sleeps for `ms`, and logs `finished afterwards`.
pub fn afterwards(call: Call) {
    let time = Duration::from_millis(call.arg("ms"));
    call.reply("answered\n");
    std::thread::sleep(time);
    println!("finished afterwards");
}
