//! A port's TLS: its certificates, and their replacement while it serves.

mod files;
mod shelf;
pub mod trust;

use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use self::files::Stamps;
use self::shelf::Shelf;
use crate::config::Tls;

pub fn provider() -> Arc<CryptoProvider> {
    #[allow(
        deprecated,
        reason = "it lacks post-quantum key exchange, but needs no C library that takes minutes to build"
    )]
    Arc::new(rustls::crypto::ring::default_provider())
}

#[derive(Debug)]
pub struct Certificates {
    /// The name of `settings` in the configuration.
    pub section: &'static str,
    settings: Tls,
    shelf: ArcSwap<Shelf>,
    /// The files as they were at the last attempt, so that each mistake is reported once.
    tried: Mutex<Stamps>,
}

impl Certificates {
    /// `None` for a port without TLS.
    pub fn load(section: &'static str, settings: &Tls) -> anyhow::Result<Option<Arc<Self>>> {
        if !settings.is_on() {
            return Ok(None);
        }
        let tried = Mutex::new(files::stamps(settings));
        let shelf = files::read(settings).with_context(|| format!("cannot use [{section}]"))?;
        let (settings, shelf) = (settings.clone(), ArcSwap::from_pointee(shelf));
        Ok(Some(Arc::new(Self { section, settings, shelf, tried })))
    }

    pub fn acceptor(self: &Arc<Self>) -> anyhow::Result<TlsAcceptor> {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        // With tickets, any number of clients can resume, and the server keeps nothing for them.
        config.ticketer = rustls::crypto::ring::Ticketer::new()?;
        Ok(Arc::new(config).into())
    }

    /// Reads the files again if one has changed, or in any case if `forced`, and says whether it did.
    /// After an error all the certificates are as they were.
    pub fn reload(&self, forced: bool) -> anyhow::Result<bool> {
        // Taken first, so that a change during the reading is noticed the next time.
        let (stamps, mut tried) = (files::stamps(&self.settings), self.tried.lock());
        if !forced && stamps == *tried {
            return Ok(false);
        }
        *tried = stamps;
        self.shelf.store(Arc::new(files::read(&self.settings)?));
        Ok(true)
    }

    /// By which a [client](trust) can know each of them.
    pub fn fingerprints(&self) -> Vec<String> {
        let shelf = self.shelf.load();
        shelf.all().iter().filter_map(|key| key.cert.first()).map(trust::fingerprint).collect()
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.shelf.load().choose(hello.server_name(), hello.signature_schemes())
    }
}
