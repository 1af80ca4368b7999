//! Where requests go, and what counts as the right answer.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};

/// A function on a loopback server.
#[derive(Clone, Debug)]
pub struct Endpoint {
    address: SocketAddr,
    prefix: String,
}

impl Endpoint {
    /// The root of the server that announced `url`, which must be on 127.0.0.1.
    pub fn parse(url: &str) -> Result<Self> {
        let port = url
            .strip_prefix("http://127.0.0.1:")
            .and_then(|port| port.trim_end_matches('/').parse().ok())
            .with_context(|| format!("`{url}` is not the URL of a loopback server"))?;
        Ok(Self { address: (Ipv4Addr::LOCALHOST, port).into(), prefix: String::new() })
    }

    /// The function that path routing finds under this root.
    pub fn function(&self, tenant: &str, function: &str) -> Self {
        Self { address: self.address, prefix: format!("/{tenant}/{function}") }
    }

    /// A `GET` of `path`, to which the right answer is 200 with the body `answer`.
    pub fn target(&self, path: &str, answer: &'static str) -> Target {
        Target { address: self.address, path: format!("{}{path}", self.prefix), answer }
    }
}

/// One request and its right answer.
#[derive(Clone, Debug)]
pub struct Target {
    pub(super) address: SocketAddr,
    pub(super) path: String,
    pub(super) answer: &'static str,
}

impl Target {
    pub fn url(&self) -> String {
        format!("http://{}{}", self.address, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_is_reached_by_its_path() {
        let root = Endpoint::parse("http://127.0.0.1:4000/").unwrap();
        let target = root.function("shop", "cart").target("/items", "");
        assert_eq!(target.url(), "http://127.0.0.1:4000/shop/cart/items");
    }

    #[test]
    fn only_loopback_urls_are_accepted() {
        assert!(Endpoint::parse("http://example.com:80").is_err());
        assert!(Endpoint::parse("http://127.0.0.1:80@example.com").is_err());
    }
}
