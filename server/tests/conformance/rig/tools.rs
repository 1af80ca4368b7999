//! The files that the repository ships, and the outside programs that check them.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::skip;

pub fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

#[track_caller]
pub fn read_shipped(path: &str) -> String {
    fs::read_to_string(shipped(path)).unwrap()
}

/// Finds a program on the `PATH`, or else says that `what` is skipped.
pub fn installed(program: &str, what: &str) -> Option<PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let found =
        env::split_paths(&folders).map(|path| path.join(program)).find(|path| path.is_file());
    if found.is_none() {
        skip(what, &format!("{program} is not installed; scripts/test gets it"));
    }
    found
}
