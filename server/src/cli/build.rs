//! `berth build`.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use berth_native::Scheme;
use berth_toolchain::Native;
use serde_json::json;

use super::output::{self, Format};
use crate::backends::BackendId;
use crate::config::cache_folder;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Files of C, or one module for WASI preview 1
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Where to write the artifact
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The backend to build it for
    #[arg(long, value_name = "NAME", default_value = "lfi", value_parser = BackendId::named)]
    backend: BackendId,
    #[command(flatten)]
    format: Format,
    /// Further flags for gcc, such as -I, -D or -mavx2
    #[arg(last = true, value_name = "FLAG")]
    flags: Vec<OsString>,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let (backend, name) = (args.backend.name(), args.output.display());
    let target = Scheme::named(backend).map(Into::into).with_context(|| {
        format!("{backend} runs WebAssembly, which `berth deploy` builds; this command is for native backends, such as lfi")
    })?;
    let same = |input: &PathBuf| {
        input
            .canonicalize()
            .is_ok_and(|input| args.output.canonicalize().is_ok_and(|output| input == output))
    };
    ensure!(!args.inputs.iter().any(same), "{name} is one of the inputs; choose another output");
    let cache = cache_folder().context("there is no cache folder; set HOME")?.join("toolchains");
    let artifact =
        Native { target, inputs: &args.inputs, flags: &args.flags, cache: &cache }.build()?;
    fs::write(&args.output, &artifact).with_context(|| format!("cannot write {name}"))?;
    let size = output::size(&artifact.len().into());
    args.format.report(
        &json!({"artifact": name.to_string(), "backend": backend, "bytes": artifact.len()}),
        &format!(
            "Built {name}, of {size}. Deploy it with `berth deploy {name} --backend {backend}`."
        ),
    )
}
