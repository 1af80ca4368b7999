//! C, as a CGI script on `wasi-libc`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::ARTIFACT;
use crate::Project;
use crate::tool::Tool;

const INSTALL: &str = "sudo apt-get install clang lld wasi-libc libclang-rt-dev-wasm32";

/// Those in the folder and in its `src`, with paths that no compiler takes for flags.
pub(crate) fn files(folder: &Path) -> Vec<PathBuf> {
    let within = |inner: &'static str| {
        let entries = fs::read_dir(folder.join(inner)).into_iter().flatten().flatten();
        entries.map(move |entry| Path::new(inner).join(entry.file_name()))
    };
    let all = within(".").chain(within("src"));
    let mut files: Vec<_> =
        all.filter(|path| path.extension().is_some_and(|end| end == "c")).collect();
    files.sort();
    files
}

pub(crate) fn build(project: &Project) -> Result<PathBuf> {
    let clang = || Tool::new("clang", INSTALL, &project.folder).arg("--target=wasm32-wasi");
    for question in
        ["-print-file-name=crt1-command.o", "-print-libgcc-file-name", "-print-prog-name=wasm-ld"]
    {
        // For what it cannot find, it gives the bare name or a place where nothing is.
        let answer = PathBuf::from(clang().arg(question).read()?);
        ensure!(
            answer.is_absolute() && answer.exists(),
            "clang lacks {} for WebAssembly. Install it with: {INSTALL}",
            answer.file_name().unwrap_or_default().display()
        );
    }
    let (files, artifact) = (files(&project.folder), project.cached(ARTIFACT));
    ensure!(
        !files.is_empty(),
        "{} has no .c file, and neither has its src",
        project.folder.display()
    );
    clang()
        .args(["-O2", "-Wall", "-Iinclude", "-Wl,--strip-debug", "-o"])
        .arg(&artifact)
        .args(files)
        .run()?;
    Ok(artifact)
}
