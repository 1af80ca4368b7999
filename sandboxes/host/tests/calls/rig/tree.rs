//! What the kernel says is in a folder, and what this process has open there.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::Data;
use super::words::{PAGE, steady};

/// By path from the root, which is `.`.
pub type Tree = BTreeMap<String, Node>;

/// No test reads a larger file, and a hole can make one of any size.
const MOST_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub kind: fs::FileType,
    /// A file's bytes or a link's target.
    pub contents: Data,
    pub links: u64,
    pub modified: u64,
    /// When its inode last changed, which moves with any change at all.
    pub changed: (i64, i64),
}

/// It follows no link, and leaves out the folders whose names `skips`.
pub fn without(root: &Path, skips: &dyn Fn(&str) -> bool) -> Tree {
    let (mut tree, mut pending) = (Tree::new(), vec![(".".to_owned(), root.to_owned())]);
    while let Some((name, path)) = pending.pop() {
        let found = fs::symlink_metadata(&path).unwrap();
        let mut contents = Vec::new();
        if found.is_dir() {
            for entry in fs::read_dir(&path).unwrap().map(Result::unwrap) {
                let leaf = entry.file_name().into_string().unwrap();
                if !skips(&leaf) {
                    pending.push((format!("{name}/{leaf}"), entry.path()));
                }
            }
        } else if found.is_symlink() {
            contents = fs::read_link(&path).unwrap().into_os_string().into_vec();
        } else if found.len() > 0 {
            contents.resize(found.len().min(MOST_BYTES) as usize, 0);
            let file = rustix::fs::open(&path, OFlags::NOATIME, Mode::empty()).unwrap();
            File::from(file).read_exact(&mut contents).unwrap();
        }
        let modified = found.modified().unwrap().duration_since(std::time::UNIX_EPOCH).unwrap();
        let node = Node {
            kind: found.file_type(),
            contents: Data(contents),
            links: found.nlink(),
            modified: steady(modified.as_nanos() as u64),
            changed: (found.ctime(), found.ctime_nsec()),
        };
        tree.insert(name, node);
    }
    tree
}

pub fn of(root: &Path) -> Tree {
    without(root, &|_| false)
}

/// The first name at which two trees differ, and what each has there.
pub fn mismatch(one: &Tree, other: &Tree) -> Option<String> {
    let name = one.keys().chain(other.keys()).find(|&name| one.get(name) != other.get(name))?;
    Some(format!("{name}: {:?} against {:?}", one.get(name), other.get(name)))
}

/// Each descriptor's entry in `/proc`, and its target.
pub fn open_beneath(root: &Path) -> Vec<(PathBuf, PathBuf)> {
    let entries = fs::read_dir("/proc/self/fd").unwrap().flatten().map(|entry| entry.path());
    let targets = entries.filter_map(|entry| fs::read_link(&entry).ok().map(|to| (entry, to)));
    let root = root.as_os_str().as_encoded_bytes();
    targets.filter(|(_, target)| target.as_os_str().as_encoded_bytes().starts_with(root)).collect()
}

/// The size in whole pages of all files in `root`, with those that are open and have no name.
pub fn usage(root: &Path) -> u64 {
    let open = open_beneath(root).into_iter().filter_map(|(entry, _)| fs::metadata(entry).ok());
    let (mut files, mut pending): (Vec<Metadata>, _) = (open.collect(), vec![root.to_owned()]);
    while let Some(directory) = pending.pop() {
        for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
            let found = entry.metadata().unwrap();
            if found.is_dir() { pending.push(entry.path()) } else { files.push(found) }
        }
    }
    let size = |file: &Metadata| (file.ino(), file.len().max(file.blocks() * 512));
    let sizes: BTreeMap<_, _> = files.iter().filter(|file| file.is_file()).map(size).collect();
    sizes.values().fold(0, |sum, size| sum.saturating_add(size.next_multiple_of(PAGE)))
}
