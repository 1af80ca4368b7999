//! Frees files and folders, however large or deep a guest has made them.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use crate::errand::in_background;

/// The kernel frees this much well within a slice.
pub(super) const QUICK_BYTES: u64 = 1 << 20;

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
