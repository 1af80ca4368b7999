//! Works out which server, tenant and function a command is for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use berth_toolchain::Language;

use super::client::Client;
use super::manifest::Manifest;
use super::output::Format;
use crate::config::{Config, default_data};
use crate::folder::Folder;
use crate::name::Name;
use crate::tls::trust::Trust;
use crate::web;

/// The flags of every command that is a client of the admin API.
#[derive(clap::Args)]
pub(super) struct Server {
    #[command(flatten)]
    pub format: Format,
    /// The admin API [default: that of the server last started on this machine]
    #[arg(long, env = "BERTH_URL", help_heading = "Server")]
    url: Option<String>,
    /// The token [default: that server's own]
    #[arg(long, env = "BERTH_TOKEN", hide_env_values = true, help_heading = "Server")]
    token: Option<String>,
    /// Certificates in PEM to trust for an https URL, in place of Mozilla's authorities
    #[arg(long, env = "BERTH_CA_FILE", value_name = "FILE", help_heading = "Server")]
    ca_file: Option<PathBuf>,
    /// The data folder of a server on this machine, to find both in
    #[arg(long, env = "BERTH_DATA", value_name = "DIR", help_heading = "Server")]
    data: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct OfTenant {
    /// The tenant [default: the token's own]
    #[arg(long)]
    pub tenant: Option<Name>,
    #[command(flatten)]
    pub server: Server,
}

#[derive(clap::Args)]
pub(super) struct OfFunction {
    /// The function [default: the project in this folder]
    #[arg(conflicts_with = "name")]
    function: Option<Name>,
    #[command(flatten)]
    named: Named,
}

/// For commands whose arguments are something else.
#[derive(clap::Args)]
pub(super) struct Named {
    /// The function's name
    #[arg(long)]
    pub name: Option<Name>,
    #[command(flatten)]
    pub owner: OfTenant,
}

/// A function, and the way to it.
pub(super) struct Function {
    pub client: Client,
    pub format: Format,
    /// `tenant/function`, for messages.
    pub label: String,
    pub path: String,
}

impl Server {
    pub fn client(&self) -> Result<Client> {
        let running = Folder::of_last_server().filter(|folder| folder.address().is_some());
        let folder = self
            .data
            .as_deref()
            .map(Folder::at)
            .or(running)
            .unwrap_or_else(|| Folder::at(&default_data()));
        let (local, certificates) =
            folder.address().map(|address| (address.admin_url, address.admin_certificates)).unzip();
        let url = match self
            .url
            .as_deref()
            .map(|url| url.trim().trim_end_matches('/'))
            .filter(|url| !url.is_empty())
        {
            Some(url) if url.contains("://") => url.to_owned(),
            Some(url) => format!("http://{url}"),
            None => local.clone().unwrap_or_else(|| format!("http://{}", Config::default().admin)),
        };
        // The local server's token goes to no other server.
        let is_local = local.is_some_and(|local| {
            local == url || local == url.replacen("//localhost:", "//127.0.0.1:", 1)
        });
        let own = || {
            let given = std::env::var("BERTH_ADMIN_TOKEN").ok().filter(|token| !token.is_empty());
            given.or_else(|| std::fs::read_to_string(folder.token()).ok())
        };
        let token = self
            .token
            .clone()
            .filter(|token| !token.is_empty())
            .or_else(|| is_local.then(own).flatten());
        let token = token.with_context(|| {
            format!("there is no token for {url}; start a server here with `berth serve`, or set BERTH_URL and BERTH_TOKEN")
        })?;
        let agent =
            match (&self.ca_file, certificates.filter(|known| is_local && !known.is_empty())) {
                (Some(file), _) => web::client_with(Trust::of_file(file)?)?,
                (None, Some(known)) => web::client_with(Trust::exactly(known))?,
                (None, None) => web::client(None),
            };
        Ok(Client::new(url, token.trim_start_matches('\u{feff}').trim(), agent))
    }
}

impl OfTenant {
    /// The tenant from the flag, or else `written` in a manifest, or else the token's own, if it has one.
    pub fn chosen(&self, client: &Client, written: Option<&Name>) -> Result<Option<Name>> {
        match self.tenant.as_ref().or(written) {
            Some(tenant) => Ok(Some(tenant.clone())),
            None => Ok(serde_json::from_value(client.get("/v1/whoami")?["tenant"].take())?),
        }
    }

    pub fn function(&self, name: &Name, written: Option<&Name>) -> Result<Function> {
        let client = self.server.client()?;
        let tenant = self.chosen(&client, written)?.unwrap_or_else(Name::default_tenant);
        let (label, path) =
            (format!("{tenant}/{name}"), format!("/v1/tenants/{tenant}/functions/{name}"));
        Ok(Function { client, format: self.server.format, label, path })
    }
}

impl Named {
    /// The manifest in the working folder counts only for the function that it describes.
    pub fn find(&self, name: Option<&Name>) -> Result<Function> {
        let manifest = Manifest::read(Path::new(""));
        let Some(name) = name.or(self.name.as_ref()) else {
            let manifest = manifest?.unwrap_or_default();
            let here = Path::new(".");
            let of_project =
                || Name::of_folder(here).ok().filter(|_| !Language::all_in(here).is_empty());
            let name = manifest.name().or_else(of_project);
            let name = name.context("name the function, or run this in its project's folder")?;
            return self.owner.function(&name, manifest.tenant.as_ref());
        };
        // The file may well be a server's configuration, so it is no error here if it is not a manifest.
        let own = manifest
            .ok()
            .flatten()
            .filter(|manifest| manifest.name().is_none_or(|own| own == *name));
        self.owner.function(name, own.and_then(|manifest| manifest.tenant).as_ref())
    }
}

impl OfFunction {
    pub fn find(&self) -> Result<Function> {
        self.named.find(self.function.as_ref())
    }
}
