//! Who sent a request, and how.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// An extension of a request. One without it came by plain HTTP, from the last address in its
/// `X-Forwarded-For`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The client, which may be beyond a trusted proxy.
    pub address: IpAddr,
    /// Whether the client used HTTPS.
    pub secure: bool,
}

/// An extension of a request that came by a route: how many bytes of its path are that route's prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RoutePrefix(pub usize);
