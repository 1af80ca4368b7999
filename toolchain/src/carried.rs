//! The files that the binary carries.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/carried.rs"));

/// The version of the packages in `wasi/`, which `adapters/worlds.wit` names too.
const WASI: &str = "0.2.12";

/// The files below `folder`, each with its path from there.
pub(crate) fn below(folder: &str) -> Vec<(&'static str, &'static str)> {
    let within = |&(path, text): &(&'static str, _)| {
        Some((path.strip_prefix(folder)?.strip_prefix('/')?, text))
    };
    FILES.iter().filter_map(within).collect()
}

pub(crate) fn text(path: &str) -> &'static str {
    FILES.iter().find(|(known, _)| *known == path).map_or("", |(_, text)| text)
}

/// Writes a file, and makes its folder first.
pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    written.with_context(|| format!("cannot write {}", path.display()))
}

pub(crate) fn unpack(folder: &str, into: &Path) -> Result<()> {
    below(folder).into_iter().try_for_each(|(path, text)| write(&into.join(path), text))
}

/// Makes a folder of WIT with the adapters' worlds, in which WASI has the number `version`. Its patch
/// releases differ in nothing that the adapters use.
pub(crate) fn unpack_wit(into: &Path, version: Option<&str>) -> Result<()> {
    let numbered = |text: &str| text.replace(WASI, version.unwrap_or(WASI));
    write(&into.join("worlds.wit"), numbered(text("adapters/worlds.wit")))?;
    below("wasi")
        .into_iter()
        .try_for_each(|(path, text)| write(&into.join("deps").join(path), numbered(text)))
}
