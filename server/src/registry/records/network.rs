//! Where a function may connect, and the private addresses that the operator opens to its tenant.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use berth_policy::network::{Range, Rule};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// `https://`, `http://` or `tcp://`, a host that may be `*` or begin with `*.`, and a port that may be `*`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(into = "String", try_from = "String")]
#[schema(value_type = String, example = "https://api.example.com")]
pub struct OutboundRule(pub Rule);

/// A range in CIDR notation, or one address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(into = "String", try_from = "String")]
#[schema(value_type = String, example = "10.1.0.0/16")]
pub struct PrivateRange(IpNet);

impl PrivateRange {
    pub fn range(&self) -> Range {
        (self.0.network(), self.0.prefix_len())
    }
}

impl FromStr for OutboundRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self).map_err(|why| format!("{text:?} is not an outbound rule: {why}"))
    }
}

impl FromStr for PrivateRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        let range = range.map_err(|_| format!("{text:?} is not a range such as 10.1.0.0/16"))?;
        // Whoever writes 10.1.2.3/8 may have meant one address, and would open sixteen million.
        if range != range.trunc() {
            return Err(format!(
                "{text:?} has bits beyond its prefix; write {} or one address",
                range.trunc()
            ));
        }
        Ok(Self(range))
    }
}

impl fmt::Display for OutboundRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl fmt::Display for PrivateRange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

crate::input::as_text!(OutboundRule);
crate::input::as_text!(PrivateRange);
