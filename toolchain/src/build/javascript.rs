//! JavaScript and TypeScript: esbuild makes one file of the project and the adapter, and jco wraps an
//! engine around it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::ARTIFACT;
use crate::tool::{Tool, say};
use crate::{Project, cache, carried};

const INSTALL: &str = "sudo apt-get install nodejs npm";
const LEAST_NODE: u32 = 20;
const ADAPTER: &str = "adapters/javascript";
/// The engine serves `fetch` events only through the version of WASI that it was built with.
const ENGINE_WASI: &str = "0.2.10";

const STEMS: [&str; 6] = ["src/index", "src/worker", "src/app", "index", "worker", "app"];
const ENDINGS: [&str; 6] = ["ts", "tsx", "mts", "js", "jsx", "mjs"];
/// Each with the package manager that writes it, which npm must not step in for.
const OTHER_LOCKS: [(&str, &str); 4] =
    [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun"), ("bun.lockb", "bun")];

fn package(folder: &Path) -> Option<Value> {
    let text = fs::read_to_string(folder.join("package.json")).ok()?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()
}

/// The usual names come first, since `main` in package.json often names what another build made.
pub(crate) fn entry(folder: &Path) -> Option<String> {
    let usual = STEMS.iter().flat_map(|stem| ENDINGS.map(|ending| format!("{stem}.{ending}")));
    let named = package(folder).and_then(|package| Some(package["main"].as_str()?.to_owned()));
    usual.chain(named).find(|path| folder.join(path).is_file())
}

pub(crate) fn build(
    project: &Project,
    main: Option<&str>,
    stores: &BTreeMap<String, String>,
) -> Result<PathBuf> {
    let entry = main.map(str::to_owned).or_else(|| entry(&project.folder));
    let entry = entry.context(
        "there is no src/index.js or src/index.ts; write `main = \"FILE\"` in berth.toml",
    )?;
    ensure!(
        project.folder.join(&entry).is_file(),
        "`main` in berth.toml names {entry}, which is no file"
    );
    let adapter = install_tools(project)?;
    install_dependencies(&project.folder)?;

    let mut stores = stores.clone();
    stores.entry("KV".into()).or_insert_with(|| "default".into());
    let bundle = project.cached("bundle.js");
    let node = Tool::new("node", INSTALL, &project.folder).arg(adapter.join("bundle.js"));
    let bundled = node
        .arg(project.folder.join(&entry))
        .arg(serde_json::to_string(&stores)?)
        .arg(&bundle)
        .run();
    bundled.map_err(|_| {
        anyhow::anyhow!("the project cannot be bundled; esbuild's messages are above")
    })?;

    let bundle = fs::read(bundle)?;
    let inputs = cache::digest([&bundle[..], adapter.as_os_str().as_encoded_bytes()]);
    let made =
        cache::keep(project.cached("component"), &inputs, |into| wrap(&adapter, &bundle, into))?;
    Ok(made.join(ARTIFACT))
}

/// Gives the adapter's folder, which is within that of the pinned tools.
fn install_tools(project: &Project) -> Result<PathBuf> {
    let version = Tool::new("node", INSTALL, &project.work).arg("--version").read()?;
    let major = version
        .trim_start_matches('v')
        .split('.')
        .next()
        .and_then(|major| major.parse::<u32>().ok());
    ensure!(
        major >= Some(LEAST_NODE),
        "Node.js {version} is older than {LEAST_NODE}. Install a newer one with: sudo npx --yes n lts"
    );
    let manifests = ["package.json", "package-lock.json"]
        .map(|name| (name, carried::text(&format!("{ADAPTER}/{name}"))));
    let pinned = cache::digest(manifests.map(|(_, text)| text));
    let tools =
        cache::keep(project.tools.join(format!("javascript-{pinned}")), &pinned, |tools| {
            say("Installing jco and esbuild, which is done once");
            manifests
                .iter()
                .try_for_each(|(name, text)| carried::write(&tools.join(name), text))?;
            let flags = [
                "ci",
                "--omit=dev",
                "--ignore-scripts",
                "--no-audit",
                "--no-fund",
                "--loglevel=error",
            ];
            Tool::new("npm", INSTALL, tools).args(flags).run()
        })?;
    let own = cache::digest(
        ["adapters", "wasi"].into_iter().flat_map(carried::below).map(|(_, text)| text),
    );
    cache::keep(tools.join(format!("adapter-{own}")), &own, |adapter| {
        carried::unpack(ADAPTER, adapter)?;
        carried::unpack_wit(&adapter.join("wit"), Some(ENGINE_WASI))
    })
}

/// Leaves a project alone that has what it names, wherever Node would find that.
fn install_dependencies(folder: &Path) -> Result<()> {
    let package = package(folder).unwrap_or_default();
    let is_there = |name: &String| {
        folder.ancestors().any(|above| above.join("node_modules").join(name).exists())
    };
    let mut names = package["dependencies"].as_object().into_iter().flat_map(|all| all.keys());
    let changed = |name| fs::metadata(folder.join(name)).and_then(|found| found.modified()).ok();
    let installed = changed("node_modules/.package-lock.json");
    if names.all(is_there)
        && installed.is_none_or(|installed| changed("package.json") <= Some(installed))
    {
        return Ok(());
    }
    if let Some((_, manager)) = OTHER_LOCKS.iter().find(|(lock, _)| folder.join(lock).exists()) {
        bail!("the project's packages are not all there. Install them with: {manager} install");
    }
    say("Installing the project's packages");
    Tool::new("npm", INSTALL, folder)
        .args(["install", "--no-audit", "--no-fund", "--loglevel=error"])
        .run()
}

/// Runs the bundle's top level, with no variables, and saves the engine as it then is.
fn wrap(adapter: &Path, bundle: &[u8], into: &Path) -> Result<()> {
    say("Making a component of it");
    // The engine splits its arguments at spaces, so it works where the paths have none.
    let scratch = tempfile::Builder::new().prefix("berth-").tempdir_in("/tmp")?;
    fs::write(scratch.path().join("bundle.js"), bundle)?;
    let jco = Tool::new(adapter.join("../node_modules/.bin/jco"), INSTALL, scratch.path())
        .env("TMPDIR", "/tmp");
    let jco = jco
        .args(["componentize", "bundle.js", "--world-name", "javascript", "--wit"])
        .arg(adapter.join("wit"));
    let output = jco.arg("--out").arg(into.join(ARTIFACT)).attempt()?;
    if !output.status.success() {
        // What follows is Node's own stack, within jco.
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.split("\n    at ").next().unwrap_or_default().trim();
        let advice = "Variables, secrets, stores and `fetch` are there only within a request.";
        bail!("the project's top level failed when it was run. {advice}\n{said}");
    }
    Ok(())
}
