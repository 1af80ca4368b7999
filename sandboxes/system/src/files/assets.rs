//! A function's assets, unpacked in a folder of their own for as long as anything uses them.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::archive::{BadArchive, Contents, unpack};
use super::locker::new_folder;
use super::removal::discard_tree;
use crate::threads::in_background;

/// Dropping it removes the folder, if this process unpacked it.
pub struct Assets {
    path: PathBuf,
    directory: File,
    contents: Option<Contents>,
}

impl Assets {
    /// Unpacks a tar archive, compressed with gzip or not, into a new folder in `parent`. Blocks.
    pub fn unpack(
        archive: impl Read,
        parent: &Path,
        most_bytes: u64,
    ) -> Result<Arc<Self>, BadArchive> {
        let path = new_folder(parent, "")?;
        let directory = File::open(&path).inspect_err(|_| drop(fs::remove_dir(&path)))?;
        match unpack(archive, &path, directory.as_fd(), most_bytes) {
            Ok(contents) => Ok(Arc::new(Self { path, directory, contents: Some(contents) })),
            Err(refusal) => Err(refusal).inspect_err(|_| discard_tree(&path)),
        }
    }

    /// Opens those that another process has unpacked. They count as empty here.
    pub fn of_another(path: PathBuf) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self { directory: File::open(&path)?, path, contents: None }))
    }

    /// Whether [`Self::unpack`] could have given a folder this name.
    pub fn is_folder_name(name: &OsStr) -> bool {
        name.len() == 32 && name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit)
    }

    /// Where they are on the host.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// How many files and links there are.
    pub fn files(&self) -> u64 {
        self.contents.as_ref().map_or(0, |contents| contents.files)
    }

    /// The disk space that they take, with every file and directory in whole pages.
    pub fn bytes(&self) -> u64 {
        self.contents.as_ref().map_or(0, |contents| contents.bytes)
    }

    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.directory.as_fd()
    }
}

impl Drop for Assets {
    fn drop(&mut self) {
        if self.contents.is_some() {
            let path = std::mem::take(&mut self.path);
            in_background(move || discard_tree(&path));
        }
    }
}
