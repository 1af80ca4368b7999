//! Reports whether loopback can be reached, through each of the network interfaces.

use wasip2::http::outgoing_handler;
use wasip2::http::types::{ErrorCode, Fields, OutgoingRequest, Scheme};
use wasip2::sockets::instance_network::instance_network;
use wasip2::sockets::ip_name_lookup::resolve_addresses;
use wasip2::sockets::network::{self, IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};
use wasip2::sockets::tcp_create_socket::create_tcp_socket;

use crate::call::Call;

/// Sends an HTTP request to `port` on loopback.
pub async fn fetch(call: Call) {
    let request = OutgoingRequest::new(Fields::new());
    let authority = format!("127.0.0.1:{}", call.arg::<u16>("port"));
    request.set_scheme(Some(&Scheme::Http)).expect("a valid scheme");
    request.set_authority(Some(&authority)).expect("a valid authority");
    request.set_path_with_query(Some("/")).expect("a valid path");
    let response = outgoing_handler::handle(request, None).and_then(|pending| {
        pending.subscribe().block();
        pending.get().expect("ready").expect("taken once")
    });
    call.reply(match response {
        Ok(_) => "reached\n",
        Err(ErrorCode::HttpRequestDenied) => "denied\n",
        Err(_) => "failed\n",
    })
    .await;
}

/// Opens a TCP connection to `port` on loopback.
pub async fn connect(call: Call) {
    let (address, port) = ((127, 0, 0, 1), call.arg("port"));
    let peer = IpSocketAddress::Ipv4(Ipv4SocketAddress { address, port });
    let network = instance_network();
    let result = create_tcp_socket(IpAddressFamily::Ipv4).and_then(|socket| {
        socket.start_connect(&network, peer)?;
        socket.subscribe().block();
        socket.finish_connect().map(drop)
    });
    report(call, result).await;
}

/// Looks up `localhost`.
pub async fn resolve(call: Call) {
    let network = instance_network();
    let result = resolve_addresses(&network, "localhost").and_then(|addresses| {
        addresses.subscribe().block();
        addresses.resolve_next_address().map(drop)
    });
    report(call, result).await;
}

async fn report(call: Call, result: Result<(), network::ErrorCode>) {
    use network::ErrorCode::{AccessDenied, PermanentResolverFailure};
    call.reply(match result {
        Ok(()) => "reached\n",
        Err(AccessDenied | PermanentResolverFailure) => "denied\n",
        Err(_) => "failed\n",
    })
    .await;
}
