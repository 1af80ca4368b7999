//! `berth secret`.

use std::io::{self, IsTerminal, Read};

use anyhow::{Result, anyhow, ensure};
use http::Method;
use serde_json::json;

use super::client::segment;
use super::output::{text, time};
use super::remote::{Function, Named, OfFunction, Server};
use crate::input;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Set a secret from standard input, less one final line end, or from a prompt
    #[command(
        visible_alias = "put",
        after_help = "Example:\n  berth secret set API_KEY --name shop < key.txt"
    )]
    Set(One),
    /// List the names of a function's secrets
    #[command(after_help = "Example:\n  berth secret list shop")]
    List(OfFunction),
    /// Delete a secret
    #[command(after_help = "Example:\n  berth secret delete API_KEY --name shop")]
    Delete(One),
    /// Make a new key, and seal every tenant's secrets with it
    #[command(after_help = "Example:\n  berth secret rotate-key")]
    RotateKey(Server),
}

#[derive(clap::Args)]
pub(super) struct One {
    /// The variable in which the guest finds it
    secret: String,
    #[command(flatten)]
    function: Named,
}

impl One {
    fn find(&self) -> Result<Function> {
        // Neither the server nor its log must see a value that was given as part of the name.
        ensure!(
            !self.secret.contains('='),
            "give the value on standard input, where no shell's history keeps it"
        );
        let function = self.function.find(None)?;
        Ok(Function {
            path: format!("{}/secrets/{}", function.path, segment(&self.secret)),
            ..function
        })
    }
}

pub(super) fn run(command: Command) -> Result<()> {
    match command {
        Command::Set(one) => {
            let Function { client, format, label, path } = one.find()?;
            let answer = client.call(Method::PUT, &path, &[], value(&one.secret)?)?;
            format.report(&answer, &format!("Set {} on {label}.", one.secret))
        }
        Command::List(function) => {
            let Function { client, format, path, .. } = function.find()?;
            let secrets = client.list(&format!("{path}/secrets"), "")?;
            format.table(secrets, ["NAME", "UPDATED"], |item| {
                [text(&item["name"]), time(&item["updated"])]
            })
        }
        Command::Delete(one) => {
            let Function { client, format, label, path } = one.find()?;
            client.delete(&path)?;
            format.report(
                &json!({"deleted": one.secret}),
                &format!("Deleted {} from {label}.", one.secret),
            )
        }
        Command::RotateKey(server) => {
            let answer = server.client()?.call(Method::POST, "/v1/secrets/rotate", &[], "")?;
            let (key, count) = (text(&answer["key"]), &answer["secrets"]);
            let sentence = format!(
                "The key {key} now seals all {count} secrets. Save the key file again: new backups need it."
            );
            server.format.report(&answer, &sentence)
        }
    }
}

fn value(name: &str) -> Result<String> {
    let value = if io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        terminal.write_str(&format!("The value of {name}: "))?;
        terminal.read_secure_line()?
    } else {
        let mut bytes = Vec::new();
        io::stdin().take(1 << 20).read_to_end(&mut bytes)?;
        let text =
            input::text(&bytes).map_err(|error| anyhow!("{error}, or encode it as base64"))?;
        text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text).to_owned()
    };
    ensure!(
        !value.is_empty(),
        "the value is empty; to remove the secret, use `berth secret delete`"
    );
    Ok(value)
}
