//! `berth tenant`.

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};

use super::deploy::{pair, scalar};
use super::output::{confirm, size, text};
use super::remote::Server;
use crate::name::Name;
use crate::registry::records::{Domain, Precision, PrivateRange};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Create a tenant
    #[command(
        after_help = "Example:\n  berth tenant create acme --domain acme.example --quota functions=50"
    )]
    Create(Change),
    /// Change some of a tenant's settings
    #[command(
        after_help = "Example:\n  berth tenant update acme --weight 3 --quota limits.memory_mib=2048"
    )]
    Update {
        #[command(flatten)]
        change: Change,
        /// Stop the functions that the new backends or domains do not allow. Without it they are listed, and nothing changes
        #[arg(long)]
        stop: bool,
    },
    /// List the tenants
    #[command(after_help = "Example:\n  berth tenant list")]
    List(Server),
    /// Show a tenant's settings and quotas
    #[command(after_help = "Example:\n  berth tenant show acme")]
    Show(One),
    /// Refuse a tenant's requests and changes, and keep its data
    #[command(after_help = "Example:\n  berth tenant suspend acme")]
    Suspend(One),
    /// End a suspension
    #[command(after_help = "Example:\n  berth tenant resume acme")]
    Resume(One),
    /// Delete a tenant, with its functions, secrets and tokens
    #[command(after_help = "Example:\n  berth tenant delete acme")]
    Delete {
        #[command(flatten)]
        one: One,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(clap::Args)]
pub(super) struct One {
    /// The tenant's name
    tenant: Name,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub(super) struct Change {
    /// Its share of contended CPU time
    #[arg(long, value_name = "N")]
    weight: Option<u32>,
    /// Set a quota, such as functions=50 or limits.cpu_ms=5000. A value of null restores the default
    #[arg(long, value_name = "KEY=N", value_parser = pair)]
    quota: Vec<(String, String)>,
    /// The domains that it owns, in place of those that it has. Give none to remove them all
    #[arg(long, value_name = "A,B", value_delimiter = ',', num_args = 0..=1)]
    domain: Option<Vec<Domain>>,
    /// The private address ranges that its functions may reach, in place of its last. Give none to remove them all
    #[arg(long, value_name = "CIDR,CIDR", value_delimiter = ',', num_args = 0..=1)]
    allow_private: Option<Vec<PrivateRange>>,
    /// The backends that it may use. Give none to allow them all
    #[arg(long, value_name = "A,B", value_delimiter = ',', num_args = 0..=1)]
    backends: Option<Vec<String>>,
    /// The most precise that its functions' clocks may be
    #[arg(long)]
    clock: Option<Precision>,
    #[command(flatten)]
    one: One,
}

impl Change {
    fn patch(&self) -> Result<Value> {
        let mut patch = json!({});
        self.weight.inspect(|weight| patch["weight"] = json!(weight));
        self.clock.inspect(|clock| patch["clock"] = json!(clock));
        self.domain.as_ref().inspect(|domains| patch["domains"] = json!(domains));
        self.allow_private.as_ref().inspect(|ranges| patch["allow_private"] = json!(ranges));
        self.backends
            .as_ref()
            .inspect(|all| patch["backends"] = json!((!all.is_empty()).then_some(all)));
        for (key, value) in &self.quota {
            let mut place = &mut patch["quotas"];
            for part in key.split('.') {
                ensure!(
                    place.is_null() || place.is_object(),
                    "{key} is not a quota; `berth tenant show` lists them"
                );
                place = &mut place[part];
            }
            *place = scalar(value);
        }
        Ok(patch)
    }
}

impl One {
    fn path(&self) -> String {
        format!("/v1/tenants/{}", self.tenant)
    }

    fn send(&self, method: Method, body: &Value, done: &str) -> Result<()> {
        self.report(&self.server.client()?.send(method, &self.path(), body)?, done)
    }

    fn report(&self, answer: &Value, done: &str) -> Result<()> {
        self.server.format.report(answer, &format!("{done} the tenant {}.", self.tenant))
    }
}

pub(super) fn run(command: Command) -> Result<()> {
    match command {
        Command::Create(change) => {
            let (one, mut settings) = (&change.one, json!({}));
            let exists = one.server.client()?.find(&one.path())?.is_some();
            ensure!(
                !exists,
                "the tenant {} exists; change it with `berth tenant update`",
                one.tenant
            );
            json_patch::merge(&mut settings, &change.patch()?);
            one.send(Method::PUT, &settings, "Created")
        }
        Command::Update { change, stop } => {
            let (one, patch) = (&change.one, change.patch()?);
            let path = format!("{}?stop={stop}", one.path());
            one.report(&one.server.client()?.send(Method::PATCH, &path, &patch)?, "Updated")
        }
        Command::Suspend(one) => one.send(Method::PATCH, &json!({"suspended": true}), "Suspended"),
        Command::Resume(one) => one.send(Method::PATCH, &json!({"suspended": false}), "Resumed"),
        Command::List(server) => {
            let head = ["NAME", "STATE", "WEIGHT", "FUNCTIONS", "STORED", "DOMAINS"];
            server.format.table(server.client()?.list("/v1/tenants", "")?, head, |item| {
                let state = if item["suspended"] == true { "suspended" } else { "active" };
                let [name, weight, functions, domains] =
                    ["name", "weight", "functions", "domains"].map(|key| text(&item[key]));
                [name, state.to_owned(), weight, functions, size(&item["stored_bytes"]), domains]
            })
        }
        Command::Show(one) => {
            let tenant = one.server.client()?.get(&one.path())?;
            one.server.format.report(&tenant, &lines("", &tenant).join("\n"))
        }
        Command::Delete { one, yes } => {
            let (client, name) = (one.server.client()?, &one.tenant);
            confirm(
                &format!(
                    "Delete the tenant {name} and its {} functions?",
                    client.get(&one.path())?["functions"]
                ),
                yes,
            )?;
            client.delete(&one.path())?;
            one.server
                .format
                .report(&json!({"deleted": name}), &format!("Deleted the tenant {name}."))
        }
    }
}

/// One line for each value, under its dotted key.
fn lines(key: &str, value: &Value) -> Vec<String> {
    match value.as_object() {
        Some(keys) => keys
            .iter()
            .flat_map(|(inner, value)| {
                lines(format!("{key}.{inner}").trim_start_matches('.'), value)
            })
            .collect(),
        None => vec![format!("{key:<27}{}", text(value))],
    }
}
