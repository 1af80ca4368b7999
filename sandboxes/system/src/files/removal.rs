//! Frees files and folders, however large or deep a guest has made them.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use berth_pool::heap::unmeasured;
use parking_lot::Mutex;

use crate::threads::in_background;

/// The kernel frees this much well within a slice.
pub(super) const QUICK_BYTES: u64 = 1 << 20;

/// Any beyond these stay until the next start.
const MAX_LEFT_OVER: usize = 10_000;

/// The folders that could not be removed, perhaps for want of a descriptor.
static LEFT_OVER: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// As [`remove_tree`], and leaves it to [`discard_left_over`] if that fails.
pub fn discard_tree(root: &Path) {
    // It also fails when a folder within it is removed at the same time.
    if remove_tree(root).is_err() && root.try_exists().unwrap_or(true) {
        let mut left = LEFT_OVER.lock();
        if left.len() < MAX_LEFT_OVER {
            unmeasured(|| left.push(root.to_owned()));
        }
    }
}

/// Tries again, in the background.
pub fn discard_left_over() {
    let left = std::mem::take(&mut *LEFT_OVER.lock());
    if !left.is_empty() {
        in_background(move || left.iter().for_each(|root| discard_tree(root)));
    }
}

/// Closes a descriptor, on another thread if that may be slow.
pub(super) fn release(fd: impl Send + 'static, is_slow: bool) {
    if is_slow {
        in_background(move || drop(fd));
    }
}

/// Removes a folder of ours that nothing is using, and follows no link in it.
///
/// Directories are hoisted into `root` and emptied there, so that no depth takes more descriptors,
/// more stack or a longer path.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    let mut pending = vec![root.to_owned()];
    while let Some(directory) = pending.pop() {
        for entry in
            with_rights(&directory, || fs::read_dir(&directory))?.collect::<Result<Vec<_>, _>>()?
        {
            if !entry.file_type()?.is_dir() {
                fs::remove_file(entry.path())?;
            } else if directory == root {
                pending.push(entry.path());
            } else {
                let hoisted = root.join(format!("{:032x}", rand::random::<u128>()));
                with_rights(&entry.path(), || fs::rename(entry.path(), &hoisted))?;
                pending.push(hoisted);
            }
        }
        if directory != root {
            fs::remove_dir(directory)?;
        }
    }
    fs::remove_dir(root)
}

/// A tenant's process that has been taken over can give a directory any mode.
fn with_rights<T>(directory: &Path, act: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match act() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            fs::set_permissions(directory, fs::Permissions::from_mode(0o700)).and_then(|()| act())
        }
        done => done,
    }
}
