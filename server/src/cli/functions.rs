//! The commands that list functions, move their traffic and delete them.

use anyhow::{Context, Result, anyhow, ensure};
use http::Method;
use serde_json::{Map, Value, json};

use super::deploy::scalar;
use super::output::{confirm, size, text, time};
use super::remote::{Function, Named, OfFunction, OfTenant};
use crate::name::Name;

#[derive(clap::Args)]
pub(super) struct Rollback {
    #[command(flatten)]
    function: OfFunction,
    /// The version [default: the one that served before, or in a split the oldest]
    #[arg(long, value_name = "VERSION")]
    to: Option<u64>,
}

#[derive(clap::Args)]
pub(super) struct Traffic {
    /// The function, unless ./berth.toml names it, and then each version's percentage
    #[arg(value_name = "FUNCTION | VERSION=PERCENT")]
    words: Vec<String>,
    #[command(flatten)]
    function: Named,
}

#[derive(clap::Args)]
pub(super) struct Delete {
    #[command(flatten)]
    function: OfFunction,
    /// Delete only this version
    #[arg(long, value_name = "N")]
    version: Option<u64>,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

fn shares(traffic: &Value) -> Vec<(u64, &Value)> {
    let shares = traffic.as_object().into_iter().flatten();
    let mut shares: Vec<_> =
        shares.filter_map(|(version, share)| Some((version.parse().ok()?, share))).collect();
    shares.sort_by_key(|(version, _)| *version);
    shares
}

fn describe(traffic: &Value) -> String {
    match &shares(traffic)[..] {
        [] => "none".to_owned(),
        [(only, _)] => only.to_string(),
        several => several
            .iter()
            .map(|(version, share)| format!("{version} ({share}%)"))
            .collect::<Vec<_>>()
            .join(", "),
    }
}

pub(super) fn list(args: &OfTenant) -> Result<()> {
    let client = args.server.client()?;
    let tenant = args.chosen(&client, None)?.unwrap_or_else(Name::default_tenant);
    let functions = client.list(&format!("/v1/tenants/{tenant}/functions"), "")?;
    args.server.format.table(functions, ["NAME", "SERVING", "BACKEND", "DEPLOYED", "URL"], |item| {
        [
            text(&item["name"]),
            describe(&item["traffic"]),
            text(&item["backend"]),
            time(&item["created"]),
            text(&item["url"]),
        ]
    })
}

pub(super) fn versions(args: &OfFunction) -> Result<()> {
    let Function { client, format, path, .. } = args.find()?;
    let head = ["VERSION", "TRAFFIC", "BACKEND", "VERIFIER", "CREATED", "SIZE", "DIGEST"];
    format.table(client.list(&format!("{path}/versions"), "")?, head, |item| {
        let share =
            if item["traffic"] == 0 { "-".to_owned() } else { format!("{}%", item["traffic"]) };
        let digest = format!("{:.19}", text(&item["digest"]));
        [
            text(&item["version"]),
            share,
            text(&item["backend"]),
            text(&item["verification"]["verdict"]),
            time(&item["created"]),
            size(&item["artifact_bytes"]),
            digest,
        ]
    })
}

pub(super) fn rollback(args: &Rollback) -> Result<()> {
    let function = args.function.find()?;
    if let Some(version) = args.to {
        return set_traffic(&function, &json!({version.to_string(): 100}), &[]);
    }
    let present = function.client.get(&function.path)?;
    let version = present["previous"].as_u64().with_context(|| {
        format!("{} keeps no version that served before; choose one with --to", function.label)
    })?;
    // A deploy in between would make this the wrong version to go back to.
    set_traffic(
        &function,
        &json!({version.to_string(): 100}),
        &[("if-match", text(&present["revision"]))],
    )
}

pub(super) fn traffic(mut args: Traffic) -> Result<()> {
    let named =
        args.words.first().is_some_and(|word| !word.contains('=')) && args.function.name.is_none();
    let name = named
        .then(|| args.words.remove(0).parse::<Name>())
        .transpose()
        .map_err(|error| anyhow!(error))?;
    let mut split = Map::new();
    for word in args.words.iter().flat_map(|word| word.split_terminator(',')) {
        let (version, share) = word
            .split_once('=')
            .with_context(|| format!("write {word:?} as VERSION=PERCENT, such as 2=10"))?;
        let earlier = split.insert(version.to_owned(), scalar(share.trim_end_matches('%')));
        ensure!(earlier.is_none(), "version {version} is named twice");
    }
    let function = args.function.find(name.as_ref())?;
    if split.is_empty() {
        return report(&function, &function.client.get(&format!("{}/traffic", function.path))?);
    }
    set_traffic(&function, &split.into(), &[])
}

fn set_traffic(function: &Function, split: &Value, headers: &[(&str, String)]) -> Result<()> {
    report(
        function,
        &function.client.call(
            Method::PUT,
            &format!("{}/traffic", function.path),
            headers,
            split.to_string(),
        )?,
    )
}

fn report(function: &Function, traffic: &Value) -> Result<()> {
    function
        .format
        .report(traffic, &format!("{} is serving version {}.", function.label, describe(traffic)))
}

pub(super) fn delete(args: &Delete) -> Result<()> {
    let Function { client, format, label, path } = args.function.find()?;
    let (what, path) = match args.version {
        Some(version) => {
            (format!("version {version} of {label}"), format!("{path}/versions/{version}"))
        }
        None => (label, path),
    };
    client.get(&path)?;
    confirm(&format!("Delete {what}?"), args.yes)?;
    client.delete(&path)?;
    format.report(&json!({"deleted": what}), &format!("Deleted {what}."))
}
