//! Uses sockets through the standard library, as a tenant's dependencies would.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};

use crate::call::Call;

const PIECE: usize = 16 * 1024;

/// Has `bytes` bytes echoed by `host` and `port`, and reports how many came back and from where.
pub async fn talk(call: Call) {
    let (host, port): (String, u16) = (call.arg("host"), call.arg("port"));
    let line = match converse(&host, port, call.optional("bytes").unwrap_or(5)) {
        Ok((read, peer)) => format!("ok {read} {peer}\n"),
        Err(error) => format!("error {:?}\n", error.kind()),
    };
    call.reply(&line).await;
}

/// Says whether it can listen for TCP, and whether it can bind for UDP.
pub async fn listen(call: Call) {
    let address = (Ipv4Addr::LOCALHOST, 0);
    let bound = [TcpListener::bind(address).is_ok(), UdpSocket::bind(address).is_ok()];
    let [tcp, udp] = bound.map(|bound| if bound { "ok" } else { "denied" });
    call.reply(&format!("{tcp} {udp}\n")).await;
}

fn converse(host: &str, port: u16, bytes: usize) -> io::Result<(usize, SocketAddr)> {
    let mut stream = TcpStream::connect((host, port))?;
    let peer = stream.peer_addr()?;
    // Clients set these, and carry on where they are not supported.
    let _ = stream.set_nodelay(true);
    let _ = stream.set_ttl(64);
    let _ = stream.set_nonblocking(false);

    let mut echoed = [0; PIECE];
    for sent in (0..bytes).step_by(PIECE) {
        let piece = &mut echoed[..PIECE.min(bytes - sent)];
        piece.fill(b'x');
        stream.write_all(piece)?;
        stream.read_exact(piece)?;
    }
    stream.shutdown(Shutdown::Write)?;
    let rest = stream.read_to_end(&mut Vec::new())?;
    Ok((bytes + rest, peer))
}
