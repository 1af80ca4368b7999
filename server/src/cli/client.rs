//! Finds the admin API, and calls it.

use std::path::PathBuf;

use anyhow::{Context, bail};
use serde_json::Value;
use ureq::AsSendBody;

use crate::config::{Config, default_data};
use crate::folder::Folder;

/// The flags of every command that is a client of the admin API.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The admin API [default: that of the server last started on this machine]
    #[arg(long, env = "BERTH_URL")]
    url: Option<String>,
    /// The token [default: that server's own]
    #[arg(long, env = "BERTH_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The data folder of a server on this machine, to find both in
    #[arg(long, env = "BERTH_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
}

pub(super) struct Client {
    url: String,
    token: String,
}

impl Args {
    pub fn client(&self) -> anyhow::Result<Client> {
        let running = Folder::of_last_server().filter(|folder| folder.address().is_some());
        let folder = self
            .data
            .as_deref()
            .map(Folder::at)
            .or(running)
            .unwrap_or_else(|| Folder::at(&default_data()));
        let local = folder.address().map(|address| address.admin_url);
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
        let is_local = local.as_deref() == Some(&url.replacen("//localhost:", "//127.0.0.1:", 1))
            || local.as_ref() == Some(&url);
        let own = || {
            std::env::var("BERTH_ADMIN_TOKEN")
                .ok()
                .or_else(|| std::fs::read_to_string(folder.token()).ok())
        };
        let Some(token) = self
            .token
            .clone()
            .filter(|token| !token.is_empty())
            .or_else(|| is_local.then(own).flatten())
        else {
            bail!(
                "there is no token for {url}; start a server here with `berth serve`, or set BERTH_URL and BERTH_TOKEN"
            );
        };
        Ok(Client { url, token: token.trim().to_owned() })
    }
}

impl Client {
    pub fn put(&self, path: &str, body: impl AsSendBody, len: u64) -> anyhow::Result<Value> {
        let request = crate::web::client(None)
            .put(format!("{}{path}", self.url))
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-length", len)
            // A refusal then comes before the upload.
            .header("expect", "100-continue");
        let mut response = request.send(body).with_context(|| {
            format!("cannot reach the admin API at {}; is the server running?", self.url)
        })?;
        let status = response.status();
        let answer = serde_json::from_slice::<Value>(&response.body_mut().read_to_vec()?);
        let answer = answer.with_context(|| {
            format!("{} answered {status} with no JSON; is it the admin port?", self.url)
        })?;
        if !status.is_success() {
            bail!(
                "{} ({status})",
                answer["detail"].as_str().unwrap_or("the server gave no reason")
            );
        }
        Ok(answer)
    }
}
