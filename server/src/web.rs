//! The blocking HTTP client of the command line and of the trace exporter.

use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::tls::TlsConfig;

/// A client that hands back every status as it came, and goes nowhere but where it is sent.
pub fn client(timeout: Option<Duration>) -> Agent {
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but needs no C library that takes minutes to build"
    )]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    Agent::config_builder()
        .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(crypto).build())
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None)
        .timeout_connect(Some(Duration::from_secs(10)))
        .timeout_global(timeout)
        .build()
        .into()
}
