//! `wasi:sockets` 0.2 and 0.3 for clients: lookups, and TCP connections that the policy allows.
//!
//! Nothing may bind or listen, and UDP is refused. A socket takes nothing from the host until its
//! connection has been allowed.

#[macro_use]
mod options;
mod p2;
mod p3;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use berth_sandbox::Pending;
use berth_system::net::{Socket, Trouble};

pub(super) use self::p2::link as link_p2;
pub(super) use self::p3::link as link_p3;
use super::grant::Grant;

impl Grant {
    fn look_up(&mut self, name: &str) -> Result<Pending<Result<Vec<IpAddr>, Trouble>>, Trouble> {
        // An address stands for itself, and is checked when it is connected to.
        if let Ok(address) = name.parse::<IpAddr>() {
            return Ok(Box::pin(std::future::ready(Ok(vec![address.to_canonical()]))));
        }
        Ok(Box::pin(self.session().ok_or(Trouble::Denied)?.lookup(name)?))
    }

    fn dial(&mut self, peer: SocketAddr) -> Result<Pending<Result<Arc<Socket>, Trouble>>, Trouble> {
        Ok(Box::pin(self.session().ok_or(Trouble::Denied)?.connect(peer)?))
    }
}
