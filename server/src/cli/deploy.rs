//! `berth deploy`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use ureq::SendBody;

use super::{client, printable};
use crate::name::Name;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A wasi:http 0.2 component
    file: PathBuf,
    /// The tenant that owns the function
    #[arg(long, default_value = Name::DEFAULT_TENANT)]
    tenant: Name,
    /// The function's name [default: the file's stem]
    #[arg(long)]
    name: Option<Name>,
    /// The isolation backend [default: the function's last, or the server's]
    #[arg(long, value_name = "NAME")]
    backend: Option<Name>,
    /// Print the server's answer as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    server: client::Args,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let Args { file, tenant, .. } = args;
    let artifact =
        std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let name = args
        .name
        .clone()
        .map_or_else(|| Name::of_file(file), Ok)
        .map_err(|error| anyhow!("{error}; choose one with --name"))?;
    let query =
        args.backend.as_ref().map(|backend| format!("?backend={backend}")).unwrap_or_default();
    let client = args.server.client()?;

    // It draws only on a terminal.
    let style = ProgressStyle::with_template(
        "{spinner} Uploading and compiling: {bytes} of {total_bytes} sent, {elapsed}",
    )?;
    let progress = ProgressBar::new(artifact.len() as u64).with_style(style);
    progress.enable_steady_tick(Duration::from_millis(100));
    let mut upload = progress.wrap_read(&artifact[..]);
    let path = format!("/v1/tenants/{tenant}/functions/{name}{query}");
    let answer = client.put(&path, SendBody::from_reader(&mut upload), artifact.len() as u64);
    progress.finish_and_clear();

    let answer = answer?;
    let text = |key: &str| printable(answer[key].as_str().unwrap_or_default());
    let report = if args.json {
        answer.to_string()
    } else {
        format!(
            "Deployed {tenant}/{name}, version {}, on {}.\n{}",
            answer["version"],
            text("backend"),
            text("url")
        )
    };
    Ok(writeln!(std::io::stdout(), "{report}")?)
}
