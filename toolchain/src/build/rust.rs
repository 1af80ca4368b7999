//! Rust: a component if it is written as one, and otherwise a CGI script.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::Project;
use crate::tool::Tool;

const INSTALL: &str = "curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh";
/// With one of these, a program with a `main` exports a handler.
const BINDINGS: [&str; 7] =
    ["wstd", "wstd-axum", "wasip2", "wasip3", "wit-bindgen", "waki", "spin-sdk"];

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn is_component(package: &Value) -> bool {
    let mut kinds = items(&package["targets"]).flat_map(|target| items(&target["kind"]));
    kinds.any(|kind| kind == "cdylib")
        || items(&package["dependencies"])
            .any(|needed| BINDINGS.iter().any(|name| needed["name"] == *name))
}

pub(crate) fn build(project: &Project) -> Result<PathBuf> {
    let tool = |name| Tool::new(name, INSTALL, &project.folder);
    let metadata = tool("cargo").args(["metadata", "--no-deps", "--format-version=1"]).read()?;
    let (metadata, manifest): (Value, _) =
        (serde_json::from_str(&metadata)?, project.folder.join("Cargo.toml"));
    let is_own = |item: &&Value| {
        item["manifest_path"].as_str().is_some_and(|path| manifest == *Path::new(path))
    };
    let package = items(&metadata["packages"]).find(is_own);
    let package =
        package.context("this is a workspace; deploy the folder of one of its packages")?;

    let target = if is_component(package) { "wasm32-wasip2" } else { "wasm32-wasip1" };
    if !Path::new(&tool("rustc").args(["--print", "target-libdir", "--target", target]).read()?)
        .is_dir()
    {
        let added = tool("rustup").args(["target", "add", target]).run();
        added.with_context(|| format!("Rust lacks its library for {target}"))?;
    }
    let flags =
        ["build", "--release", "--message-format=json-render-diagnostics", "--target", target];
    let messages = tool("cargo").args(flags).read()?;
    let messages: Vec<Value> = messages.lines().flat_map(serde_json::from_str).collect();
    let files = messages.iter().filter(is_own).flat_map(|message| items(&message["filenames"]));
    let artifacts: Vec<_> =
        files.filter_map(Value::as_str).filter(|file| file.ends_with(".wasm")).collect();
    match artifacts[..] {
        [only] => Ok(only.into()),
        [] => bail!(
            "the package makes no .wasm file; give it a main.rs, or `crate-type = [\"cdylib\"]`"
        ),
        _ => bail!("the package makes several files; deploy one of {}", artifacts.join(", ")),
    }
}
