//! Unpacks a tenant's tar archive, and refuses by name whatever does not belong in a folder of assets.
//!
//! Symbolic links are made last, when every directory exists. So nothing is ever written through one.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use berth_policy::{Denied, Held, LinkTarget, MAX_PATH_BYTES};
use flate2::bufread::MultiGzDecoder;
use rustix::io::Errno;
use tar::{Entry, EntryType};

use super::ledger::{PAGE_BYTES, in_pages};
use super::resolve::{beneath, locating};

/// The entries in one archive, and the directories that their paths imply.
pub const MAX_ASSET_FILES: u64 = 20_000;
/// Each is followed once, which can take a millisecond.
const MAX_LINKS: usize = 1000;
/// For all that comes between two files' contents. The tar crate reads a long name whole.
const HEADER_BYTES: u64 = 64 << 10;
/// For all of that together, which is not counted as assets.
const ALL_HEADER_BYTES: u64 = 64 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const LEADS_OUT: &str = "is a link that leads out of the assets";

/// Why there are no assets.
#[derive(Debug, thiserror::Error)]
pub enum BadArchive {
    /// The tenant must change the archive. The text names the entry and the cause.
    #[error("{0}")]
    Refused(String),
    /// The fault is the host's.
    #[error("cannot unpack the assets: {0}")]
    Host(#[from] io::Error),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Contents {
    pub files: u64,
    pub bytes: u64,
    entries: u64,
}

fn refuse(name: &str, why: impl std::fmt::Display) -> BadArchive {
    let name = &name[..name.floor_char_boundary(MAX_PATH_BYTES)];
    BadArchive::Refused(format!("the entry {name:?} in the assets {why}"))
}

fn unreadable(error: io::Error) -> BadArchive {
    let cause: String = error.to_string().chars().take(80).flat_map(char::escape_default).collect();
    BadArchive::Refused(format!("the assets are not a whole .tar or .tar.gz archive: {cause}"))
}

/// Some failures to make `name` are the archive's fault.
fn blame(name: &str) -> impl Fn(io::Error) -> BadArchive {
    move |error| match error.kind() {
        ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
            refuse(name, "clashes with another entry")
        }
        ErrorKind::InvalidFilename => refuse(name, "has a name that is too long"),
        ErrorKind::TooManyLinks => refuse(name, "is one link too many"),
        _ => error.into(),
    }
}

/// A reader that fails when its allowance is spent.
struct Rationed<'a>(Box<dyn Read + 'a>, &'a Cell<u64>);

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(buffer)?;
        let left = self.1.get().checked_sub(len as u64);
        self.1.set(left.ok_or_else(|| io::Error::other("a header or its padding is too large"))?);
        Ok(len)
    }
}

/// The path without its `.` and empty segments, which for the root leaves nothing.
fn clean(name: &[u8]) -> Result<String, &'static str> {
    if name.split(|&byte| byte == b'/').any(|segment| segment == b"..") {
        return Err("has `..` in its path");
    }
    let checked = Held::root((), false).walk(name).map_err(|denied| match denied {
        Denied::Escapes => "has an absolute path",
        Denied::TooLong => "has a path that is too long",
        _ => "has a path that is empty or is not UTF-8 text",
    })?;
    let segments = checked.usage().0.as_str().split('/').filter(|part| !matches!(*part, "" | "."));
    Ok(segments.collect::<Vec<_>>().join("/"))
}

struct Unpacker<'a> {
    root: &'a Path,
    most_bytes: u64,
    contents: Contents,
    /// Each name, and what it is to hold.
    links: Vec<(String, String)>,
}

pub(super) fn unpack(
    archive: impl Read,
    root: &Path,
    directory: BorrowedFd<'_>,
    most_bytes: u64,
) -> Result<Contents, BadArchive> {
    let (mut input, allowance) = (BufReader::new(archive), Cell::new(HEADER_BYTES));
    let compressed = input.fill_buf()?.starts_with(&GZIP_MAGIC);
    let input: Box<dyn Read> =
        if compressed { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
    let mut archive = tar::Archive::new(Rationed(input, &allowance));
    let mut unpacker =
        Unpacker { root, most_bytes, contents: Contents::default(), links: Vec::new() };
    let mut header_bytes = 0;
    for entry in archive.entries().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        header_bytes += HEADER_BYTES - allowance.replace(entry.size());
        if header_bytes > ALL_HEADER_BYTES {
            let mib = ALL_HEADER_BYTES >> 20;
            return Err(BadArchive::Refused(format!("the assets have over {mib} MiB of headers")));
        }
        unpacker.add(&mut entry)?;
        allowance.set(HEADER_BYTES);
    }
    // The checksum of gzip comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(unreadable)?;
    unpacker.link(directory)
}

impl Unpacker<'_> {
    fn count(&mut self, name: &str, size: u64) -> Result<(), BadArchive> {
        self.contents.entries += 1;
        if self.contents.entries > MAX_ASSET_FILES {
            return Err(refuse(name, format!("is beyond the limit of {MAX_ASSET_FILES} entries")));
        }
        if size > self.most_bytes || self.contents.bytes + in_pages(size) > self.most_bytes {
            let mib = self.most_bytes >> 20;
            return Err(refuse(
                name,
                format!("expands them beyond the {mib} MiB of limits.assets_mib"),
            ));
        }
        self.contents.bytes += in_pages(size);
        Ok(())
    }

    /// Makes `path` and whatever is missing above it, for the entry `name`.
    fn make_directories(&mut self, name: &str, path: &Path) -> Result<(), BadArchive> {
        let missing: Vec<_> =
            path.ancestors().take_while(|path| !self.root.join(path).is_dir()).collect();
        missing.into_iter().rev().try_for_each(|directory| {
            self.count(name, PAGE_BYTES)?;
            fs::create_dir(self.root.join(directory)).map_err(blame(name))
        })
    }

    fn add(&mut self, entry: &mut Entry<'_, impl Read>) -> Result<(), BadArchive> {
        let (name, kind) = (
            String::from_utf8_lossy(&entry.path_bytes()).into_owned(),
            entry.header().entry_type(),
        );
        if kind == EntryType::XGlobalHeader {
            return self.count(&name, 0);
        }
        let path = clean(&entry.path_bytes()).map_err(|why| refuse(&name, why))?;
        if kind == EntryType::Directory {
            let before = self.contents.entries;
            self.make_directories(&name, path.as_ref())?;
            return if self.contents.entries == before { self.count(&name, 0) } else { Ok(()) };
        }
        self.make_directories(&name, Path::new(&path).parent().unwrap_or("".as_ref()))?;
        self.contents.files += 1;
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        match kind {
            EntryType::Regular | EntryType::Continuous if !path.is_empty() => {
                self.count(&name, entry.size())?;
                copy(entry, File::create_new(self.root.join(path)).map_err(blame(&name))?, &name)
            }
            EntryType::Link => {
                self.count(&name, 0)?;
                let original =
                    self.root.join(clean(&target).map_err(|_| refuse(&name, LEADS_OUT))?);
                if !original.is_file() {
                    return Err(refuse(&name, "is a hard link to no earlier file"));
                }
                fs::hard_link(original, self.root.join(path)).map_err(blame(&name))
            }
            EntryType::Symlink if self.links.len() >= MAX_LINKS => {
                Err(refuse(&name, format!("is beyond the limit of {MAX_LINKS} symbolic links")))
            }
            EntryType::Symlink => {
                self.count(&name, PAGE_BYTES)?;
                let target = LinkTarget::check(&target).map_err(|_| refuse(&name, LEADS_OUT))?;
                self.links.push((path, target.as_str().to_owned()));
                Ok(())
            }
            _ => Err(refuse(&name, "is not a plain file, a directory or a link")),
        }
    }

    /// Makes the symbolic links, and then has the kernel follow each, since one may lead through others.
    fn link(self, directory: BorrowedFd<'_>) -> Result<Contents, BadArchive> {
        for (name, target) in &self.links {
            std::os::unix::fs::symlink(target, self.root.join(name)).map_err(blame(name))?;
        }
        let root = Held::root((), false);
        for (name, target) in &self.links {
            let written = Path::new(name).with_file_name(target);
            let climbs =
                root.walk(written.as_os_str().as_encoded_bytes()).err() == Some(Denied::Escapes);
            let link = root.walk(name.as_bytes()).map_err(|_| refuse(name, LEADS_OUT))?;
            if climbs
                || beneath(directory, &link.usage().0, locating(true)).err() == Some(Errno::PERM)
            {
                return Err(refuse(name, LEADS_OUT));
            }
        }
        Ok(self.contents)
    }
}

/// Not `io::copy`, which would not say which side failed.
fn copy(entry: &mut Entry<'_, impl Read>, mut file: File, name: &str) -> Result<(), BadArchive> {
    let (mut buffer, mut left) = ([0; 32 << 10], entry.size());
    while left > 0 {
        let len = entry.read(&mut buffer).map_err(unreadable)?;
        if len == 0 {
            return Err(refuse(name, "is cut off"));
        }
        file.write_all(&buffer[..len])?;
        left -= len as u64;
    }
    let seconds = entry.header().mtime().ok().and_then(|seconds| u32::try_from(seconds).ok());
    Ok(file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds.unwrap_or(0).into()))?)
}
