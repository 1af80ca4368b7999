//! Where tools and the products of builds are kept. All of it may be deleted.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

/// A short name for these contents in this order.
pub(crate) fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part.as_ref().len().to_le_bytes());
        hasher.update(part);
    }
    hex::encode(&hasher.finalize()[..12])
}

/// Makes the folder if it is missing. Only its owner may enter, since what is in it gets run.
pub(crate) fn folder(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot make {}", path.display()))
}

/// Waits for any other process that has `path` locked.
pub(crate) fn lock(path: &Path) -> Result<File> {
    let mut name = path.as_os_str().to_owned();
    name.push(".lock");
    path.parent().map(folder).transpose()?;
    let locked = File::create(&name).and_then(|file| file.lock().map(|()| file));
    locked.with_context(|| format!("cannot lock {}", path.display()))
}

/// The folder `path`, which `fill` makes anew unless it was last made whole from the same `inputs`.
pub(crate) fn keep(
    path: PathBuf,
    inputs: &str,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let _lock = lock(&path)?;
    folder(&path)?;
    // Tools write their own place into their files, and some follow no links.
    let path = path.canonicalize()?;
    let (stamp, inputs) = (path.join(".inputs"), format!("{inputs} {}", path.display()));
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&inputs) {
        // Were this cut short, what is left must not pass for whole.
        let _ = fs::remove_file(&stamp);
        fs::remove_dir_all(&path).with_context(|| format!("cannot empty {}", path.display()))?;
        folder(&path)?;
        fill(&path)?;
        fs::write(stamp, inputs)?;
    }
    Ok(path)
}
