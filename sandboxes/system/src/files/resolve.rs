//! Turns a checked path into a descriptor. Every guest's path reaches the kernel here and nowhere else.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use berth_policy::{Change, Leaf, Path};
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use super::{Node, Permit};

/// The kernel gives up on a `..` if anything on the host is renamed meanwhile.
const ATTEMPTS: usize = 32;
/// A path through many links takes a millisecond, so after the second try it goes by time as well.
const PATIENCE: Duration = Duration::from_micros(500);

const CONFINED: ResolveFlags =
    ResolveFlags::BENEATH.union(ResolveFlags::NO_MAGICLINKS).union(ResolveFlags::NO_XDEV);

fn once(
    start: BorrowedFd<'_>,
    path: &Path,
    flags: OFlags,
    more: ResolveFlags,
) -> Result<OwnedFd, Errno> {
    let mode = if flags.contains(OFlags::CREATE) { Mode::RUSR | Mode::WUSR } else { Mode::empty() };
    openat2(start, path.as_str(), flags | OFlags::CLOEXEC, mode, CONFINED | more)
        .map_err(|errno| if errno == Errno::XDEV { Errno::PERM } else { errno })
}

/// It may wait for a disk. A path that leads out of `start` gives `PERM`.
pub(super) fn beneath(start: BorrowedFd<'_>, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    let mut began = None;
    let is_in_time = |attempt: &usize| {
        *attempt == 0 || began.get_or_insert_with(Instant::now).elapsed() < PATIENCE
    };
    let mut tries = (0..ATTEMPTS)
        .take_while(is_in_time)
        .map(|_| once(start, path, flags, ResolveFlags::empty()));
    tries.find(|opened| !matches!(opened, Err(Errno::AGAIN))).unwrap_or(Err(Errno::AGAIN))
}

/// The flags that find a thing without opening it.
pub(super) fn locating(follow: bool) -> OFlags {
    if follow { OFlags::PATH } else { OFlags::PATH | OFlags::NOFOLLOW }
}

/// For a path that is to be changed, and so is in memory.
pub(super) fn to_change(start: &Node, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    start.space.scratch()?;
    let found = beneath(start.fd(false)?, path, flags)?;
    start.space.reached(found.as_fd(), "", true);
    Ok(found)
}

/// For a path that is only to be read.
pub(super) async fn to_read(
    start: &Arc<Node>,
    path: &Path,
    flags: OFlags,
) -> Result<OwnedFd, Errno> {
    let found = if start.space.is_in_memory() {
        beneath(start.fd(false)?, path, flags)
    } else {
        match once(start.fd(false)?, path, flags, ResolveFlags::CACHED) {
            // Before Linux 5.12 the flag is not valid.
            Err(Errno::AGAIN | Errno::INVAL) => {
                let state = (start.clone(), path.clone());
                start
                    .space
                    .errand(state, move |(start, path)| beneath(start.fd(false)?, path, flags))
                    .await
            }
            cached => cached,
        }
    }?;
    start.space.reached(found.as_fd(), "", false);
    Ok(found)
}

/// A name that is to be changed, and the directory that has it or is to.
pub(super) struct Place<'a> {
    pub directory: OwnedFd,
    pub leaf: Leaf<'a>,
}

impl<'a> Place<'a> {
    pub fn of(permit: &'a Permit<Change>) -> Result<Self, Errno> {
        let (start, (parent, leaf)) = (permit.subject(), permit.usage().0.split());
        start.space.scratch()?;
        let directory = match parent {
            Some(parent) => beneath(start.fd(false)?, &parent, OFlags::PATH | OFlags::DIRECTORY)?,
            None => rustix::io::fcntl_dupfd_cloexec(start.fd(false)?, 0)?,
        };
        start.space.reached(directory.as_fd(), leaf.as_str(), true);
        Ok(Self { directory, leaf })
    }

    pub fn name(&self) -> &str {
        self.leaf.as_str()
    }

    /// What is there now, even if that is a link.
    pub fn occupant(&self) -> Result<OwnedFd, Errno> {
        openat2(
            &self.directory,
            self.name(),
            locating(false) | OFlags::CLOEXEC,
            Mode::empty(),
            CONFINED,
        )
    }
}
