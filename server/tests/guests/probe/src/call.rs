//! One request, its arguments, and the means to answer it.

use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::abi::exchange::{Body, Outlet, Request};

/// A request that has not been answered yet.
pub struct Call {
    pub request: Request,
    pub target: String,
    pub out: Outlet,
}

impl Call {
    pub fn new(request: Request, target: String, out: Outlet) -> Self {
        Self { request, target, out }
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// The query argument `name`, percent-decoded, if it was given. One that does not parse traps.
    pub fn optional<T: FromStr>(&self, name: &str) -> Option<T> {
        let (_, query) = self.target.split_once('?')?;
        let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.find(|(key, _)| *key == name)?;
        let value = percent_decode_str(value).decode_utf8_lossy();
        Some(value.parse().unwrap_or_else(|_| panic!("bad argument {name}")))
    }

    pub fn arg<T: FromStr>(&self, name: &str) -> T {
        self.optional(name).unwrap_or_else(|| panic!("missing argument {name}"))
    }

    /// Answers 200 with `text`.
    pub async fn reply(self, text: &str) {
        let body = self.begin(200, &[]).await;
        body.write(text.as_bytes()).await;
        body.finish().await;
    }

    /// Sends the head of the response.
    pub async fn begin(self, status: u16, headers: &[(&str, &str)]) -> Body {
        Body::begin(self.request, self.out, status, headers).await
    }
}
