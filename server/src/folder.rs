//! The data folder: where things are in it, and how they get there durably.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::config::state_folder;

const LAST_SERVER: &str = "last-server";
const TEMPORARY: &str = "berth-unfinished-";

/// Deleting a function takes a write to the database, so no file may take the last of the disk.
const HEADROOM_BYTES: u64 = 4 << 20;

/// Where a running server can be reached.
#[derive(Debug, Serialize, Deserialize)]
pub struct Address {
    pub pid: u32,
    pub url: String,
    pub admin_url: String,
    /// The SHA-256 of each, so that commands need neither its authority nor a name that it is for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub admin_certificates: Vec<String>,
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
        for inner in [folder.artifacts(), folder.cache(), folder.unpacked(), folder.scratch()] {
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

    pub fn kv(&self) -> PathBuf {
        self.0.join("kv.redb")
    }

    pub fn artifacts(&self) -> PathBuf {
        self.0.join("artifacts")
    }

    pub fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    pub fn unpacked(&self) -> PathBuf {
        self.0.join("unpacked")
    }

    pub fn token(&self) -> PathBuf {
        self.0.join("admin.token")
    }

    pub fn secrets_key(&self) -> PathBuf {
        self.0.join("secrets.key")
    }

    fn scratch(&self) -> PathBuf {
        self.0.join("tmp")
    }

    fn address_file(&self) -> PathBuf {
        self.0.join("server.json")
    }

    /// Keeps every other server out until the file is dropped or this process ends, and removes what a
    /// crash left half-written.
    pub fn lock(&self) -> anyhow::Result<File> {
        let failed = || format!("cannot lock {}", self.0.display());
        let lock = File::options()
            .append(true)
            .create(true)
            .open(self.0.join("lock"))
            .with_context(failed)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!(
                    "another server is using {}; stop it, or choose another folder with --data",
                    self.0.display()
                )
            }
            locked => locked.with_context(failed)?,
        }
        for entry in fs::read_dir(self.scratch())? {
            // The folder may have been somebody else's first.
            if entry
                .as_ref()
                .is_ok_and(|entry| entry.file_name().as_bytes().starts_with(TEMPORARY.as_bytes()))
            {
                fs::remove_file(entry?.path())?;
            }
        }
        Ok(lock)
    }

    /// A file with mode 0600 that goes when it is dropped, or after a crash at the next start.
    pub fn temporary(&self) -> io::Result<NamedTempFile> {
        // Left to itself, tempfile would hide the system's error behind one that names the path.
        let create = |path: &Path| {
            File::options().read(true).write(true).create_new(true).mode(0o600).open(path)
        };
        tempfile::Builder::new().prefix(TEMPORARY).make_in(self.scratch(), create)
    }

    /// Fails as a full disk does, if `bytes` more would leave too little.
    pub fn check_room(&self, bytes: usize) -> io::Result<()> {
        let disk = rustix::fs::statvfs(&self.0)?;
        let full = disk.f_blocks > 0
            && disk.f_bavail.saturating_mul(disk.f_frsize) < HEADROOM_BYTES + bytes as u64;
        if full { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }

    /// Writes a file with mode 0600. After a crash it is there whole or not at all, and once this
    /// returns it is there.
    pub fn write(&self, path: &Path, contents: impl Read) -> io::Result<()> {
        replace(self.temporary()?, path, contents)
    }

    pub fn address(&self) -> Option<Address> {
        serde_json::from_slice(&fs::read(self.address_file()).ok()?).ok()
    }

    /// Lets clients on this machine find the server with no settings. It can serve without that.
    pub fn become_last_server(&self) {
        if let Some(state) = state_folder() {
            let _ = fs::create_dir_all(&state)
                .and_then(|()| fs::write(state.join(LAST_SERVER), self.0.as_os_str().as_bytes()));
        }
    }

    /// Lets clients that know this folder find the server.
    pub fn announce(&self, address: &Address) -> io::Result<()> {
        self.write(&self.address_file(), &serde_json::to_vec(address)?[..])
    }

    pub fn withdraw(&self) {
        let _ = fs::remove_file(self.address_file());
    }
}

/// As [`Folder::write`], for a file that may be outside the data folder.
pub fn write_beside(path: &Path, contents: impl Read) -> io::Result<()> {
    replace(NamedTempFile::new_in(parent(path))?, path, contents)
}

fn replace(mut file: NamedTempFile, path: &Path, mut contents: impl Read) -> io::Result<()> {
    io::copy(&mut contents, file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_parent(path)
}

/// Makes the name of a new file as durable as its contents.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

pub fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
