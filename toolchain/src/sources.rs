//! The files of a project that its developer wrote.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

/// Builds write these.
const LOCKS: [&str; 3] = ["Cargo.lock", "package-lock.json", "go.sum"];

fn is_foreign(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    // Cargo marks its folder with the first, and Python a virtual environment with the second.
    let is_marked =
        || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| entry.path().join(mark).exists());
    name.starts_with('.')
        || name.ends_with('~')
        || entry.file_type().is_dir()
            && (name == "node_modules" || name == "__pycache__" || is_marked())
}

/// In order, without hidden files, dependencies and what builds leave. A broken link is left out.
pub(crate) fn files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries =
        WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    let own = entries.filter_entry(|entry| !is_foreign(entry)).flatten();
    own.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path)
}

pub(crate) fn state(folder: &Path) -> String {
    let mut hasher = DefaultHasher::new();
    for path in files(folder).filter(|path| !LOCKS.iter().any(|lock| path.ends_with(lock))) {
        let found = path.metadata().ok().map(|found| (found.len(), found.modified().ok()));
        (path, found).hash(&mut hasher);
    }
    format!("{:016x}", hasher.finish())
}
