//! `berth nodes`, `berth rollout` and `berth cluster`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::output::{Format, note, text, time};
use super::remote::{Function, OfFunction, Server};
use crate::config::Config;
use crate::registry;

const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Begin a cluster with the data of a server that has stopped
    #[command(
        after_help = "Example:\n  berth cluster import --data /var/lib/berth --nats nats://10.0.0.1:4222\n\n\
                            Do it before any node starts. The folder is then that of the first node."
    )]
    Import(Import),
}

#[derive(clap::Args)]
pub(super) struct Import {
    /// The server's data folder [default: ~/.local/share/berth]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The NATS servers, with commas between them
    #[arg(long, value_name = "URL")]
    nats: Option<String>,
    /// The node's TOML file of settings
    #[arg(long, env = "BERTH_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(super) struct Rollout {
    #[command(flatten)]
    function: OfFunction,
    #[command(flatten)]
    wait: Wait,
}

#[derive(clap::Args)]
pub(super) struct Wait {
    /// Wait for up to this long, until every node of a cluster that can be reached is serving it
    #[arg(long, value_name = "TIME", num_args = 0..=1, require_equals = true, default_missing_value = "10m")]
    wait: Option<humantime::Duration>,
}

pub(super) fn run(Command::Import(args): Command) -> Result<()> {
    let config = Config::load(args.config.as_deref(), |config| {
        config.data = args.data.unwrap_or_else(|| config.data.clone());
        config.nats.url = args.nats.or(config.nats.url.take());
    })?;
    let progress = ProgressBar::new_spinner();
    progress.enable_steady_tick(POLL);
    let imported = registry::import(&config, |step| progress.set_message(step));
    progress.finish_and_clear();
    let imported = imported?;
    for digest in &imported.lost {
        note(&format!("warning: the artifact {digest} was missing or damaged; deploy it again"));
    }
    let sentence = format!(
        "Imported {} tenants, {} functions, {} artifacts and {} keys.\n\
         Start this node with --nats, and give every other the secrets key whose id is {}.",
        imported.tenants, imported.functions, imported.artifacts, imported.keys, imported.key
    );
    args.format.report(&json!(imported), &sentence)
}

pub(super) fn nodes(server: &Server) -> Result<()> {
    let head = ["NAME", "STATE", "CHANGE", "REQUESTS/S", "P99", "VERSION", "STARTED", "BACKENDS"];
    server.format.table(server.client()?.list("/v1/nodes", "")?, head, |node| {
        let status = &node["status"];
        let state = match &status["trouble"] {
            _ if status.is_null() => "unreachable".into(),
            Value::Null => text(&status["phase"]),
            trouble => format!("cut off: {}", text(trouble)),
        };
        let figure = |key: &str| {
            status["figures"][key].as_f64().filter(|_| status["figures"]["requests"] != 0)
        };
        [
            text(&node["name"]),
            state,
            text(&status["change"]),
            figure("rate").map_or("-".into(), |rate| format!("{rate:.1}")),
            figure("p99_ms").map_or("-".into(), |ms| format!("{ms:.2} ms")),
            text(&status["version"]),
            time(&status["started"]),
            text(&status["backends"]),
        ]
    })
}

fn progress_of(function: &Function) -> Result<Vec<Value>> {
    Ok(serde_json::from_value(
        function.client.get(&format!("{}/rollout", function.path))?["nodes"].take(),
    )?)
}

pub(super) fn rollout(args: &Rollout) -> Result<()> {
    let function = args.function.find()?;
    let waited = args.wait.for_nodes(&function);
    function.format.table(
        progress_of(&function)?,
        ["NODE", "STATE", "VERSIONS", "REASON"],
        |node| ["node", "state", "versions", "reason"].map(|key| text(&node[key])),
    )?;
    waited
}

impl Wait {
    /// Returns at once unless it was asked for.
    pub fn for_nodes(&self, function: &Function) -> Result<()> {
        let Some(most) = self.wait else { return Ok(()) };
        let (began, progress) = (Instant::now(), ProgressBar::new_spinner());
        loop {
            let nodes = progress_of(function)?;
            let those = |states: &[&str]| {
                let chosen =
                    nodes.iter().filter(|node| states.iter().any(|state| node["state"] == *state));
                let describe = |node: &Value| match node["reason"].as_str() {
                    Some(reason) => format!("{} ({reason})", text(&node["node"])),
                    None => text(&node["node"]),
                };
                chosen.map(describe).collect::<Vec<_>>().join(", ")
            };
            let [late, failed, away] =
                [&["compiling", "behind"][..], &["failed"], &["unreachable"]].map(those);
            if !late.is_empty() && began.elapsed() < *most {
                progress.set_message(format!("Waiting for the other nodes, of {}", nodes.len()));
                std::thread::sleep(POLL);
                continue;
            }
            progress.finish_and_clear();
            if !away.is_empty() {
                note(&format!(
                    "warning: these nodes cannot be reached, and will catch up by themselves: {away}"
                ));
            }
            ensure!(
                failed.is_empty(),
                "{} is deployed, but these nodes cannot serve it: {failed}",
                function.label
            );
            if late.is_empty() {
                return Ok(());
            }
            bail!(
                "{} is deployed, but after {most} these nodes are not serving it yet: {late}",
                function.label
            );
        }
    }
}
