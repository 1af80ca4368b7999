//! `berth backup` and `berth restore`.

use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use http::Method;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::output::{Format, note};
use super::remote::Server;
use crate::config::default_data;
use crate::folder::{Folder, parent, sync_parent};
use crate::registry::backup::Summary;
use crate::registry::{self, Keyring};

#[derive(clap::Args)]
pub(super) struct Backup {
    /// Where to save it. An earlier file is replaced only by a whole backup
    file: PathBuf,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub(super) struct Restore {
    /// A file from `berth backup`
    file: PathBuf,
    /// The data folder to fill [default: ~/.local/share/berth]
    #[arg(long, env = "BERTH_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// The old server's secrets.key, to copy into the folder. BERTH_SECRETS_KEY will do in its place
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Leave the secrets out, if their key is lost
    #[arg(long, conflicts_with = "key")]
    without_secrets: bool,
    #[command(flatten)]
    format: Format,
}

fn progress(doing: &str) -> Result<ProgressBar> {
    Ok(ProgressBar::no_length()
        .with_style(ProgressStyle::with_template(&format!("{{spinner}} {doing}, {{bytes}}"))?))
}

pub(super) fn backup(args: &Backup) -> Result<()> {
    let cannot_write = || format!("cannot write {}", args.file.display());
    let mut file =
        tempfile::NamedTempFile::new_in(parent(&args.file)).with_context(cannot_write)?;
    let (download, progress) =
        (args.server.client()?.open(Method::GET, "/v1/backup", &[], ())?, progress("Saving")?);
    let copied = io::copy(&mut progress.wrap_read(download), &mut file);
    progress.finish_and_clear();
    copied.and_then(|_| file.rewind()).context("the backup was cut off")?;
    let summary = registry::backup::verify(BufReader::new(&file))?;
    file.as_file().sync_all()?;
    file.persist(&args.file).with_context(cannot_write)?;
    sync_parent(&args.file)?;
    if summary.secrets > 0 {
        let keys = Vec::from_iter(summary.keys.clone()).join(", ");
        note(&format!(
            "Restoring the secrets takes the server's key {keys}, which is not in the backup. Keep a copy apart."
        ));
    }
    report(args.server.format, &summary, "Saved", &format!("in {}", args.file.display()))
}

pub(super) fn restore(args: &Restore) -> Result<()> {
    let file =
        File::open(&args.file).with_context(|| format!("cannot read {}", args.file.display()))?;
    let data = args.data.clone().unwrap_or_else(default_data);
    let folder = Folder::create(&data)
        .with_context(|| format!("cannot make the data folder {}", data.display()))?;
    if let Some(key) = &args.key {
        ensure!(key.exists(), "there is no key file {}", key.display());
    }
    let keys = (!args.without_secrets)
        .then(|| Keyring::find(&args.key.clone().unwrap_or_else(|| folder.secrets_key())));
    let (keys, progress) = (keys.transpose()?, progress("Restoring")?);
    let summary =
        registry::backup::restore(BufReader::new(progress.wrap_read(file)), &folder, keys.as_ref());
    progress.finish_and_clear();
    report(args.format, &summary?, "Restored", &format!("into {}", folder.path().display()))
}

fn report(format: Format, summary: &Summary, done: &str, place: &str) -> Result<()> {
    let Summary { created, tenants, functions, secrets, lost, .. } = summary;
    for digest in lost {
        note(&format!(
            "warning: the artifact {digest} was missing or damaged on the server; deploy it again"
        ));
    }
    let sentence = format!(
        "{done} {tenants} tenants, {functions} functions and {secrets} secrets, as of {created}, {place}."
    );
    format.report(&json!(summary), &sentence)
}
