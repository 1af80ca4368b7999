//! Where requests go, and what counts as the right answer.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::header::HOST;
use http::{HeaderMap, Method, Uri};

/// One request and its right answer, wherever it is sent.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The body of a 2xx, or `None` if any will do.
    pub answer: Option<Bytes>,
}

impl Call {
    pub fn get(path: &str, answer: &'static str) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
            answer: Some(answer.into()),
        }
    }
}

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

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A `GET` of `path`, to which the right answer has the body `answer`.
    pub fn target(&self, path: &str, answer: &'static str) -> Target {
        self.call(&Call::get(path, answer))
    }

    pub fn call(&self, call: &Call) -> Target {
        Target::new(
            self.address,
            &self.address.to_string(),
            Call { path: format!("{}{}", self.prefix, call.path), ..call.clone() },
        )
    }
}

/// A call, and the server that it is for.
#[derive(Clone, Debug)]
pub struct Target {
    pub(super) address: SocketAddr,
    pub(super) call: Call,
}

impl Target {
    fn new(address: SocketAddr, host: &str, mut call: Call) -> Self {
        if let Ok(host) = host.try_into() {
            call.headers.entry(HOST).or_insert(host);
        }
        Self { address, call }
    }

    /// `call`, sent to the user's own server at `url`.
    pub fn at(url: &Uri, call: &Call) -> Result<Self> {
        ensure!(url.scheme_str() == Some("http"), "--url must begin with http://");
        let authority = url.authority().context("--url has no host")?;
        let host = authority.host().trim_matches(['[', ']']);
        // Clients are meant to know that these are loopback, and resolvers often do not.
        let host =
            if host == "localhost" || host.ends_with(".localhost") { "127.0.0.1" } else { host };
        let found = (host, url.port_u16().unwrap_or(80))
            .to_socket_addrs()
            .ok()
            .and_then(|mut found| found.next());
        let path = url.path_and_query().map_or("/", |path| path.as_str()).to_owned();
        Ok(Self::new(
            found.with_context(|| format!("cannot resolve {host}"))?,
            authority.as_str(),
            Call { path, ..call.clone() },
        ))
    }

    pub fn url(&self) -> String {
        format!("http://{}{}", self.address, self.call.path)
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
    fn only_loopback_urls_are_taken_from_a_server_of_ours() {
        assert!(Endpoint::parse("http://example.com:80").is_err());
        assert!(Endpoint::parse("http://127.0.0.1:80@example.com").is_err());
    }
}
