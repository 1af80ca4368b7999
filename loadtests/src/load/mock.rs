//! A loopback server with one fixed answer, for testing the clients.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use super::Endpoint;

pub const BODY: &str = "mock";

/// Accepts up to `connections`, and answers each request after `delay`.
pub fn serve(connections: usize, delay: Duration) -> Endpoint {
    start(connections, move || thread::sleep(delay))
}

/// Answers at once, except that request number `at` stops the whole server for `stall`.
pub fn stalling(at: usize, stall: Duration) -> Endpoint {
    let requests = Mutex::new(0);
    start(1000, move || {
        let mut requests = requests.lock().unwrap();
        *requests += 1;
        if *requests == at {
            thread::sleep(stall);
        }
    })
}

fn start(connections: usize, work: impl Fn() + Send + Sync + 'static) -> Endpoint {
    let (listener, work) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(work));
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for socket in listener.incoming().take(connections).flatten() {
            let work = work.clone();
            thread::spawn(move || answer(&socket, &*work));
        }
    });
    Endpoint::parse(&url).unwrap()
}

fn answer(mut socket: &TcpStream, work: &dyn Fn()) -> std::io::Result<()> {
    let length = BODY.len();
    let response = format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n{BODY}");
    for line in BufReader::new(socket).lines() {
        if line?.is_empty() {
            work();
            socket.write_all(response.as_bytes())?;
        }
    }
    Ok(())
}
