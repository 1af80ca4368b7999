//! TLS towards other servers.

use std::sync::Arc;

use berth_policy::network::Host;
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::Trouble;
use super::chain::ShortChain;
use super::paced::Paced;
use crate::account::Account;
use crate::errand::elsewhere;

pub(crate) struct Tls(TlsConnector);

impl Tls {
    /// Trusts Mozilla's authorities, and those in the PEM text `more`.
    pub fn new(more: Option<&[u8]>) -> Result<Self, String> {
        let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
        let public = roots.len();
        for certificate in more.into_iter().flat_map(CertificateDer::pem_slice_iter) {
            let certificate =
                certificate.map_err(|error| format!("it is not valid PEM: {error}"))?;
            roots
                .add(certificate)
                .map_err(|error| format!("a certificate is not valid: {error}"))?;
        }
        if more.is_some() && roots.len() == public {
            return Err("it holds no certificate in PEM".into());
        }
        #[expect(
            deprecated,
            reason = "as for the server's own client, the other takes minutes to build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        let verifier = ShortChain(verifier.map_err(|error| error.to_string())?);
        let versions =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let mut config = versions
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".into()];
        // A resumed session would tell one tenant that another had been there.
        config.resumption = Resumption::disabled();
        Ok(Self(Arc::new(config).into()))
    }

    /// The server chooses how many signatures must be checked, so that is not done on a worker.
    pub(super) async fn secure(
        &self,
        account: &Arc<Account>,
        host: &Host,
        stream: Paced,
    ) -> Result<TlsStream<Paced>, Trouble> {
        let name = match host {
            Host::Name(name) => ServerName::try_from(name.clone()).map_err(|_| Trouble::Lookup)?,
            Host::Address(address) => ServerName::from(*address),
        };
        let secured = elsewhere(account, self.0.connect(name, stream)).await;
        secured.map_err(|_| Trouble::Tls)?.map_err(|error| {
            account.note(format!("TLS with {host} failed: {error}"));
            match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(_)) => Trouble::Certificate,
                _ => Trouble::Tls,
            }
        })
    }
}
