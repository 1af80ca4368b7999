//! `berth new`.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use berth_toolchain::Language;
use serde_json::json;

use super::output::Format;
use crate::name::Name;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder to write it in, which is made if it is missing
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Its language
    #[arg(long, default_value = "js")]
    lang: Language,
    /// The function's name [default: the folder's]
    #[arg(long)]
    name: Option<Name>,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let name = args.name.clone().map_or_else(|| Name::of_folder(&args.folder), Ok);
    let name = name.map_err(|error| anyhow!("{error}; choose one with --name"))?;
    let files = berth_toolchain::create(&args.folder, args.lang, name.as_str())?;
    let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
    let text = format!(
        "Made the function {name}:\n  {}\nIn its folder, try it with `berth dev` and publish it with `berth deploy`.",
        files.join("\n  ")
    );
    args.format.report(&json!({"name": name, "lang": args.lang.to_string(), "files": files}), &text)
}
