//! Go, as a CGI script.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::Result;
use walkdir::WalkDir;

use super::ARTIFACT;
use crate::tool::{Tool, say};
use crate::{Project, cache};

const INSTALL: &str = "sudo apt-get install golang-go";
/// Fetched only if the installed Go cannot build for WASI.
const PINNED: &str = "go1.26.8";

pub(crate) fn build(project: &Project, main: Option<&str>) -> Result<PathBuf> {
    let installed = || Tool::new("go", INSTALL, &project.work);
    let go = if installed().args(["tool", "dist", "list"]).read()?.contains("wasip1/wasm") {
        Tool::new("go", INSTALL, &project.folder)
    } else {
        let root = fetch(project, installed)?;
        Tool::new(root.join("bin/go"), INSTALL, &project.folder).env("GOROOT", root)
    };
    let (artifact, package) = (project.cached(ARTIFACT), format!("./{}", main.unwrap_or_default()));
    let go = go.env("GOOS", "wasip1").env("GOARCH", "wasm");
    go.args(["build", "-trimpath", "-buildvcs=false", "-o"]).arg(&artifact).arg(package).run()?;
    Ok(artifact)
}

/// Go's toolchains are published as modules, so an older Go can fetch one and check its sum.
fn fetch(project: &Project, installed: impl Fn() -> Tool) -> Result<PathBuf> {
    let host = installed().args(["env", "GOHOSTOS", "GOHOSTARCH"]).read()?.replace('\n', "-");
    let module = format!("golang.org/toolchain@v0.0.1-{PINNED}.{host}");
    let modules = cache::keep(project.tools.join(PINNED), &module, |modules| {
        say(&format!("Downloading {PINNED}, since the installed Go cannot build for WebAssembly"));
        installed()
            .env("GOMODCACHE", modules)
            .args(["mod", "download", "-modcacherw", &module])
            .run()?;
        // A module can hold neither file modes nor another go.mod.
        let root = modules.join(&module);
        for entry in
            ["bin", "pkg/tool"].into_iter().flat_map(|inner| WalkDir::new(root.join(inner)))
        {
            fs::set_permissions(entry?.path(), Permissions::from_mode(0o755))?;
        }
        for inner in ["src", "src/cmd"].map(|inner| root.join(inner)) {
            fs::copy(inner.join("_go.mod"), inner.join("go.mod"))?;
        }
        Ok(())
    })?;
    Ok(modules.join(module))
}
