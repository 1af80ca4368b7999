//! `berth token`.

use std::time::Duration;

use anyhow::Result;
use http::Method;
use serde_json::json;

use super::client::{Client, segment};
use super::output::{note, text, time};
use super::remote::OfTenant;
use crate::name::Name;
use crate::registry::records::Role;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Create a token, and print it this once
    #[command(after_help = "Examples:\n  berth token create --tenant acme --expires 90d\n  \
                            berth token create --all-tenants --role read --note prometheus")]
    Create {
        /// What it may do [default: deploy, or with --all-tenants read]
        #[arg(long)]
        role: Option<Role>,
        /// How long it lasts, such as 12h or 90d [default: for ever]
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        expires: Option<Duration>,
        /// What it is for
        #[arg(long)]
        note: Option<String>,
        #[command(flatten)]
        owner: Owner,
    },
    /// List tokens, by their ids
    #[command(after_help = "Example:\n  berth token list --tenant acme")]
    List(Owner),
    /// Revoke a token
    #[command(after_help = "Example:\n  berth token revoke 3f9c2a7be01d4c55 --tenant acme")]
    Revoke {
        /// Its id, from `berth token list`
        id: String,
        #[command(flatten)]
        owner: Owner,
    },
}

#[derive(clap::Args)]
pub(super) struct Owner {
    /// The tokens that cover the whole server, and not those of one tenant
    #[arg(long, conflicts_with = "tenant")]
    all_tenants: bool,
    #[command(flatten)]
    of: OfTenant,
}

impl Owner {
    fn find(&self) -> Result<(Client, String)> {
        let client = self.of.server.client()?;
        if self.all_tenants {
            return Ok((client, "/v1/tokens".to_owned()));
        }
        let tenant = self.of.chosen(&client, None)?.unwrap_or_else(Name::default_tenant);
        Ok((client, format!("/v1/tenants/{tenant}/tokens")))
    }
}

pub(super) fn run(command: Command) -> Result<()> {
    match command {
        Command::Create { role, expires, note: purpose, owner } => {
            let (client, path) = owner.find()?;
            let wanted = json!({"role": role, "expires_in_s": expires.map(|time| time.as_secs()), "note": purpose.unwrap_or_default()});
            let made = client.send(Method::POST, &path, &wanted)?;
            let reach = made["tenant"].as_str().unwrap_or("all tenants");
            note(&format!(
                "Created the {} token {} for {reach}. It is not shown again.",
                text(&made["role"]),
                text(&made["id"])
            ));
            owner.of.server.format.report(&made, &text(&made["token"]))
        }
        Command::List(owner) => {
            let (client, path) = owner.find()?;
            owner.of.server.format.table(
                client.list(&path, "")?,
                ["ID", "ROLE", "CREATED", "EXPIRES", "NOTE"],
                |item| {
                    [
                        text(&item["id"]),
                        text(&item["role"]),
                        time(&item["created"]),
                        time(&item["expires"]),
                        text(&item["note"]),
                    ]
                },
            )
        }
        Command::Revoke { id, owner } => {
            let (client, path) = owner.find()?;
            client.delete(&format!("{path}/{}", segment(&id)))?;
            owner.of.server.format.report(&json!({"revoked": id}), &format!("Revoked {id}."))
        }
    }
}
