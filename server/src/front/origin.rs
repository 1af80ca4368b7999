//! Works out who sent a request and by which scheme, taking a trusted proxy's word for both.

use std::net::{IpAddr, SocketAddr};

use berth_sandbox::Origin;
use http::HeaderMap;
use http::request::Parts;

use super::Client;
use crate::config::Routing;

/// Also leaves it in `head` for the guest. That allocates, so it is not done where there is nothing to tell.
pub(super) fn establish(head: &mut Parts, client: &Client) -> Origin {
    let config = &client.front.config;
    let direct = Origin { address: client.address, secure: config.tls.is_on() };
    let origin =
        if client.trusted { forwarded(&head.headers, direct, &config.routing) } else { direct };
    if origin.secure || origin.address != client.address {
        head.extensions.insert(origin);
    }
    origin
}

/// Each proxy adds its own peer at the end, so all before the last untrusted address is hearsay.
fn forwarded(headers: &HeaderMap, mut origin: Origin, routing: &Routing) -> Origin {
    for address in items(headers, "x-forwarded-for").rev().map_while(address) {
        origin.address = address;
        if !routing.trusts(address) {
            break;
        }
    }
    match items(headers, "x-forwarded-proto").next() {
        Some(scheme) if scheme.eq_ignore_ascii_case(b"https") => origin.secure = true,
        Some(scheme) if scheme.eq_ignore_ascii_case(b"http") => origin.secure = false,
        _ => {}
    }
    origin
}

fn items<'a>(
    headers: &'a HeaderMap,
    name: &'static str,
) -> impl DoubleEndedIterator<Item = &'a [u8]> {
    let lines = headers.get_all(name).iter();
    lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// Some proxies add the port.
fn address(item: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(item).ok()?;
    let address = text.parse().or_else(|_| text.parse().map(|full: SocketAddr| full.ip()));
    address.ok().map(|address: IpAddr| address.to_canonical())
}
