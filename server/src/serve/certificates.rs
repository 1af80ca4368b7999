//! Keeps both ports' certificates as their files have them.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{JoinSet, spawn_blocking};
use tokio_rustls::TlsAcceptor;

use crate::config::Config;
use crate::folder::{Address, Folder};
use crate::tls::Certificates;

/// Looking at the files works for every way of replacing them, links to folders included.
const LOOK_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Ports {
    public: Option<Arc<Certificates>>,
    admin: Option<Arc<Certificates>>,
}

impl Ports {
    pub fn load(config: &Config) -> anyhow::Result<Self> {
        Ok(Self {
            public: Certificates::load("tls", &config.tls)?,
            admin: Certificates::load("admin_tls", &config.admin_tls)?,
        })
    }

    pub fn public(&self) -> anyhow::Result<Option<TlsAcceptor>> {
        self.public.as_ref().map(Certificates::acceptor).transpose()
    }

    pub fn admin(&self) -> anyhow::Result<Option<TlsAcceptor>> {
        self.admin.as_ref().map(Certificates::acceptor).transpose()
    }

    /// Tells commands on this machine about the server, and follows the files until the result is
    /// dropped. Without TLS, SIGHUP keeps its usual meaning.
    pub fn announce(self, folder: Folder, mut address: Address) -> anyhow::Result<JoinSet<()>> {
        let all: Vec<_> = self.public.iter().chain(&self.admin).cloned().collect();
        let hangup = (!all.is_empty()).then(|| signal(SignalKind::hangup())).transpose()?;
        let mut announce = move || {
            address.admin_certificates =
                self.admin.iter().flat_map(|admin| admin.fingerprints()).collect();
            if let Err(error) = folder.announce(&address) {
                tracing::warn!(%error, "cannot write server.json, so commands on this machine will need BERTH_URL and BERTH_TOKEN");
            }
        };
        announce();
        let mut following = JoinSet::new();
        let Some(mut hangup) = hangup else { return Ok(following) };
        following.spawn(async move {
            loop {
                let forced = tokio::time::timeout(LOOK_PERIOD, hangup.recv()).await.is_ok();
                for port in &all {
                    let (section, port) = (port.section, port.clone());
                    match spawn_blocking(move || port.reload(forced)).await {
                        Ok(Ok(true)) => {
                            if section == "admin_tls" {
                                announce();
                            }
                            tracing::info!(section, "reloaded the certificates");
                        }
                        Ok(Err(error)) => {
                            tracing::warn!(section, "keeping the old certificates: {error:#}");
                        }
                        Ok(Ok(false)) | Err(_) => {}
                    }
                }
            }
        });
        Ok(following)
    }
}
