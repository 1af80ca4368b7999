//! A loopback server with one fixed answer, for testing the clients.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use super::Endpoint;

pub const BODY: &str = "mock";

/// Accepts up to `connections`, and answers each request after `delay`.
pub fn serve(connections: usize, delay: Duration) -> Endpoint {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for socket in listener.incoming().take(connections).flatten() {
            thread::spawn(move || answer(&socket, delay));
        }
    });
    Endpoint::parse(&url).unwrap()
}

fn answer(mut socket: &TcpStream, delay: Duration) -> std::io::Result<()> {
    let length = BODY.len();
    let response = format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n{BODY}");
    for line in BufReader::new(socket).lines() {
        if line?.is_empty() {
            thread::sleep(delay);
            socket.write_all(response.as_bytes())?;
        }
    }
    Ok(())
}
