//! Accepts a port's connections, within its caps on them all and on each client's.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_rustls::TlsAcceptor;

use crate::config::Config;

/// What the connections of one port share.
pub struct Port {
    pub(super) config: Arc<Config>,
    pub(super) tls: Option<TlsAcceptor>,
    places: Arc<Semaphore>,
    per_client: usize,
    /// Only clients with an open connection have an entry.
    clients: Mutex<HashMap<IpAddr, usize>>,
}

/// Counts a connection against the caps for as long as it lives.
pub struct Place {
    pub port: Arc<Port>,
    client: Option<IpAddr>,
    _permit: OwnedSemaphorePermit,
}

impl Port {
    pub fn new(
        config: Arc<Config>,
        tls: Option<TlsAcceptor>,
        connections: usize,
        per_client: usize,
    ) -> Arc<Self> {
        let places = Arc::new(Semaphore::new(connections));
        Arc::new(Self { config, tls, places, per_client, clients: Mutex::default() })
    }

    /// Waits for a free place, and then for a connection. The rest wait in the kernel's backlog.
    pub async fn accept(self: &Arc<Self>, listener: &TcpListener) -> (TcpStream, IpAddr, Place) {
        let mut is_failing = false;
        loop {
            let Ok(permit) = self.places.clone().acquire_owned().await else {
                return std::future::pending().await;
            };
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let peer = peer.ip().to_canonical();
                    match self.place(peer, permit) {
                        Some(place) => return (stream, peer, place),
                        None => tracing::debug!(%peer, "over limits.connections_per_address"),
                    }
                }
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    // Most likely out of descriptors, which an immediate retry would not mend.
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!(%error, "cannot accept a connection");
                    }
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    fn place(self: &Arc<Self>, peer: IpAddr, permit: OwnedSemaphorePermit) -> Option<Place> {
        let Config { limits, routing, .. } = &*self.config;
        let exempt = routing.trusts(peer)
            || limits.uncapped_addresses.iter().any(|range| range.contains(&peer));
        let client = (!exempt).then(|| client_of(peer));
        if let Some(client) = client {
            let mut clients = self.clients.lock();
            let open = clients.entry(client).or_default();
            if *open >= self.per_client {
                return None;
            }
            *open += 1;
        }
        Some(Place { port: self.clone(), client, _permit: permit })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let Some(client) = self.client else { return };
        if let Entry::Occupied(mut open) = self.port.clients.lock().entry(client) {
            *open.get_mut() -= 1;
            if *open.get() == 0 {
                open.remove();
            }
        }
    }
}

/// An IPv6 host can pick any address in its /64.
fn client_of(peer: IpAddr) -> IpAddr {
    match peer {
        IpAddr::V4(_) => peer,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_is_one_ipv4_address_or_one_ipv6_network() {
        let client = |text: &str| client_of(text.parse().unwrap());
        assert_ne!(client("192.0.2.1"), client("192.0.2.2"));
        assert_eq!(client("2001:db8:0:1::1"), client("2001:db8:0:1:ffff::2"));
        assert_ne!(client("2001:db8:0:1::1"), client("2001:db8:0:2::1"));
    }
}
