//! The one folder that has all of a tenant's unpacked assets, so that its process can be kept to that.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::discard_tree;
use crate::threads::in_background;

/// The folder is made when it is first asked for, and removed when this is dropped.
#[derive(Default)]
pub struct Locker(Mutex<Option<PathBuf>>);

impl Locker {
    /// Its path, which is in the `parent` of the first call. Blocks.
    pub fn open(&self, parent: &Path) -> io::Result<PathBuf> {
        let mut made = self.0.lock();
        if let Some(path) = &*made {
            return Ok(path.clone());
        }
        Ok(made.insert(new_folder(parent, "")?).clone())
    }
}

pub(super) fn new_folder(parent: &Path, prefix: &str) -> io::Result<PathBuf> {
    let path = parent.join(format!("{prefix}{:032x}", rand::random::<u128>()));
    DirBuilder::new().mode(0o700).create(&path).map(|()| path)
}

impl Drop for Locker {
    fn drop(&mut self) {
        if let Some(path) = self.0.get_mut().take() {
            in_background(move || discard_tree(&path));
        }
    }
}
