//! Where NATS is, and how to prove who is calling.

use std::fs;

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;

use crate::config::Nats;
use crate::input;

pub struct Options {
    pub(super) servers: Vec<ServerAddr>,
    pub(super) client: ConnectOptions,
}

impl Options {
    /// Reads the files that `config` names. No error quotes a URL, which may have a password.
    pub fn of(config: &Nats) -> Result<Self> {
        let urls = config.url.iter().flat_map(|all| all.split(',')).map(str::trim);
        let servers: Vec<ServerAddr> = urls.map(str::parse).collect::<Result<_, _>>().map_err(|_| {
            anyhow!("nats.url must be URLs with commas between them, such as nats://a:4222,tls://b:4222")
        })?;
        let first = servers.first().context("name the NATS servers with --nats URL")?;

        let mut client = ConnectOptions::new().name(format!("berth {}", config.node_name()));
        let plain = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let in_url = (first.username().map(plain), first.password().map(plain));
        client = match (config.user.clone().zip(config.password.clone()), &config.token, in_url) {
            (Some((user, password)), ..) | (_, None, (Some(user), Some(password))) => {
                client.user_and_password(user, password)
            }
            (_, Some(token), _) => client.token(token.clone()),
            (.., (Some(token), None)) => client.token(token),
            _ => client,
        };
        if let Some(path) = &config.credentials_file {
            let read = || {
                let text = input::text(&fs::read(path)?).map_err(anyhow::Error::msg)?;
                let is_seed = text.trim().starts_with("SU");
                anyhow::Ok(if is_seed {
                    client.nkey(text.trim().to_owned())
                } else {
                    client.credentials(&text)?
                })
            };
            client = read()
                .with_context(|| format!("cannot use nats.credentials_file {}", path.display()))?;
        }
        for path in [&config.ca_file, &config.certificate, &config.key].into_iter().flatten() {
            let text = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            let is_pem = String::from_utf8_lossy(&text).contains("-----BEGIN ");
            ensure!(is_pem, "{} is not a PEM file", path.display());
            client = client.require_tls(true);
        }
        if let Some(path) = &config.ca_file {
            client = client.add_root_certificates(path.clone());
        }
        if let Some((certificate, key)) = config.certificate.clone().zip(config.key.clone()) {
            client = client.add_client_certificate(certificate, key);
        }
        // Otherwise a server that the others tell of could be reached without it.
        if servers.iter().any(ServerAddr::tls_required) {
            client = client.require_tls(true);
        }
        Ok(Self { servers, client })
    }
}
