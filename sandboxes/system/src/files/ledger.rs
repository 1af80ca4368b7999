//! What a scratch folder holds. A file counts by its size in whole pages, holes included, until it has
//! neither a name nor a descriptor.
//!
//! Something that is open keeps every directory above it in the kernel's memory, removed or not. So a
//! removed directory counts as a name until nothing at all is open.

use std::collections::HashMap;

use super::removal::QUICK_BYTES;

/// The files, directories and links in one scratch folder.
pub const MAX_SCRATCH_NAMES: u64 = 4096;
pub(super) const PAGE_BYTES: u64 = 4096;

#[derive(Default)]
pub(super) struct Ledger {
    /// By inode, those that are open or not empty.
    files: HashMap<u64, File>,
    bytes: u64,
    /// The part of `bytes` that has no name, and so goes when descriptors are closed.
    nameless_bytes: u64,
    pub names: u64,
    /// The part of `names` that is removed directories.
    removed: u64,
    opens: usize,
}

#[derive(Default)]
struct File {
    size: u64,
    opens: usize,
    nameless: bool,
}

/// No size is above `i64::MAX`.
pub(super) fn in_pages(size: u64) -> u64 {
    size.next_multiple_of(PAGE_BYTES)
}

impl Ledger {
    pub fn size(&self, inode: u64) -> u64 {
        self.files.get(&inode).map_or(0, |file| file.size)
    }

    /// What all files would count as, were this one of this size.
    pub fn bytes_with(&self, inode: u64, size: u64) -> u64 {
        self.bytes - in_pages(self.size(inode)) + in_pages(size)
    }

    /// The kernel's memory for it all, of which a name takes less than a page.
    pub fn memory(&self) -> u64 {
        self.bytes + self.names * PAGE_BYTES
    }

    pub fn set_size(&mut self, inode: u64, size: u64) {
        self.bytes = self.bytes_with(inode, size);
        let file = self.files.entry(inode).or_default();
        if file.nameless {
            self.nameless_bytes = self.nameless_bytes - in_pages(file.size) + in_pages(size);
        }
        file.size = size;
    }

    pub fn open(&mut self, inode: u64) {
        self.opens += 1;
        self.files.entry(inode).or_default().opens += 1;
    }

    /// Says whether closing it may be slow.
    pub fn close(&mut self, inode: u64) -> bool {
        let may_free_directories = self.removed * PAGE_BYTES > QUICK_BYTES;
        self.opens -= 1;
        if self.opens == 0 {
            self.names -= std::mem::take(&mut self.removed);
        }
        self.files.entry(inode).and_modify(|file| file.opens -= 1);
        self.free_if_gone(inode) || may_free_directories
    }

    pub fn remove_directory(&mut self) {
        if self.opens > 0 { self.removed += 1 } else { self.names -= 1 }
    }

    /// `last_of` is the file whose last name it was. Says whether freeing that may be slow.
    pub fn remove_name(&mut self, last_of: Option<u64>) -> bool {
        self.names -= 1;
        let Some(file) = last_of.and_then(|inode| self.files.get_mut(&inode)) else { return false };
        file.nameless = true;
        self.nameless_bytes += in_pages(file.size);
        last_of.is_some_and(|inode| self.free_if_gone(inode))
    }

    /// Even a small file counts as slow while many others may follow it, as they do when a guest ends.
    fn free_if_gone(&mut self, inode: u64) -> bool {
        let is_gone = |file: &&File| file.opens == 0 && (file.nameless || file.size == 0);
        let Some(freed) = self.files.get(&inode).filter(is_gone).map(|file| in_pages(file.size))
        else {
            return false;
        };
        let is_slow = freed > 0 && self.nameless_bytes > QUICK_BYTES;
        self.files.remove(&inode);
        self.bytes -= freed;
        self.nameless_bytes -= freed;
        is_slow
    }
}
