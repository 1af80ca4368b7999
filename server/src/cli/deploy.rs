//! `berth deploy` and `berth configure`, which both make a version.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use http::Method;
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::assets;
use super::cluster::Wait;
use super::output::text;
use super::remote::{Function, Named, OfFunction};
use super::source::Source;
use super::upload::{Upload, show_compiling};
use crate::registry::records::{OutboundRule, Precision, Route, Schedule};

#[derive(clap::Args)]
pub(super) struct Deploy {
    /// A project to build, a wasi:http component, or a WASI preview 1 module to run by CGI
    #[arg(default_value = ".", value_name = "FILE|DIR")]
    path: PathBuf,
    /// A folder, or a .tar or .tar.gz of one, that the function can read at /assets [default: its last]
    #[arg(long, value_name = "DIR")]
    assets: Option<PathBuf>,
    /// Remove its assets
    #[arg(long, conflicts_with = "assets")]
    no_assets: bool,
    #[command(flatten)]
    change: Change,
    #[command(flatten)]
    function: Named,
}

#[derive(clap::Args)]
pub(super) struct Configure {
    #[command(flatten)]
    change: Change,
    #[command(flatten)]
    function: OfFunction,
}

#[derive(clap::Args)]
struct Change {
    /// The isolation backend [default: the function's last, or the server's]
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// Set a variable
    #[arg(long, short, value_name = "NAME=VALUE", value_parser = pair)]
    env: Vec<(String, String)>,
    /// Remove a variable
    #[arg(long, value_name = "NAME")]
    unset: Vec<String>,
    /// Set memory_mib, cpu_ms, wall_ms, concurrency or scratch_mib
    #[arg(long, value_name = "KEY=N", value_parser = pair)]
    limit: Vec<(String, String)>,
    /// A host and a path prefix. Together, these replace the function's routes
    #[arg(long, value_name = "HOST/PATH")]
    route: Vec<Route>,
    /// Remove all its routes
    #[arg(long, conflicts_with = "route")]
    no_routes: bool,
    /// Where it may connect, such as https://api.example.com. Together, these replace its rules
    #[arg(long, value_name = "RULE")]
    allow_outbound: Vec<OutboundRule>,
    /// Remove all its outbound rules
    #[arg(long, conflicts_with = "allow_outbound")]
    no_outbound: bool,
    /// With true, only its schedule and its tenant's other functions reach it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    private: Option<bool>,
    /// Run it on this cron expression, in UTC
    #[arg(long, value_name = "CRON")]
    schedule: Option<Schedule>,
    /// Remove its schedule
    #[arg(long, conflicts_with = "schedule")]
    no_schedule: bool,
    /// With false, every request gets a new instance instead of a rewound one
    #[arg(long, value_name = "BOOL")]
    rewind: Option<bool>,
    /// How well its guests can tell the time
    #[arg(long)]
    clock: Option<Precision>,
    /// Give the new version no traffic yet
    #[arg(long)]
    no_activate: bool,
    /// Fail unless this is still the function's latest version or its revision
    #[arg(long, value_name = "VERSION")]
    if_match: Option<String>,
    #[command(flatten)]
    wait: Wait,
}

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("it needs an `=`")
}

/// A flag's value as a number, as null or else as text, for the server to judge.
pub(super) fn scalar(text: &str) -> Value {
    text.parse().unwrap_or_else(|_| text.into())
}

impl Change {
    /// Adds the flags to a merge patch.
    fn patch(&self, mut patch: Value) -> Value {
        if let Some(backend) = &self.backend {
            patch["backend"] = backend.as_str().into();
        }
        if let Some(rewind) = self.rewind {
            patch["rewind"] = rewind.into();
        }
        if self.no_routes || !self.route.is_empty() {
            patch["routes"] = json!(self.route);
        }
        if self.no_outbound || !self.allow_outbound.is_empty() {
            patch["allow_outbound"] = json!(self.allow_outbound);
        }
        self.clock.inspect(|clock| patch["clock"] = json!(clock));
        self.private.inspect(|private| patch["private"] = json!(private));
        if self.no_schedule || self.schedule.is_some() {
            patch["schedule"] = json!(self.schedule);
        }
        self.unset.iter().for_each(|name| patch["env"][name] = Value::Null);
        self.env.iter().for_each(|(name, value)| patch["env"][name] = value.as_str().into());
        self.limit.iter().for_each(|(key, value)| patch["limits"][key] = scalar(value));
        patch
    }

    fn path(&self, function: &Function) -> String {
        format!("{}?activate={}", function.path, !self.no_activate)
    }

    fn headers(&self) -> Vec<(&'static str, String)> {
        self.if_match.iter().map(|tag| ("if-match", tag.clone())).collect()
    }

    fn report(&self, function: &Function, answer: &Value) -> Result<()> {
        self.wait.for_nodes(function)?;
        let [name, version, backend, url] =
            ["name", "version", "backend", "url"].map(|key| text(&answer[key]));
        let last = if self.no_activate {
            format!(
                "It takes no traffic yet: berth traffic {name} {version}=100 --tenant {}",
                text(&answer["tenant"])
            )
        } else {
            url
        };
        function.format.report(
            answer,
            &format!("Deployed {}, version {version}, on {backend}.\n{last}", function.label),
        )
    }
}

pub(super) fn deploy(args: &Deploy) -> Result<()> {
    let source = Source::at(&args.path)?;
    let (manifest, name) =
        (&source.manifest, args.function.name.clone().map_or_else(|| source.name(), Ok)?);
    // A build may be long, so the server is found first.
    let function = args.function.owner.function(&name, manifest.tenant.as_ref())?;
    let artifact = source.artifact()?;
    let present = if manifest.has_env() { function.client.find(&function.path)? } else { None };
    let settings = args.change.patch(manifest.patch(&present.unwrap_or_default()["settings"]));
    let assets = match args.assets.as_ref().or(manifest.assets.as_ref()) {
        _ if args.no_assets => Some(None),
        named => named.map(|path| assets::archive(path)).transpose()?.map(Some),
    };
    let upload = Upload { artifact: &artifact, settings, assets, headers: args.change.headers() };
    args.change.report(&function, &upload.send(&function.client, &args.change.path(&function))?)
}

pub(super) fn configure(args: &Configure) -> Result<()> {
    let settings = args.change.patch(json!({}));
    ensure!(settings != json!({}), "there is nothing to change; see `berth configure --help`");
    let (function, progress) = (args.function.find()?, ProgressBar::no_length());
    show_compiling(&progress);
    let answer = function.client.call(
        Method::PATCH,
        &args.change.path(&function),
        &args.change.headers(),
        settings.to_string(),
    );
    progress.finish_and_clear();
    args.change.report(&function, &answer?)
}
