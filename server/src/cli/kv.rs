//! `berth kv`.

use std::io::{self, IsTerminal, Read, Write};

use anyhow::Result;
use berth_sandbox::storage::{Key, MAX_VALUE_BYTES, Store};
use http::Method;
use serde_json::json;

use super::client::{Client, segment};
use super::output::{self, print, print_json, text};
use super::remote::OfTenant;
use crate::name::Name;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print a key's value. Unless that goes to a terminal, it is exact to the byte
    #[command(after_help = "Example:\n  berth kv get logo > logo.png")]
    Get(One),
    /// Set a key to VALUE, or else to all of standard input
    #[command(
        visible_alias = "put",
        after_help = "Examples:\n  berth kv set greeting hi\n  berth kv set logo < logo.png"
    )]
    Set {
        #[command(flatten)]
        one: One,
        #[arg(allow_negative_numbers = true)]
        value: Option<String>,
    },
    /// Delete a key
    #[command(after_help = "Example:\n  berth kv delete greeting")]
    Delete(One),
    /// List the keys
    #[command(after_help = "Example:\n  berth kv list --store sessions --prefix user:")]
    List {
        /// Only those that begin so
        #[arg(long, default_value = "", hide_default_value = true)]
        prefix: String,
        #[command(flatten)]
        store: OfStore,
    },
}

#[derive(clap::Args)]
pub(super) struct One {
    #[arg(value_parser = Key::new)]
    key: Key,
    #[command(flatten)]
    store: OfStore,
}

#[derive(clap::Args)]
pub(super) struct OfStore {
    /// The name that guests open it by
    #[arg(long, default_value = "default", value_parser = Store::named)]
    store: Store,
    #[command(flatten)]
    owner: OfTenant,
}

impl OfStore {
    fn find(&self) -> Result<(Client, String)> {
        let client = self.owner.server.client()?;
        let tenant = self.owner.chosen(&client, None)?.unwrap_or_else(Name::default_tenant);
        Ok((client, format!("/v1/tenants/{tenant}/kv/{}", segment(self.store.as_str()))))
    }
}

impl One {
    fn find(&self) -> Result<(Client, String)> {
        self.store
            .find()
            .map(|(client, store)| (client, format!("{store}/{}", segment(self.key.as_str()))))
    }

    fn report(&self, done: &str) -> Result<()> {
        let key = self.key.as_str();
        self.store.owner.server.format.report(&json!({"key": key}), &format!("{done} {key}."))
    }
}

pub(super) fn run(command: Command) -> Result<()> {
    match command {
        Command::Get(one) => get(&one),
        Command::Set { one, value } => {
            let ((client, path), mut bytes) = (one.find()?, Vec::new());
            match value {
                Some(value) => bytes = value.into(),
                // One byte too many is enough for the server to refuse it.
                None => _ = io::stdin().take(MAX_VALUE_BYTES as u64 + 1).read_to_end(&mut bytes)?,
            }
            client.call(Method::PUT, &path, &[], bytes)?;
            one.report("Set")
        }
        Command::Delete(one) => {
            let (client, path) = one.find()?;
            client.delete(&path)?;
            one.report("Deleted")
        }
        Command::List { prefix, store } => {
            let (client, path) = store.find()?;
            let keys = client.list(&path, &format!("&prefix={}", segment(&prefix)))?;
            store.owner.server.format.table(keys, ["KEY"], |item| [text(&item["key"])])
        }
    }
}

fn get(one: &One) -> Result<()> {
    let ((client, path), mut bytes) = (one.find()?, Vec::new());
    client.open(Method::GET, &path, &[], ())?.read_to_end(&mut bytes)?;
    if one.store.owner.server.format.json {
        print_json(
            &json!({"key": one.key.as_str(), "text": str::from_utf8(&bytes).ok(), "hex": hex::encode(&bytes)}),
        )
    } else if io::stdout().is_terminal() {
        print(&String::from_utf8_lossy(&bytes))
    } else {
        io::stdout()
            .write_all(&bytes)
            .and_then(|()| io::stdout().flush())
            .map_err(output::unwritten)
    }
}
