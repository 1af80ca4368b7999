//! A CGI function that greets, counts and echoes.

use std::env;
use std::io::{self, BufRead, Write};
use std::sync::atomic::{AtomicU32, Ordering};

/// Every request gets a fresh sandbox, so this never passes 1.
static REQUESTS: AtomicU32 = AtomicU32::new(0);

/// An error makes a failing exit, which tells the client that the body was cut off.
fn main() -> io::Result<()> {
    let method = env::var("REQUEST_METHOD").unwrap_or_default();
    let path = env::var("PATH_INFO").unwrap_or_default();
    match (method.as_str(), path.as_str()) {
        ("GET", "/") => respond(200, "Hello from Rust!\n".as_bytes()),
        ("GET", "/count") => {
            let count = REQUESTS.fetch_add(1, Ordering::Relaxed) + 1;
            respond(200, format!("{count}\n").as_bytes())
        }
        ("POST", "/echo") => respond(200, io::stdin().lock()),
        _ => respond(404, "Not found\n".as_bytes()),
    }
}

/// Sends the head, then streams `content` as the body.
fn respond(status: u16, mut content: impl BufRead) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(format!("Status: {status}\nContent-Type: text/plain\n\n").as_bytes())?;
    loop {
        // Standard output would hold back whatever follows the last line end.
        out.flush()?;
        let piece = content.fill_buf()?;
        if piece.is_empty() {
            return Ok(());
        }
        out.write_all(piece)?;
        let length = piece.len();
        content.consume(length);
    }
}
