//! Responses of every shape, whole and broken.

use std::time::Duration;

use crate::abi::exchange::read_body;
use crate::abi::host::{self, log_line};
use crate::call::Call;

/// Sends `bytes` bytes, of which byte `n` is `n % 251`, then logs `streamed`.
pub async fn stream(call: Call) {
    let mut left: usize = call.arg("bytes");
    let block: Vec<u8> = (0..251).cycle().take(251 * 16).collect();
    let body = call.begin(200, &[]).await;
    while left > 0 {
        let length = left.min(block.len());
        body.write(&block[..length]).await;
        left -= length;
    }
    log_line(format_args!("streamed"));
    body.finish().await;
}

/// Sends a server-sent event, is quiet for `ms`, and sends another.
pub async fn events(call: Call) {
    let time = Duration::from_millis(call.arg("ms"));
    let body = call.begin(200, &[("content-type", "text/event-stream")]).await;
    body.write(b"data: 1\n\n").await;
    host::sleep(time).await;
    body.write(b"data: 2\n\n").await;
    body.finish().await;
}

/// Sends each piece of the request's body back as it arrives.
pub async fn echo(call: Call) {
    let body = call.begin(200, &[]).await;
    read_body(&body.request, async |bytes| body.write(bytes).await).await;
    body.finish().await;
}

/// Reads the request's whole body, and only then reports its length.
pub async fn drain(call: Call) {
    let mut length = 0;
    read_body(&call.request, async |bytes| length += bytes.len()).await;
    call.reply(&format!("{length}\n")).await;
}

/// Tests look for this name in backtraces.
#[inline(never)]
pub fn trap_on_purpose() {
    // A side effect of its own keeps the function from being merged with others that only trap.
    eprintln!("about to trap");
    std::arch::wasm32::unreachable()
}

pub async fn trap_after_head(call: Call) {
    let _body = call.begin(200, &[]).await;
    trap_on_purpose();
}

/// Says `held`, waits for the request's body to end, and traps.
pub async fn trap_after_chunk(call: Call) {
    let body = call.begin(200, &[]).await;
    body.write(b"held\n").await;
    read_body(&body.request, async |_| ()).await;
    trap_on_purpose();
}

/// As [`status`], but returns without finishing the body.
pub async fn unfinished(call: Call) {
    let (code, text) = (call.arg("code"), call.optional::<String>("body"));
    call.begin(code, &[]).await.write(text.unwrap_or_default().as_bytes()).await;
}

/// Declares a `Content-Length` of `declared`, and sends ten bytes in writes of `step` bytes,
/// sleeping for `pause_ms` after each.
pub async fn length(call: Call) {
    let (declared, step): (String, usize) = (call.arg("declared"), call.arg("step"));
    let pause = call.optional("pause_ms").map(Duration::from_millis);
    let body = call.begin(200, &[("content-length", &declared)]).await;
    for chunk in b"0123456789".chunks(step) {
        body.write(chunk).await;
        if let Some(pause) = pause {
            host::sleep(pause).await;
        }
    }
    body.finish().await;
}

/// Answers with the status `code`, and with `body` if it is given.
pub async fn status(call: Call) {
    let (code, text) = (call.arg("code"), call.optional::<String>("body"));
    let body = call.begin(code, &[]).await;
    body.write(text.unwrap_or_default().as_bytes()).await;
    body.finish().await;
}

pub async fn cookies(call: Call) {
    let headers = [("set-cookie", "a=1"), ("set-cookie", "b=2")];
    call.begin(200, &headers).await.finish().await;
}

/// Tries to pass for the platform.
pub async fn berth_headers(call: Call) {
    let names = ["berth-error", "berth-request-id", "Berth-Other", "x-kept"];
    call.begin(200, &names.map(|name| (name, "forged"))).await.finish().await;
}

/// Answers in full, sleeps for `ms`, and logs `finished afterwards`.
pub async fn afterwards(call: Call) {
    let time = Duration::from_millis(call.arg("ms"));
    call.reply("answered\n").await;
    host::sleep(time).await;
    log_line(format_args!("finished afterwards"));
}
