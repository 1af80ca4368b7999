//! `berth dev`: a server of the project's own, and a thread that deploys to it after each change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use berth_toolchain::Project;
use http::Method;
use serde_json::{Value, json};

use super::client::{Client, segment};
use super::output::{Format, note, print, text};
use super::remote::Function;
use super::source::{Source, project};
use super::upload::Upload;
use super::{assets, logs};
use crate::config::{Config, Level};
use crate::name::Name;
use crate::serve::{Purpose, Started};
use crate::{input, web};

const LOOK_PERIOD: Duration = Duration::from_millis(250);
/// The file whose variables become the function's secrets.
const SECRETS: &str = ".env";
const TENANT: &str = "/v1/tenants/default";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The project. Any more are functions that it can call
    #[arg(default_value = ".", value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Where it is served
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8787")]
    listen: String,
}

/// One project, and what has been seen of it.
struct Watched {
    folder: PathBuf,
    project: Project,
    /// It stays as it began, since the server routes by it.
    name: Name,
    is_first: bool,
    tried: Option<(String, Option<Vec<u8>>)>,
    serving: bool,
}

pub(super) fn run(args: Args) -> Result<()> {
    let mut all: Vec<Watched> = Vec::new();
    for folder in args.folders {
        ensure!(
            folder.is_dir(),
            "{} is no folder; serve a file with `berth serve FILE`",
            folder.display()
        );
        let (name, project) = (Source::at(&folder)?.name()?, project(&folder)?);
        ensure!(all.iter().all(|other| other.name != name), "two of the projects are named {name}");
        all.push(Watched {
            folder,
            project,
            name,
            is_first: all.is_empty(),
            tried: None,
            serving: false,
        });
    }
    let first = all.first().context("name a project")?;
    let (data, fallback) = (first.project.cached("data"), first.name.clone());
    let config = Config::load(None, |config| {
        (config.listen, config.admin, config.data) =
            (args.listen, "127.0.0.1:0".into(), data.clone());
        (config.log.level, config.shutdown_ms) = (Level::Error, 1000);
    })?;
    let (started, announced) = mpsc::channel();
    thread::spawn(move || announced.recv().map(|started| watch(&mut all, &started, &data)));
    crate::serve::run(config, Purpose::Development { fallback, started })
}

fn watch(all: &mut [Watched], started: &Started, data: &Path) {
    note(&format!(
        "Its stores outlast this run. To reach them, give other commands --data {}",
        data.display()
    ));
    loop {
        // The first comes last, so that what it calls is there when it is.
        all.iter_mut().rev().for_each(|watched| watched.look(started));
        thread::sleep(LOOK_PERIOD);
    }
}

impl Watched {
    fn function(&self, started: &Started) -> Function {
        Function {
            client: Client::new(started.admin_url.clone(), &started.token, web::client(None)),
            format: Format { json: false },
            label: self.name.to_string(),
            path: format!("{TENANT}/functions/{}", self.name),
        }
    }

    /// What changes during a build is seen by the next look.
    fn look(&mut self, started: &Started) {
        let state = (self.project.state(), fs::read(self.folder.join(SECRETS)).ok());
        if self.tried.as_ref() == Some(&state) {
            return;
        }
        let (function, name, began) = (self.function(started), &self.name, Instant::now());
        note(&format!("Building {name}"));
        let deployed = self.deploy(&function, state.1.as_deref().unwrap_or_default());
        self.tried = Some(state);
        if let Err(error) = deployed {
            let meanwhile = if self.serving {
                "its last good build is still serving"
            } else {
                "waiting for a change"
            };
            return note(&format!("error: {error:#}\n{name} was not built; {meanwhile}"));
        }
        if !std::mem::replace(&mut self.serving, true) {
            thread::spawn(move || {
                logs::follow(&function, "", |entry| show(&function.label, entry))
            });
        }
        let place = if self.is_first {
            format!("{}/", started.url)
        } else {
            format!("http://{name}.internal")
        };
        let _ =
            print(&format!("{name} is ready at {place} ({:.1} s)", began.elapsed().as_secs_f64()));
    }

    fn deploy(&self, function: &Function, secrets: &[u8]) -> Result<()> {
        let secrets = parse(secrets)
            .map_err(|error| anyhow!("{}: {error}", self.folder.join(SECRETS).display()))?;
        let (source, client) = (Source::at(&self.folder)?, &function.client);
        let artifact = source.artifact()?;
        // What the function calls while it is being written is often on this machine.
        client.send(Method::PATCH, TENANT, &json!({"allow_private": ["0.0.0.0/0", "::/0"]}))?;
        let present = client.find(&function.path)?.unwrap_or_default();
        let mut settings = source.manifest.whole(&present["settings"]);
        settings["routes"] = json!([]);
        if self.is_first {
            settings["private"] = false.into();
        }
        let assets = source.manifest.assets.as_deref().map(assets::archive).transpose()?;
        let upload =
            Upload { artifact: &artifact, settings, assets: Some(assets), headers: Vec::new() };
        upload.send(client, &function.path)?;

        let path = |name: &str| format!("{}/secrets/{}", function.path, segment(name));
        let stored = client.list(&format!("{}/secrets", function.path), "")?;
        let gone = stored.iter().map(|secret| text(&secret["name"]));
        gone.filter(|name| !secrets.contains_key(name))
            .try_for_each(|name| client.delete(&path(&name)))?;
        secrets.iter().try_for_each(|(name, value)| {
            client.call(Method::PUT, &path(name), &[], value).map(drop)
        })
    }
}

/// A variable with no value is one that has not been filled in.
fn parse(bytes: &[u8]) -> Result<BTreeMap<String, String>, String> {
    let text = input::text(bytes)?;
    let pairs = dotenvy::from_read_iter(text.as_bytes())
        .filter(|pair| !pair.as_ref().is_ok_and(|(_, value)| value.is_empty()));
    // The parser's own message would show the value.
    pairs.collect::<Result<_, _>>().map_err(|_| {
        "each line must be NAME=value, with quotes around a value that has spaces".into()
    })
}

fn show(name: &str, entry: &Value) -> Result<()> {
    let source = logs::source(entry);
    text(&entry["text"]).split('\n').try_for_each(|line| print(&format!("{name} {source}: {line}")))
}
