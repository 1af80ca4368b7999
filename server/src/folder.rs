//! The data folder: where things are in it, and how they get there durably.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::state_folder;

const LAST_SERVER: &str = "last-server";

/// Where a running server can be reached.
#[derive(Debug, Serialize, Deserialize)]
pub struct Address {
    pub pid: u32,
    pub url: String,
    pub admin_url: String,
}

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn at(path: &Path) -> Self {
        Self(path.to_owned())
    }

    /// The folder of the server that this user started last.
    pub fn of_last_server() -> Option<Self> {
        let path = fs::read(state_folder()?.join(LAST_SERVER)).ok()?;
        Some(Self(std::ffi::OsString::from_vec(path).into()))
    }

    /// Makes what is missing. Only the owner may enter: whoever can write the cache can run code.
    pub fn create(path: &Path) -> io::Result<Self> {
        let folder = Self(std::path::absolute(path)?);
        for inner in [folder.artifacts(), folder.cache(), folder.scratch()] {
            DirBuilder::new().recursive(true).mode(0o700).create(inner)?;
        }
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("berth.redb")
    }

    pub fn artifacts(&self) -> PathBuf {
        self.0.join("artifacts")
    }

    pub fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    pub fn token(&self) -> PathBuf {
        self.0.join("admin.token")
    }

    fn scratch(&self) -> PathBuf {
        self.0.join("tmp")
    }

    fn address_file(&self) -> PathBuf {
        self.0.join("server.json")
    }

    /// Removes what a crash left half-written. Call it only with the database open, which is the
    /// lock against another server.
    pub fn tidy(&self) -> io::Result<()> {
        fs::read_dir(self.scratch())?.try_for_each(|entry| fs::remove_file(entry?.path()))?;
        File::open(&self.0)?.sync_all()
    }

    /// Writes a file with mode 0600. After a crash it is there whole or not at all, and once this
    /// returns it is there.
    pub fn write(&self, path: &Path, parts: &[&[u8]]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(self.scratch())?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(path.parent().unwrap_or(&self.0))?.sync_all()
    }

    pub fn address(&self) -> Option<Address> {
        serde_json::from_slice(&fs::read(self.address_file()).ok()?).ok()
    }

    /// Lets clients on this machine find the server with no settings. It can serve without that.
    pub fn announce(&self, address: &Address) -> io::Result<()> {
        if let Some(state) = state_folder() {
            let _ = fs::create_dir_all(&state)
                .and_then(|()| fs::write(state.join(LAST_SERVER), self.0.as_os_str().as_bytes()));
        }
        self.write(&self.address_file(), &[&serde_json::to_vec(address)?])
    }

    pub fn withdraw(&self) {
        let _ = fs::remove_file(self.address_file());
    }
}
