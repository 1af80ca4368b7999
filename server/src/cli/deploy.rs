//! `berth deploy` and `berth configure`, which both make a version.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use http::Method;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use ureq::SendBody;

use super::manifest::{self, Manifest};
use super::output::{note, text};
use super::remote::{Function, Named, OfFunction};
use crate::folder::parent;
use crate::name::Name;
use crate::registry::records::{Route, random_id};

#[derive(clap::Args)]
pub(super) struct Deploy {
    /// A wasi:http 0.2 component, or a folder whose berth.toml names one
    #[arg(default_value = ".", value_name = "FILE|DIR")]
    path: PathBuf,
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
    /// Set memory_mib, cpu_ms, wall_ms or concurrency
    #[arg(long, value_name = "KEY=N", value_parser = pair)]
    limit: Vec<(String, String)>,
    /// A host and a path prefix. Together, these replace the function's routes
    #[arg(long, value_name = "HOST/PATH")]
    route: Vec<Route>,
    /// Remove all its routes
    #[arg(long, conflicts_with = "route")]
    no_routes: bool,
    /// With false, every request gets a new instance instead of a rewound one
    #[arg(long, value_name = "BOOL")]
    rewind: Option<bool>,
    /// Give the new version no traffic yet
    #[arg(long)]
    no_activate: bool,
    /// Fail unless this is still the function's latest version or its revision
    #[arg(long, value_name = "VERSION")]
    if_match: Option<String>,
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
    let (file, manifest) = locate(&args.path)?;
    let artifact = File::open(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let name = args
        .function
        .name
        .clone()
        .or_else(|| manifest.name())
        .map_or_else(|| Name::of_file(&file), Ok);
    let name = name.map_err(|error| anyhow!("{error}; choose one with --name"))?;
    let function = args.function.owner.function(&name, manifest.tenant.as_ref())?;
    let present = if manifest.has_env() { function.client.find(&function.path)? } else { None };
    let settings = args.change.patch(manifest.patch(&present.unwrap_or_default()["settings"]));

    let boundary = format!("{}{}", random_id(), random_id());
    let part =
        |name| format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n");
    let (head, tail) = (
        format!("{}{settings}\r\n{}", part("settings"), part("artifact")),
        format!("\r\n--{boundary}--\r\n"),
    );
    let mut headers = args.change.headers();
    headers.push(("content-type", format!("multipart/form-data; boundary={boundary}")));
    // A refusal then comes before the upload.
    headers.push(("expect", "100-continue".into()));
    // A pipe has no length, and is sent in chunks.
    let size = artifact.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
    headers.extend(
        size.map(|size| ("content-length", (size + (head.len() + tail.len()) as u64).to_string())),
    );

    let progress = ProgressBar::new(size.unwrap_or(0))
        .with_style(ProgressStyle::with_template("Uploading {bar:30} {bytes} of {total_bytes}")?);
    let mut body = head
        .as_bytes()
        .chain(progress.wrap_read(artifact))
        .chain(ThenCompiling(&progress))
        .chain(tail.as_bytes());
    let answer = function.client.call(
        Method::PUT,
        &args.change.path(&function),
        &headers,
        SendBody::from_reader(&mut body),
    );
    progress.finish_and_clear();
    args.change.report(&function, &answer?)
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

/// The artifact, and the manifest that goes with it.
fn locate(path: &Path) -> Result<(PathBuf, Manifest)> {
    if path.is_dir() {
        let manifest = Manifest::read(path)?.unwrap_or_default();
        let missing = || {
            format!(
                "name a .wasm file, or write `artifact = \"FILE\"` in {}",
                path.join(manifest::FILE).display()
            )
        };
        return Ok((manifest.artifact.clone().with_context(missing)?, manifest));
    }
    // One that names another artifact describes another function.
    let same = |named: &PathBuf| named.canonicalize().ok() == path.canonicalize().ok();
    let manifest = if path.is_file() { Manifest::read(parent(path))? } else { None };
    let manifest = manifest.filter(|manifest| manifest.artifact.as_ref().is_none_or(same));
    if manifest.is_some() {
        note(&format!("Using {}", parent(path).join(manifest::FILE).display()));
    }
    Ok((path.to_owned(), manifest.unwrap_or_default()))
}

/// Progress is drawn only on a terminal.
fn show_compiling(progress: &ProgressBar) {
    progress.set_style(
        ProgressStyle::with_template("{spinner} Compiling, {elapsed}")
            .unwrap_or(ProgressStyle::default_spinner()),
    );
    progress.reset_elapsed();
    progress.enable_steady_tick(Duration::from_millis(100));
}

/// An empty part of the body, which is reached when the artifact has been sent.
struct ThenCompiling<'a>(&'a ProgressBar);

impl Read for ThenCompiling<'_> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        show_compiling(self.0);
        Ok(0)
    }
}
