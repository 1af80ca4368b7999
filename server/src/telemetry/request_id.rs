//! The id that joins a response to its log lines.

use std::fmt;
use std::str::FromStr;

use http::HeaderValue;
use serde::{Deserialize, Serialize};

/// Random, so that it tells a tenant nothing about how many requests others get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RequestId([u8; 12]);

impl RequestId {
    pub fn random() -> Self {
        Self(rand::random())
    }

    pub fn header(self) -> HeaderValue {
        let mut digits = [b'0'; 24];
        // Neither can fail: there are two digits for each byte, and digits are valid in a header.
        let _ = hex::encode_to_slice(self.0, &mut digits);
        HeaderValue::from_bytes(&digits).unwrap_or(HeaderValue::from_static(""))
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

impl FromStr for RequestId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        hex::FromHex::from_hex(text)
            .map(Self)
            .map_err(|_| format!("{text:?} is not a berth-request-id"))
    }
}

crate::input::as_text!(RequestId);
