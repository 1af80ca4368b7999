//! A request's scratch folder: made when it is first used, held to its quota, and then removed.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;
use rustix::io::Errno;

use super::ledger::{Ledger, MAX_SCRATCH_NAMES};
use super::locker::new_folder;
use super::removal::{QUICK_BYTES, discard_tree, remove_tree};
use crate::account::{Account, Descriptors};
use crate::threads::in_background;

const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;
/// A folder with more names than this takes too long to remove within a slice.
const QUICK_NAMES: u64 = 32;

/// Where scratch folders are made.
pub(crate) struct ScratchHome {
    folder: PathBuf,
    prefix: String,
}

impl ScratchHome {
    pub fn open(folder: &Path, prefix: &str) -> Result<Self, String> {
        let problem = |what: &dyn std::fmt::Display| {
            format!(
                "files.scratch is {}, which cannot hold scratch folders: {what}",
                folder.display()
            )
        };
        if rustix::fs::statfs(folder).map_err(|errno| problem(&errno))?.f_type != TMPFS_MAGIC {
            return Err(problem(&"it is not on a tmpfs, so a write could hold up a worker"));
        }
        let home = Self { folder: folder.to_owned(), prefix: prefix.to_owned() };
        home.remove_each(remove_tree).map(|()| home).map_err(|error| problem(&error))
    }

    /// Calls `remove` for every folder that it has made, in this run or an earlier one.
    pub fn remove_each(&self, remove: fn(&Path) -> io::Result<()>) -> io::Result<()> {
        let user = rustix::process::geteuid().as_raw();
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let is_named = entry.file_name().to_string_lossy().starts_with(&self.prefix);
            if is_named && entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == user)
            {
                remove(&entry.path())?;
            }
        }
        Ok(())
    }

    pub fn make(&self) -> io::Result<(PathBuf, File)> {
        let path = new_folder(&self.folder, &self.prefix)?;
        let directory = File::open(&path).inspect_err(|_| drop(fs::remove_dir(&path)))?;
        Ok((path, directory))
    }
}

pub(super) struct Scratch {
    quota: u64,
    folder: OnceLock<(PathBuf, File, Descriptors)>,
    pub ledger: Mutex<Ledger>,
}

impl Scratch {
    pub fn new(quota: u64) -> Self {
        Self { quota, folder: OnceLock::new(), ledger: Mutex::default() }
    }

    pub fn fd(&self, account: &Account) -> Result<BorrowedFd<'_>, Errno> {
        if let Some((_, directory, _)) = self.folder.get() {
            return Ok(directory.as_fd());
        }
        let make = || -> Result<_, String> {
            let (home, claim) = (account.system.scratch.as_ref(), account.claim_file()?);
            // The reason names a folder of the host, so it is in the server's log alone.
            let home = home.map_err(|_| "the operator's files.scratch is not usable")?;
            let (path, directory) = home.make().map_err(|error| error.to_string())?;
            Ok((path, directory, claim))
        };
        let made = make().map_err(|reason| {
            account.note(format!("/tmp could not be made: {reason}"));
            Errno::NOSPC
        })?;
        Ok(self.folder.get_or_init(|| made).1.as_fd())
    }

    pub fn check_size(&self, account: &Account, inode: u64, size: u64) -> Result<(), Errno> {
        if self.ledger.lock().bytes_with(inode, size) > self.quota {
            let mib = self.quota >> 20;
            account.note(format!("/tmp is full at {mib} MiB; raise limits.scratch_mib"));
            return Err(Errno::DQUOT);
        }
        Ok(())
    }

    pub fn set_size(&self, account: &Account, inode: u64, size: u64) {
        self.enter(account, |ledger| ledger.set_size(inode, size));
    }

    /// Counts the name that `add` makes, if there is room for it. A name that `is_taken` needs none, and
    /// programs that make sure of a directory rely on being told so.
    pub fn add_name<T>(
        &self,
        account: &Account,
        is_taken: impl FnOnce() -> bool,
        add: impl FnOnce() -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        if self.ledger.lock().names >= MAX_SCRATCH_NAMES {
            if is_taken() {
                return Err(Errno::EXIST);
            }
            account
                .note(format!("/tmp is full at {MAX_SCRATCH_NAMES} files, directories and links"));
            return Err(Errno::DQUOT);
        }
        add().inspect(|_| self.enter(account, |ledger| ledger.names += 1))
    }

    fn enter(&self, account: &Account, entry: impl FnOnce(&mut Ledger)) {
        let mut ledger = self.ledger.lock();
        entry(&mut ledger);
        account.hold_memory(ledger.memory().try_into().unwrap_or(usize::MAX));
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let Some((path, directory, claim)) = self.folder.take() else { return };
        drop(directory);
        let remove = move || {
            discard_tree(&path);
            drop(claim);
        };
        let ledger = self.ledger.get_mut();
        if ledger.names <= QUICK_NAMES && ledger.memory() <= QUICK_BYTES {
            remove();
        } else {
            in_background(remove);
        }
    }
}
