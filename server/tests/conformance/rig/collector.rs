//! A stand-in for an OTLP collector, on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};

use super::PATIENCE;

pub struct Collector {
    pub url: String,
    exports: Receiver<Export>,
}

/// One request that the collector accepted.
pub struct Export {
    /// In lower case.
    pub head: String,
    pub body: Vec<u8>,
}

impl Collector {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, exports) = channel();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let _ = accept(&socket, &sender);
            }
        });
        Self { url, exports }
    }

    pub fn next(&self) -> Export {
        self.exports.recv_timeout(PATIENCE).expect("no spans were exported")
    }
}

fn accept(mut socket: &TcpStream, exports: &Sender<Export>) -> io::Result<()> {
    let mut reader = BufReader::new(socket);
    let mut head = String::new();
    while reader.read_line(&mut head)? > "\r\n".len() {}
    head.make_ascii_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length:"));
    let mut body = vec![0; length.map_or(0, |length| length.trim().parse().unwrap())];
    reader.read_exact(&mut body)?;
    let _ = exports.send(Export { head, body });
    socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
}
