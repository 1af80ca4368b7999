//! `berth logs`.

use std::io::{BufRead, BufReader};

use anyhow::{Context, Result, bail};
use http::Method;
use serde_json::Value;

use super::client::segment;
use super::output::{Format, print, print_json, text};
use super::remote::{Function, OfFunction};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    function: OfFunction,
    /// Go on printing entries as they come
    #[arg(long, short)]
    follow: bool,
    /// Begin with this many of the newest entries [default: all that are kept]
    #[arg(long, short = 'n', value_name = "N")]
    last: Option<u64>,
    /// Only the request with this berth-request-id
    #[arg(long, value_name = "ID")]
    request: Option<String>,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let function = args.function.find()?;
    let Function { client, format, path, .. } = &function;
    let last = args.last.map(|last| format!("&last={last}"));
    let query: String = last
        .into_iter()
        .chain(args.request.as_ref().map(|id| format!("&request_id={}", segment(id))))
        .collect();
    if !args.follow {
        return client
            .list(&format!("{path}/logs"), &query)?
            .iter()
            .try_for_each(|entry| show(*format, entry));
    }
    follow(&function, &query, |entry| show(*format, entry))
}

/// `query` is empty, or is options that each begin with `&`.
pub(super) fn follow(
    function: &Function,
    query: &str,
    show: impl Fn(&Value) -> Result<()>,
) -> Result<()> {
    let Function { client, path, .. } = function;
    let events = client.open(Method::GET, &format!("{path}/logs?follow=true{query}"), &[], ())?;
    for line in BufReader::new(events).lines() {
        if let Some(entry) =
            line.context("the connection to the server was lost")?.strip_prefix("data: ")
        {
            show(&serde_json::from_str(entry)?)?;
        }
    }
    bail!("the log has ended: the function was deleted, or the token is no longer valid")
}

/// The entry's stream, or the kind of its failure.
pub(super) fn source(entry: &Value) -> String {
    text(if entry["error"].is_null() { &entry["stream"] } else { &entry["error"] })
}

/// Every line gets the entry's own heading, so that a guest cannot pass off a line as another entry.
fn show(format: Format, entry: &Value) -> Result<()> {
    if format.json {
        return print_json(entry);
    }
    let [time, version, request] = ["time", "version", "request_id"].map(|key| text(&entry[key]));
    let node = entry["node"].as_str().map(|node| format!("{node} ")).unwrap_or_default();
    let source = source(entry);
    text(&entry["text"])
        .split('\n')
        .try_for_each(|line| print(&format!("{time} {node}v{version} {request} {source}: {line}")))
}
