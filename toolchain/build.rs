//! Lists the files that an installed binary carries: templates, adapters, the native runtime and WASI's interfaces.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use walkdir::WalkDir;

/// What building or checking one in place leaves behind.
const LEFT: [&str; 7] =
    ["target", "build", "node_modules", "__pycache__", ".mypy_cache", ".ruff_cache", ".venv"];

/// The files that the server's own bindings are made from, so that guests get the very same.
fn wasi() -> Result<PathBuf, Box<dyn Error>> {
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["metadata", "--format-version=1", "--filter-platform", &env::var("TARGET")?]);
    let output = cargo.stderr(std::process::Stdio::inherit()).output()?;
    let metadata: Value = serde_json::from_slice(&output.stdout)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let found = packages.find(|package| package["name"] == "wasmtime-wasi-http");
    let manifest = found.and_then(|package| package["manifest_path"].as_str());
    Ok(Path::new(manifest.ok_or("wasmtime-wasi-http is no dependency")?).with_file_name("wit/deps"))
}

fn main() -> Result<(), Box<dyn Error>> {
    let (own, mut output) = (PathBuf::from(env::var("CARGO_MANIFEST_DIR")?), String::new());
    println!("cargo::rerun-if-changed={}", own.join("../Cargo.lock").display());
    let folders = ["templates", "adapters", "native"].map(|name| (name, own.join(name)));
    for (name, folder) in folders.into_iter().chain([("wasi", wasi()?)]) {
        println!("cargo::rerun-if-changed={}", folder.display());
        let entries = WalkDir::new(&folder).min_depth(1).sort_by_file_name().into_iter();
        for entry in
            entries.filter_entry(|entry| !LEFT.iter().any(|left| entry.file_name() == *left))
        {
            let path = entry?.into_path();
            if path.is_file() {
                let inner = Path::new(name).join(path.strip_prefix(&folder)?);
                writeln!(output, "({inner:?}, include_str!({path:?})),")?;
            }
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("carried.rs"), format!("&[{output}]"))?)
}
