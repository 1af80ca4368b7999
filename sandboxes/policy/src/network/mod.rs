//! Where a guest may connect.
//!
//! ```text
//! Origin ──a rule has it──▶ Destination ──resolve──▶ addresses ──each is checked──▶ Address
//! ```
//!
//! The host connects to the very [`Address`] that was checked, and resolves nothing twice.

mod rule;

use std::fmt;
use std::net::{IpAddr, SocketAddr};

pub use self::rule::{Host, Origin, Rule, Scheme};
use crate::predicates::{covers, is_unicast, may_connect, reaches_admin};

/// One entry of `allow_private`: an address, and how many of its bits count.
pub type Range = (IpAddr, u8);

/// All that decides where one function may connect.
#[derive(Clone, Copy, Debug)]
pub struct Network<'a> {
    /// The function's `allow_outbound`.
    pub rules: &'a [Rule],
    /// Its tenant's `allow_private`.
    pub private: &'a [Range],
    /// Where the admin API listens.
    pub admin: SocketAddr,
}

/// An origin that a rule has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination(Origin);

/// A host that may be looked up.
#[derive(Clone, Debug)]
pub struct Lookup(Host);

/// An address that may be connected to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(SocketAddr);

/// Why not. Its text tells the tenant what would allow it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denial {
    /// No rule has this origin.
    Unlisted(Origin),
    /// No rule for sockets has this host.
    UnlistedName(Host),
    /// The operator has not consented to this address.
    Private(IpAddr),
    /// Nothing can allow this address.
    Forbidden(SocketAddr),
}

fn bits(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().into(),
        IpAddr::V6(address) => address.into(),
    }
}

/// The address that a range must have to cover `address`. For one behind NAT64, which no IPv6 range
/// covers, that is the IPv4 address in its last 32 bits.
fn consent_for(address: IpAddr) -> IpAddr {
    let bits = bits(address);
    let [.., a, b, c, d] = bits.to_be_bytes();
    if covers(bits, 128, bits) { address } else { [a, b, c, d].into() }
}

impl Network<'_> {
    /// Asks for an origin.
    pub fn destination(&self, origin: Origin) -> Result<Destination, Denial> {
        let Origin { scheme, host, port } = &origin;
        let has =
            |rule: &Rule| rule.scheme == *scheme && rule.has_host(host) && rule.has_port(*port);
        if self.rules.iter().any(has) {
            Ok(Destination(origin))
        } else {
            Err(Denial::Unlisted(origin))
        }
    }

    /// Asks to look up a host for a socket. A lookup alone can carry data out, so it needs a rule.
    pub fn lookup(&self, host: Host) -> Result<Lookup, Denial> {
        if self.rules.iter().any(|rule| rule.scheme == Scheme::Tcp && rule.has_host(&host)) {
            Ok(Lookup(host))
        } else {
            Err(Denial::UnlistedName(host))
        }
    }

    /// Asks to look up a host for a tenant's process, which may want it for a socket or for a request.
    pub fn lookup_for_any_scheme(&self, host: Host) -> Result<Lookup, Denial> {
        if self.rules.iter().any(|rule| rule.has_host(&host)) {
            Ok(Lookup(host))
        } else {
            Err(Denial::UnlistedName(host))
        }
    }

    /// Asks for one of the addresses that `destination` resolved to.
    pub fn address(&self, destination: &Destination, address: IpAddr) -> Result<Address, Denial> {
        let peer = SocketAddr::new(address.to_canonical(), destination.0.port);
        self.check(peer).map(|()| Address(peer))
    }

    /// Asks to tell a guest of an address that a lookup gave. Those that it cannot reach are kept from it.
    pub fn reveal(&self, address: IpAddr) -> Result<IpAddr, Denial> {
        // No listener has port 0, so this is the address's verdict on any port but the admin's.
        self.check(SocketAddr::new(address.to_canonical(), 0)).map(|()| address.to_canonical())
    }

    /// Whether any request at all could lead to `peer`.
    pub(crate) fn may_reach(&self, peer: SocketAddr) -> bool {
        self.check(peer).is_ok() && self.rules.iter().any(|rule| rule.has_port(peer.port()))
    }

    fn check(&self, peer: SocketAddr) -> Result<(), Denial> {
        let (address, port) = (bits(peer.ip()), peer.port());
        let (admin, admin_port) = (bits(self.admin.ip()), self.admin.port());
        let consented = self.private.iter().any(|&(network, prefix)| {
            covers(
                bits(network),
                u32::from(prefix) + if network.is_ipv4() { 96 } else { 0 },
                address,
            )
        });
        if may_connect(address, port, admin, admin_port, consented) {
            Ok(())
        } else if is_unicast(address) && !reaches_admin(address, port, admin, admin_port) {
            Err(Denial::Private(consent_for(peer.ip())))
        } else {
            Err(Denial::Forbidden(peer))
        }
    }
}

impl Destination {
    /// What was asked for.
    pub fn origin(&self) -> &Origin {
        &self.0
    }

    /// Its host may be looked up.
    pub fn lookup(&self) -> Lookup {
        Lookup(self.0.host.clone())
    }
}

impl Lookup {
    /// The host.
    pub fn host(&self) -> &Host {
        &self.0
    }
}

impl Address {
    /// The address.
    pub fn get(self) -> SocketAddr {
        self.0
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unlisted(origin) => {
                write!(f, "add \"{origin}\" to the function's allow_outbound")
            }
            Self::UnlistedName(host) => {
                write!(f, "add \"tcp://{host}:PORT\" to the function's allow_outbound")
            }
            Self::Private(address) => write!(
                f,
                "{address} is not a public address; ask the operator to add \"{address}/{}\" to the tenant's allow_private",
                if address.is_ipv4() { 32 } else { 128 }
            ),
            Self::Forbidden(peer) => write!(
                f,
                "no rule can allow {peer}, which is not one host's address or may be Berth's admin port"
            ),
        }
    }
}
