//! A redb file that is checked when it is opened, and opened again after a failure. Every call blocks.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::panic::{self, AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use redb::{ReadTransaction, ReadableDatabase, WriteTransaction};

/// Redb trusts its pages as it reads them, so only a check finds one that has changed on the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Check {
    EveryPage,
    Nothing,
}

/// It is empty after a failure, from which redb recovers only by being opened again.
type Current = Arc<Mutex<Option<Arc<redb::Database>>>>;

pub struct Database {
    path: PathBuf,
    cache_bytes: usize,
    current: Current,
}

/// One opening of a database.
#[derive(Clone)]
pub struct Opening(Weak<redb::Database>, Current);

impl Opening {
    /// For whoever has met an error in it. A later opening is left alone, or its readers would fail in turn.
    pub fn close(&self) {
        self.1.lock().take_if(|current| Arc::as_ptr(current) == self.0.as_ptr());
    }
}

impl Database {
    /// Makes the file if it is missing. The caller holds the data folder's lock.
    pub fn open(path: &Path, cache_bytes: usize, check: Check) -> Result<Self> {
        // Some damage makes redb panic, and the error says more than the panic would.
        let report_panics = panic::take_hook();
        panic::set_hook(Box::new(|_| {}));
        let opened = explained(|| {
            if !path.try_exists()? {
                make(path)?;
            }
            let opened = redb::Database::builder().set_cache_size(cache_bytes).create(path);
            let mut opened = opened.map_err(redb::Error::from)?;
            if check == Check::EveryPage {
                opened.check_integrity().map_err(redb::Error::from)?;
            }
            Ok(opened)
        });
        panic::set_hook(report_panics);
        let opened = opened.with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self {
            path: path.to_owned(),
            cache_bytes,
            current: Mutex::new(Some(opened.into())).into(),
        })
    }

    /// The records as they are now, whatever is written later.
    pub fn read(&self) -> Result<(ReadTransaction, Opening)> {
        self.using(|database| Ok(database.begin_read().map_err(redb::Error::from)?))
    }

    /// What `work` does is durable once this succeeds. After a failure it may or may not be.
    pub fn write<T>(&self, work: impl FnOnce(&WriteTransaction) -> Result<T>) -> Result<T> {
        let written = self.using(|database| {
            let mut change = database.begin_write().map_err(redb::Error::from)?;
            // It also makes a commit take two phases, so that damage is never taken for a crash and undone.
            change.set_quick_repair(true);
            let result = work(&change)?;
            change.commit().map_err(redb::Error::from)?;
            Ok(result)
        });
        written.map(|(result, _)| result)
    }

    fn using<T>(&self, work: impl FnOnce(&redb::Database) -> Result<T>) -> Result<(T, Opening)> {
        let database = explained(|| match &mut *self.current.lock() {
            Some(database) => Ok(database.clone()),
            // Not `create`, which would put an empty database in place of one that has gone.
            none => {
                let opened =
                    redb::Database::builder().set_cache_size(self.cache_bytes).open(&self.path);
                Ok(none.insert(opened.map_err(redb::Error::from)?.into()).clone())
            }
        })?;
        let opening = Opening(Arc::downgrade(&database), self.current.clone());
        let result = explained(|| work(&database)).inspect_err(|_| opening.close())?;
        Ok((result, opening))
    }
}

/// It gets its name once it is whole, since half of one would pass for a damaged one.
fn make(path: &Path) -> Result<()> {
    let unfinished = path.with_extension("new");
    // Redb would make it readable by all.
    File::options().write(true).create(true).truncate(true).mode(0o600).open(&unfinished)?;
    drop(redb::Database::create(&unfinished).map_err(redb::Error::from)?);
    Ok(std::fs::rename(unfinished, path)?)
}

fn explained<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let nonsense = |_| Err(damaged("a page makes no sense"));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(nonsense).map_err(explain)
}

/// Says what to do about a database that cannot be read.
pub fn damaged(how: impl std::fmt::Display) -> anyhow::Error {
    anyhow!(
        "the file is damaged ({how}); put back a copy, or use `berth restore` with a new folder"
    )
}

/// Unwraps the system's own error, so that a full disk can be told from other failures.
fn explain(error: anyhow::Error) -> anyhow::Error {
    use std::io::ErrorKind::{InvalidData, UnexpectedEof};
    match error.downcast().or_else(|other| other.downcast::<redb::StorageError>().map(Into::into)) {
        Ok(redb::Error::Corrupted(how)) => damaged(how),
        Ok(redb::Error::Io(error)) if matches!(error.kind(), InvalidData | UnexpectedEof) => {
            damaged(error)
        }
        Ok(redb::Error::Io(error)) => error.into(),
        Ok(other) => other.into(),
        Err(other) => other,
    }
}
