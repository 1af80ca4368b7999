//! Something that is open, and the folder that it lies in.

use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use berth_policy::Effect;
use rustix::io::Errno;

use super::Assets;
use super::removal::release;
use super::scratch::Scratch;
use crate::account::{Account, Descriptors};
use crate::errand::errand;

pub(super) enum Root {
    Assets(Arc<Assets>),
    Scratch(Scratch),
}

/// One folder, as one request sees it.
pub(super) struct Space {
    pub account: Arc<Account>,
    pub root: Root,
    /// The host's inode numbers would tell how many files other tenants make.
    disguise: RandomState,
}

impl Space {
    pub fn new(account: Arc<Account>, root: Root) -> Arc<Self> {
        Arc::new(Self { account, root, disguise: RandomState::new() })
    }

    pub fn scratch(&self) -> Result<&Scratch, Errno> {
        match &self.root {
            Root::Scratch(scratch) => Ok(scratch),
            Root::Assets(_) => Err(Errno::ROFS),
        }
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self.root, Root::Scratch(_))
    }

    pub fn claim_file(&self) -> Result<Descriptors, Errno> {
        self.account.claim_file().map_err(|reason| {
            self.account.note(format!("a file was not opened: {reason}"));
            Errno::MFILE
        })
    }

    pub fn disguise(&self, inode: u64) -> u64 {
        self.disguise.hash_one(inode)
    }

    pub async fn errand<S: Send + 'static, T: Send + 'static>(
        &self,
        state: S,
        work: impl FnOnce(&S) -> Result<T, Errno> + Send + 'static,
    ) -> Result<T, Errno> {
        errand(&self.account, &self.account.rights.share.errands, state, work).await
    }

    /// Reports that a path led to `found`, or to `name` in it.
    pub fn reached(&self, found: BorrowedFd<'_>, name: &str, changes: bool) {
        self.account.tell(|| Effect::Path { place: place(found).join(name), changes });
    }
}

/// Where the kernel says that `fd` is.
fn place(fd: BorrowedFd<'_>) -> PathBuf {
    std::fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd())).unwrap_or_default()
}

/// What a [`Descriptor`](super::Descriptor) stands for.
pub struct Node {
    pub(super) space: Arc<Space>,
    /// `None` for the folder itself.
    opened: Option<(OwnedFd, Descriptors)>,
    pub(super) inode: u64,
    /// When it was opened. An asset's never changes.
    pub(super) size: u64,
}

impl Node {
    pub(super) fn root(space: Arc<Space>) -> Arc<Self> {
        Arc::new(Self { space, opened: None, inode: 0, size: 0 })
    }

    pub(super) fn new(
        space: Arc<Space>,
        opened: (OwnedFd, Descriptors),
        inode: u64,
        size: u64,
    ) -> Arc<Self> {
        if let Ok(scratch) = space.scratch() {
            scratch.ledger.lock().open(inode);
        }
        Arc::new(Self { space, opened: Some(opened), inode, size })
    }

    /// Its descriptor, for a use that `changes` it or does not.
    pub(super) fn fd(&self, changes: bool) -> Result<BorrowedFd<'_>, Errno> {
        let account = &self.space.account;
        let fd = match (&self.opened, &self.space.root) {
            (Some((fd, _)), _) => fd.as_fd(),
            (None, Root::Assets(assets)) => assets.fd(),
            (None, Root::Scratch(scratch)) => scratch.fd(account)?,
        };
        account.tell(|| Effect::Descriptor { place: place(fd), changes });
        Ok(fd)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let (Some(opened), Ok(scratch)) = (self.opened.take(), self.space.scratch()) {
            release(opened, scratch.ledger.lock().close(self.inode));
        }
    }
}
