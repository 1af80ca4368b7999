//! The settings of TLS and HTTP/2, and the URLs that follow from them.

use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Config, DAY_MS};
use crate::input::within;
use crate::name::Name;

settings!(Tls {
    certificates: Vec<PathBuf> = Vec::new(),
    keys: Vec<PathBuf> = Vec::new(),
    folder: Option<PathBuf> = None,
});

settings!(Http2 {
    streams: u32 = 100,
    stream_window_kib: u32 = 256,
    connection_window_kib: u32 = 4096,
    resets: u32 = 1000,
});

impl Tls {
    pub fn is_on(&self) -> bool {
        !self.certificates.is_empty() || self.folder.is_some()
    }

    pub fn scheme(&self) -> &'static str {
        if self.is_on() { "https" } else { "http" }
    }
}

impl Config {
    pub(super) fn check_serving(&self) -> Result<(), String> {
        let Self { limits, http2, .. } = self;
        within("limits.connections_per_address", limits.connections_per_address, 1..=10_000_000)?;
        within("limits.handshake_timeout_ms", limits.handshake_timeout_ms, 1..=DAY_MS)?;
        within("limits.body_timeout_ms", limits.body_timeout_ms, 1..=DAY_MS)?;
        within("limits.send_timeout_ms", limits.send_timeout_ms, 1..=DAY_MS)?;
        within("http2.streams", http2.streams, 1..=10_000)?;
        // A client may send 64 KiB before it has heard of the settings.
        within("http2.stream_window_kib", http2.stream_window_kib, 64..=1 << 20)?;
        within("http2.connection_window_kib", http2.connection_window_kib, 64..=1 << 20)?;
        within("http2.resets", http2.resets, 1..=1_000_000)?;
        for (section, tls) in [("tls", &self.tls), ("admin_tls", &self.admin_tls)] {
            if !tls.keys.is_empty() && tls.keys.len() != tls.certificates.len() {
                return Err(format!(
                    "{section}.keys must have one file for each of {section}.certificates, or none if those hold their keys"
                ));
            }
        }
        Ok(())
    }

    /// Where a function answers. The path form needs no DNS, so it is the one given where it will do.
    pub fn url_of(&self, public: SocketAddr, tenant: &Name, function: &Name) -> String {
        let (scheme, domain) = (self.tls.scheme(), &self.routing.domain);
        match (&self.routing.url, scheme, public.port()) {
            (Some(url), ..) => url
                .replace("{domain}", domain)
                .replace("{tenant}", tenant.as_str())
                .replace("{function}", function.as_str()),
            _ if self.routing.by_path && domain == "localhost" => {
                format!("{scheme}://{public}/{tenant}/{function}/")
            }
            (_, "http", 80) | (_, "https", 443) => {
                format!("{scheme}://{function}.{tenant}.{domain}/")
            }
            (.., port) => format!("{scheme}://{function}.{tenant}.{domain}:{port}/"),
        }
    }
}
