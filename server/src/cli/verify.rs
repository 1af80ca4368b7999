//! `berth verify`.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::output::{self, Format};
use crate::backends::BackendId;
use crate::compile::{Compiler, Verification};
use crate::config::{self, Verify};
use crate::name::Name;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A Wasm component or module, or a native artifact
    file: PathBuf,
    /// The backend that it is for
    #[arg(long, value_name = "NAME", default_value = "packed", value_parser = BackendId::named)]
    backend: BackendId,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let name = args.file.display();
    let file = File::open(&args.file).with_context(|| format!("cannot open {name}"))?;
    ensure!(file.metadata()?.is_file(), "{name} is not a file");
    let compiler =
        Compiler::new(&config::Compile { verify: Verify::Enforce, ..Default::default() });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let compiled =
        runtime.block_on(compiler.compile(&Name::default_tenant(), args.backend, file))?;
    let verdict = json!(compiled.verification);
    let Verification::Passed { functions, code_bytes } = *compiled.verification else {
        let printed = if args.format.json { output::print_json(&verdict) } else { Ok(()) };
        return compiler.admit(&compiled).map_err(Into::into).and(printed);
    };
    let (backend, size) = (args.backend.name(), output::size(&code_bytes.into()));
    let sentence =
        format!("{name} passes for {backend}: {functions} functions, {size} of machine code");
    args.format.report(&verdict, &sentence)
}
