//! Notices at the start that a database has gone. A new one in its place would hide the loss, and upkeep
//! would then remove all that belonged to the old.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Catalog, Digest};
use crate::database::damaged;
use crate::folder::Folder;

fn has_contents(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.len() > 0)
}

/// A first start writes the records' database before anything else.
pub(super) fn check_records(folder: &Folder) -> Result<()> {
    let is_artifact =
        |file: fs::DirEntry| file.file_name().to_string_lossy().parse::<Digest>().is_ok();
    let has_others = || {
        has_contents(&folder.kv())
            || fs::read_dir(folder.artifacts()).into_iter().flatten().flatten().any(is_artifact)
    };
    let checked = || {
        let how = "it is missing or empty, though the folder has other data";
        ensure!(has_contents(&folder.database()) || !has_others(), damaged(how));
        Ok(())
    };
    checked().with_context(|| format!("cannot open {}", folder.database().display()))
}

/// The stores' database is made before the first tenant. Moving it away is how an operator gives it up.
pub(super) fn check_stores(folder: &Folder, catalog: &Catalog) -> Result<()> {
    let path = folder.kv();
    if catalog.tenants.is_empty() || has_contents(&path) {
        return Ok(());
    }
    if path.exists() {
        return Err(damaged("it is empty").context(format!("cannot open {}", path.display())));
    }
    tracing::warn!("{} is missing, so every key-value store starts empty", path.display());
    Ok(())
}
