//! Where a guest asks to connect, and the rules in `allow_outbound` that it must match.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

/// What is spoken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// `wasi:http` in the clear.
    Http,
    /// `wasi:http` over TLS.
    Https,
    /// Anything, through `wasi:sockets`.
    Tcp,
}

/// A host in its one spelling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Host {
    /// In lower case, with no final dot.
    Name(String),
    /// Never an IPv4 address in IPv6's mapped form.
    Address(IpAddr),
}

/// What a guest asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are the parts of a URL")]
pub struct Origin {
    pub scheme: Scheme,
    pub host: Host,
    pub port: u16,
}

/// One entry of `allow_outbound`: `SCHEME://HOST[:PORT]`, where the host may be `*` or begin with
/// `*.`, and the port may be `*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub(super) scheme: Scheme,
    hosts: Hosts,
    pub(super) port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    Any,
    Below(String),
    One(Host),
}

impl Scheme {
    fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Tcp => "tcp",
        }
    }

    fn usual_port(self) -> Option<u16> {
        match self {
            Self::Http => Some(80),
            Self::Https => Some(443),
            Self::Tcp => None,
        }
    }

    fn port(self, written: Option<&str>) -> Result<u16, &'static str> {
        let Some(digits) = written else { return self.usual_port().ok_or("it needs a port") };
        let port = digits.parse().ok().filter(|&port| port > 0 && !digits.starts_with('+'));
        port.ok_or("its port must be from 1 to 65535")
    }
}

impl FromStr for Host {
    type Err = &'static str;

    /// Resolvers read `127.1`, `0x7f.0.0.1` and `2130706433` as addresses. They are refused here, so
    /// that no name in a rule is an address in disguise.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(inner) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let address: Ipv6Addr = inner.parse().map_err(|_| "its IPv6 address is not valid")?;
            return Ok(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        if let Ok(address) = name.parse::<Ipv4Addr>() {
            return Ok(Self::Address(address.into()));
        }
        let is_label = |label: &str| {
            (1..=MAX_LABEL_BYTES).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        if name.len() > MAX_NAME_BYTES || !name.split('.').all(is_label) {
            return Err("its host must be a name in ASCII, an IPv4 address, or an IPv6 one in [ ]");
        }
        let last = name.rsplit('.').next().unwrap_or_default();
        let (digits, radix) = last.strip_prefix("0x").map_or((last, 10), |digits| (digits, 16));
        if digits.chars().all(|digit| digit.is_digit(radix)) {
            return Err("an IPv4 address must be four decimal numbers, with no leading zeros");
        }
        Ok(Self::Name(name))
    }
}

fn host_and_port(authority: &str) -> (&str, Option<&str>) {
    match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, Some(port)),
        _ => (authority, None),
    }
}

impl Origin {
    /// Reads the `HOST[:PORT]` of a URL.
    pub fn parse(scheme: Scheme, authority: &str) -> Result<Self, &'static str> {
        let (host, port) = host_and_port(authority);
        Ok(Self { scheme, host: host.parse()?, port: scheme.port(port)? })
    }
}

impl FromStr for Rule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const SCHEMES: &str = "it must begin with https://, http:// or tcp://";
        let (scheme, rest) = text.split_once("://").ok_or(SCHEMES)?;
        let mut known = [Scheme::Http, Scheme::Https, Scheme::Tcp].into_iter();
        let scheme =
            known.find(|known| known.name().eq_ignore_ascii_case(scheme)).ok_or(SCHEMES)?;
        let authority = rest.strip_suffix('/').unwrap_or(rest);
        if authority.contains(['/', '?', '#', '@']) {
            return Err("it names a host and a port, and can have no path and no user");
        }
        let (host, port) = host_and_port(authority);
        let hosts = match host.strip_prefix("*.").map(str::parse).transpose()? {
            _ if host == "*" => Hosts::Any,
            Some(Host::Name(parent)) => Hosts::Below(parent),
            Some(Host::Address(_)) => return Err("only a name can follow `*.`"),
            None => Hosts::One(host.parse()?),
        };
        let port = (port != Some("*")).then(|| scheme.port(port)).transpose()?;
        Ok(Self { scheme, hosts, port })
    }
}

impl Rule {
    pub(super) fn has_host(&self, host: &Host) -> bool {
        match (&self.hosts, host) {
            (Hosts::Any, _) => true,
            (Hosts::Below(parent), Host::Name(name)) => {
                name.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.'))
            }
            (Hosts::Below(_), Host::Address(_)) => false,
            (Hosts::One(one), _) => one == host,
        }
    }

    pub(super) fn has_port(&self, port: u16) -> bool {
        self.port.is_none_or(|only| only == port)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://", self.scheme.name())?;
        match &self.hosts {
            Hosts::Any => f.write_str("*")?,
            Hosts::Below(parent) => write!(f, "*.{parent}")?,
            Hosts::One(host) => write!(f, "{host}")?,
        }
        match self.port {
            None => f.write_str(":*"),
            usual if usual == self.scheme.usual_port() => Ok(()),
            Some(port) => write!(f, ":{port}"),
        }
    }
}

/// As the narrowest rule that allows it.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scheme, host, port } = self.clone();
        Rule { scheme, hosts: Hosts::One(host), port: Some(port) }.fmt(f)
    }
}
