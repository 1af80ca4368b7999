//! The domains that a tenant owns, and the routes that its functions claim within them.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::name::Name;

pub const MAX_HOST_BYTES: usize = 253;
pub const MAX_SEGMENTS: usize = 16;
pub const MAX_PREFIX_BYTES: usize = 256;

/// A host name, or `*.` and a host name for every name below it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(into = "String", try_from = "String")]
#[schema(value_type = String, example = "example.com", max_length = 253)]
#[schema(
    pattern = r"^(\*\.)?([A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?\.)*[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?\.?$"
)]
pub struct Domain(String);

/// A host, which may begin with `*.`, and a path prefix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(into = "String", try_from = "String")]
#[schema(value_type = String, example = "shop.example.com/api")]
pub struct Route(Box<(Domain, String)>);

/// The names above `host`, nearest first.
pub fn parents(host: &str) -> impl Iterator<Item = &str> {
    host.match_indices('.').map(|(dot, _)| &host[dot + 1..])
}

impl Domain {
    pub fn base(&self) -> &str {
        self.0.strip_prefix("*.").unwrap_or(&self.0)
    }

    pub fn is_wildcard(&self) -> bool {
        self.0.starts_with('*')
    }

    /// Whether the owner of this domain owns every host that `other` stands for.
    pub fn covers(&self, other: &Self) -> bool {
        self.base() == other.base() && (other.is_wildcard() || !self.is_wildcard())
            || parents(other.base()).any(|parent| parent == self.base())
    }
}

/// Many domains, of which [`Domain::covers`] can be asked all at once.
pub struct Domains<'a>(HashMap<&'a str, &'a Domain>);

impl<'a> FromIterator<&'a Domain> for Domains<'a> {
    fn from_iter<I: IntoIterator<Item = &'a Domain>>(domains: I) -> Self {
        let mut widest = HashMap::new();
        for domain in domains {
            let known = widest.entry(domain.base()).or_insert(domain);
            if !domain.is_wildcard() {
                *known = domain;
            }
        }
        Self(widest)
    }
}

impl<'a> Domains<'a> {
    /// One that covers `other`.
    pub fn covering(&self, other: &Domain) -> Option<&'a Domain> {
        let bases = [other.base()].into_iter().chain(parents(other.base()));
        bases.filter_map(|base| self.0.get(base).copied()).find(|domain| domain.covers(other))
    }
}

impl FromStr for Domain {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let domain = Self(text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase());
        let mut labels = domain.base().split('.');
        if text.len() <= MAX_HOST_BYTES && labels.all(|label| label.parse::<Name>().is_ok()) {
            return Ok(domain);
        }
        Err(format!(
            "{text:?} is not a host name; write it as example.com or *.example.com, in ASCII, with no scheme or port"
        ))
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl Route {
    pub fn host(&self) -> &Domain {
        &self.0.0
    }

    /// Empty, or segments that each begin with a slash.
    pub fn prefix(&self) -> &str {
        &self.0.1
    }
}

impl FromStr for Route {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (host, path) = text.split_at(text.find('/').unwrap_or(text.len()));
        // Other hosts spell a prefix with either ending.
        let prefix = path.strip_suffix("/*").or(path.strip_suffix('/')).unwrap_or(path);
        let allowed = |byte: u8| byte.is_ascii_graphic() && !b"*?#".contains(&byte);
        let plain =
            |segment: &str| !matches!(segment, "" | "." | "..") && segment.bytes().all(allowed);
        let valid = prefix.len() <= MAX_PREFIX_BYTES
            && prefix.matches('/').count() <= MAX_SEGMENTS
            && prefix.split('/').skip(1).all(plain);
        match host.parse() {
            Ok(host) if valid => Ok(Self(Box::new((host, prefix.to_owned())))),
            _ => Err(format!(
                "{text:?} is not a route; write a host and a path prefix, such as shop.example.com/api, with no scheme, \
                 port or query, and at most {MAX_SEGMENTS} segments in {MAX_PREFIX_BYTES} bytes"
            )),
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.host(), self.prefix())
    }
}

crate::input::as_text!(Domain);
crate::input::as_text!(Route);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_covers_what_is_below_it_and_nothing_that_only_ends_alike() {
        for (owned, host, covers, overlaps) in [
            ("a.com", "a.com", true, true),
            ("a.com", "x.y.a.com", true, true),
            ("a.com", "*.a.com", true, true),
            ("*.a.com", "*.a.com", true, true),
            ("*.a.com", "x.a.com", true, true),
            ("*.a.com", "a.com", false, true),
            ("x.a.com", "*.a.com", false, true),
            ("x.a.com", "y.a.com", false, false),
            ("a.com", "xa.com", false, false),
            ("a.com", "a.com.org", false, false),
        ] {
            let [owned, host] = [owned, host].map(|text| text.parse::<Domain>().unwrap());
            assert_eq!(
                (owned.covers(&host), owned.covers(&host) || host.covers(&owned)),
                (covers, overlaps),
                "{owned} {host}"
            );
        }
    }

    #[test]
    fn a_route_has_one_spelling() {
        for text in ["a.com/Api", "A.Com./Api/", "a.com/Api/*"] {
            assert_eq!(text.parse::<Route>().unwrap().to_string(), "a.com/Api");
        }
        for text in [
            "",
            "/api",
            "https://a.com",
            "a.com:80",
            "a.com//x",
            "a.com/x?y",
            "a.com/../x",
            "a.*.com",
            "*",
        ] {
            assert!(text.parse::<Route>().is_err(), "{text}");
        }
    }
}
