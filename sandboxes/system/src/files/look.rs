//! Looks at files, links and directories, and changes nothing.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use berth_policy::{List, Walk};
use rustix::fs::{FileType, Mode, OFlags, RawDir, SeekFrom, Stat, fstat, openat, readlinkat, seek};
use rustix::io::Errno;

use super::node::Space;
use super::resolve::{locating, to_read};
use super::{Error, Node, Permit};
use crate::account::Descriptors;
use crate::errand::adopt;

/// How much of a directory is read at once.
const LISTING_BYTES: usize = 4096;

/// What something is. A guest's folders hold nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A symbolic link.
    Link,
    /// The file system does not say so in its listings.
    Unknown,
}

impl Kind {
    pub(super) fn of(found: &Stat) -> Self {
        FileType::from_raw_mode(found.st_mode).into()
    }
}

impl From<FileType> for Kind {
    fn from(found: FileType) -> Self {
        match found {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Directory,
            FileType::Symlink => Self::Link,
            _ => Self::Unknown,
        }
    }
}

/// What `stat` tells. Times count from 1970.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "they are the fields of POSIX's `stat`")]
pub struct Status {
    pub kind: Kind,
    pub inode: u64,
    pub links: u64,
    pub size: u64,
    pub accessed: Duration,
    pub modified: Duration,
    pub changed: Duration,
}

/// One name in a directory.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The name, which may be `.` or `..`.
    pub name: String,
    /// What it names.
    pub kind: Kind,
    /// As in [`Status`].
    pub inode: u64,
    /// The position from which a listing goes on after it.
    pub next: u64,
}

fn status_of(space: &Space, fd: BorrowedFd<'_>) -> Result<Status, Error> {
    let found = fstat(fd)?;
    let time = |seconds: i64, nanoseconds: u64| {
        Duration::from_secs(seconds.try_into().unwrap_or(0)) + Duration::from_nanos(nanoseconds)
    };
    let modified = time(found.st_mtime, found.st_mtime_nsec);
    // An asset's other times would tell of earlier requests.
    let own = |time| if space.is_in_memory() { time } else { modified };
    Ok(Status {
        kind: Kind::of(&found),
        inode: space.disguise(found.st_ino),
        #[allow(clippy::useless_conversion, reason = "it has 32 bits on some architectures")]
        links: found.st_nlink.into(),
        size: found.st_size.cast_unsigned(),
        accessed: own(time(found.st_atime, found.st_atime_nsec)),
        modified,
        changed: own(time(found.st_ctime, found.st_ctime_nsec)),
    })
}

/// Looks at something that is open.
pub fn status(permit: &Permit) -> Result<Status, Error> {
    status_of(&permit.subject().space, permit.subject().fd(false)?)
}

/// A look that may wait holds a descriptor meanwhile, and a guest may have thousands under way.
fn claim_for_wait(start: &Node) -> Result<Option<Descriptors>, Errno> {
    (!start.space.is_in_memory()).then(|| start.space.claim_file()).transpose()
}

/// Looks at what a path names, or with `follow` at what a link there leads to.
pub async fn status_at(permit: Permit<Walk>, follow: bool) -> Result<Status, Error> {
    let _claim = claim_for_wait(permit.subject())?;
    let found = to_read(permit.subject(), &permit.usage().0, locating(follow)).await?;
    status_of(&permit.subject().space, found.as_fd())
}

/// What a symbolic link holds.
pub async fn read_link(permit: Permit<Walk>) -> Result<String, Error> {
    let start = permit.subject();
    let _claim = claim_for_wait(start)?;
    let link = to_read(start, &permit.usage().0, locating(false)).await?;
    let read = |link: &_| match readlinkat(link, "", Vec::new()) {
        // With an empty path, this is how the kernel says that it is no link.
        Err(Errno::NOENT) => Err(Errno::INVAL),
        target => target?.into_string().map_err(|_| Errno::ILSEQ),
    };
    Ok(if start.space.is_in_memory() {
        read(&link)?
    } else {
        adopt(start.space.errand(link, read).await?)
    })
}

/// Some of a directory's entries from `position`, which is 0 or an entry's `next`. At its end, none.
pub async fn list(permit: &Permit<List>, position: u64) -> Result<Vec<Entry>, Error> {
    let node = permit.subject();
    Ok(if node.space.is_in_memory() {
        entries(node, position)?
    } else {
        adopt(node.space.errand(node.clone(), move |node| entries(node, position)).await?)
    })
}

fn entries(node: &Node, position: u64) -> Result<Vec<Entry>, Errno> {
    // Opened anew, since requests share their assets' descriptor, and with it its position.
    let flags = OFlags::DIRECTORY | OFlags::NOATIME | OFlags::CLOEXEC;
    let directory = openat(node.fd(false)?, ".", flags, Mode::empty())?;
    seek(&directory, SeekFrom::Start(position))?;
    let (mut buffer, mut entries) = ([MaybeUninit::uninit(); LISTING_BYTES], Vec::new());
    let mut listing = RawDir::new(&directory, &mut buffer);
    while let Some(entry) = listing.next() {
        let entry = match entry {
            // The directory has been removed.
            Err(Errno::NOENT) => break,
            entry => entry?,
        };
        entries.push(Entry {
            name: entry.file_name().to_string_lossy().into_owned(),
            kind: entry.file_type().into(),
            inode: node.space.disguise(entry.ino()),
            next: entry.next_entry_cookie(),
        });
        if listing.is_buffer_empty() {
            break;
        }
    }
    Ok(entries)
}
