//! Uses `wasi:sockets` 0.3, and answers as the routes of the same names do in 0.2.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use futures::future::join;
use wasip3::sockets::ip_name_lookup::{self, resolve_addresses};
use wasip3::sockets::types::{
    ErrorCode, IpAddress, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress, Ipv6SocketAddress,
    TcpSocket, UdpSocket,
};
use wasip3::wit_stream;

use super::exchange::read_all;
use crate::call::Call;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

fn address(peer: SocketAddr) -> IpSocketAddress {
    match (peer.ip(), peer.port()) {
        (IpAddr::V4(ip), port) => {
            IpSocketAddress::Ipv4(Ipv4SocketAddress { address: ip.octets().into(), port })
        }
        (IpAddr::V6(ip), port) => {
            let address = ip.segments().into();
            IpSocketAddress::Ipv6(Ipv6SocketAddress { address, port, flow_info: 0, scope_id: 0 })
        }
    }
}

async fn dial(peer: SocketAddr) -> Result<TcpSocket, ErrorCode> {
    let family = if peer.is_ipv4() { IpAddressFamily::Ipv4 } else { IpAddressFamily::Ipv6 };
    let socket = TcpSocket::create(family)?;
    socket.set_keep_alive_enabled(true)?;
    socket.connect(address(peer)).await?;
    socket.set_hop_limit(32)?;
    Ok(socket)
}

pub async fn connect(call: Call) {
    let outcome = match dial((LOOPBACK, call.arg("port")).into()).await {
        Ok(_) => "reached\n",
        Err(ErrorCode::AccessDenied) => "denied\n",
        Err(_) => "failed\n",
    };
    call.reply(outcome).await;
}

pub async fn resolve(call: Call) {
    call.reply(match resolve_addresses("localhost".into()).await {
        Ok(_) => "reached\n",
        Err(ip_name_lookup::ErrorCode::AccessDenied) => "denied\n",
        Err(_) => "failed\n",
    })
    .await;
}

pub async fn talk(call: Call) {
    let line =
        match converse(call.arg("host"), call.arg("port"), call.optional("bytes").unwrap_or(5))
            .await
        {
            Ok((read, peer)) => format!("ok {read} {peer}\n"),
            Err(ErrorCode::AccessDenied) => "error PermissionDenied\n".into(),
            Err(ErrorCode::ConnectionRefused) => "error ConnectionRefused\n".into(),
            Err(code) => format!("error {code:?}\n"),
        };
    call.reply(&line).await;
}

async fn converse(host: String, port: u16, bytes: usize) -> Result<(usize, SocketAddr), ErrorCode> {
    let found = resolve_addresses(host).await.map_err(|_| ErrorCode::AccessDenied)?;
    let peer = match found[0] {
        IpAddress::Ipv4(octets) => SocketAddr::from((<[u8; 4]>::from(octets), port)),
        IpAddress::Ipv6(segments) => SocketAddr::from((<[u16; 8]>::from(segments), port)),
    };
    let socket = dial(peer).await?;
    let (mut writer, data) = wit_stream::new();
    let (sent, (stream, received)) = (socket.send(data), socket.receive());
    let mut read = 0;
    let writing = async move { writer.write_all(vec![b'x'; bytes]).await };
    join(writing, read_all(stream, async |piece| read += piece.len())).await;
    sent.await.and(received.await).map(|()| (read, peer))
}

pub async fn listen(call: Call) {
    let socket = TcpSocket::create(IpAddressFamily::Ipv4).expect("a socket");
    let tcp = socket.bind(address((LOOPBACK, 0).into())).is_ok() || socket.listen().is_ok();
    let bound = [tcp, UdpSocket::create(IpAddressFamily::Ipv4).is_ok()];
    let [tcp, udp] = bound.map(|bound| if bound { "ok" } else { "denied" });
    call.reply(&format!("{tcp} {udp}\n")).await;
}
