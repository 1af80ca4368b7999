//! The file that holds every tenant's keys. `docs/storage.md` describes the format. Every call blocks.

use std::ops::Bound::{Excluded, Included};
use std::path::Path;

use anyhow::{Context, Result};
use berth_sandbox::storage::{Position, Store};
use bytes::Bytes;
use redb::{ReadOnlyTable, ReadableTable, Table, TableDefinition};

use crate::database::{self, Check};
use crate::folder::sync_parent;

const ENTRIES: TableDefinition<'_, &str, &[u8]> = TableDefinition::new("entries");
const USAGE: TableDefinition<'_, &str, u64> = TableDefinition::new("usage");

/// Values that are in demand are in our own cache, so this is mostly for the inner pages.
const CACHE_BYTES: usize = 16 << 20;
/// What an entry counts as beyond its key and its value.
const ENTRY_BYTES: u64 = 64;

/// `{tenant id}/{store}/{key}`. Neither an id nor a store's name has a slash.
pub(super) fn path(tenant: &str, store: &Store, key: &str) -> String {
    [tenant, store.as_str(), key].join("/")
}

pub(super) fn tenant_of(path: &str) -> &str {
    path.split('/').next().unwrap_or_default()
}

/// What an entry counts as against its tenant's quota.
pub(super) fn cost(path: &str, value: Option<usize>) -> u64 {
    value.map_or(0, |len| (path.len() - tenant_of(path).len() + len) as u64 + ENTRY_BYTES)
}

pub struct Database(database::Database);

/// A change that is under way.
pub(super) struct Tables<'a> {
    entries: Table<'a, &'static str, &'static [u8]>,
    usage: Table<'a, &'static str, u64>,
}

pub struct Snapshot {
    entries: ReadOnlyTable<&'static str, &'static [u8]>,
    usage: ReadOnlyTable<&'static str, u64>,
}

impl Database {
    pub fn open(path: &Path, check: Check) -> Result<Self> {
        let database = Self(database::Database::open(path, CACHE_BYTES, check)?);
        if database.snapshot().is_err() {
            let made = database.change(|_| Ok(())).and_then(|()| Ok(sync_parent(path)?));
            made.with_context(|| format!("cannot open {}", path.display()))?;
        }
        Ok(database)
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        self.read(Ok)
    }

    /// If `work` fails, the next call opens the file again.
    pub(super) fn read<T>(&self, work: impl FnOnce(Snapshot) -> Result<T>) -> Result<T> {
        let (read, opening) = self.0.read()?;
        let done = || {
            work(Snapshot { entries: read.open_table(ENTRIES)?, usage: read.open_table(USAGE)? })
        };
        done().inspect_err(|_| opening.close())
    }

    /// What `work` does is durable once this succeeds. After a failure it may or may not be.
    pub(super) fn change<T>(&self, work: impl FnOnce(&mut Tables<'_>) -> Result<T>) -> Result<T> {
        self.0.write(|change| {
            work(&mut Tables {
                entries: change.open_table(ENTRIES)?,
                usage: change.open_table(USAGE)?,
            })
        })
    }

    /// Adds entries from a backup.
    pub fn restore(&self, entries: &[(&str, &[u8])]) -> Result<()> {
        self.change(|tables| {
            entries.iter().try_for_each(|(path, value)| tables.set(path, Some(value)))
        })
    }
}

impl Tables<'_> {
    /// Looks at a value where it lies, since one that is large would hold up every tenant's writes.
    pub fn look<T>(&self, path: &str, look: impl FnOnce(Option<&[u8]>) -> T) -> Result<T> {
        Ok(look(self.entries.get(path)?.as_ref().map(|value| value.value())))
    }

    pub fn cost(&self, path: &str) -> Result<u64> {
        self.look(path, |value| cost(path, value.map(<[u8]>::len)))
    }

    pub fn usage(&self, tenant: &str) -> Result<u64> {
        Ok(self.usage.get(tenant)?.map_or(0, |bytes| bytes.value()))
    }

    /// Sets an entry or with `None` removes it, and keeps its tenant's count.
    pub fn set(&mut self, path: &str, value: Option<&[u8]>) -> Result<()> {
        let old = match value {
            Some(value) => self.entries.insert(path, value)?,
            None => self.entries.remove(path)?,
        };
        let (freed, tenant) = (cost(path, old.map(|old| old.value().len())), tenant_of(path));
        match (self.usage(tenant)? + cost(path, value.map(<[u8]>::len))).saturating_sub(freed) {
            0 => self.usage.remove(tenant)?,
            bytes => self.usage.insert(tenant, bytes)?,
        };
        Ok(())
    }

    /// The first few paths of a tenant.
    pub fn paths(&self, tenant: &str, most: usize) -> Result<Vec<String>> {
        // `0` comes just after the slash.
        let (start, end) = (format!("{tenant}/"), format!("{tenant}0"));
        self.entries
            .range(start.as_str()..end.as_str())?
            .take(most)
            .map(|entry| Ok(entry?.0.value().to_owned()))
            .collect()
    }
}

impl Snapshot {
    pub(super) fn get(&self, path: &str) -> Result<Option<Bytes>> {
        Ok(self.entries.get(path)?.map(|value| Bytes::copy_from_slice(value.value())))
    }

    /// The keys of the store whose paths begin with `store`.
    pub(super) fn list(&self, store: &str, from: &Position, most: usize) -> Result<Vec<String>> {
        let (prefix, after) = (
            format!("{store}{}", from.prefix),
            from.after.as_ref().map(|after| format!("{store}{after}")),
        );
        let start = after
            .as_deref()
            .filter(|after| *after >= &prefix[..])
            .map_or(Included(&prefix[..]), Excluded);
        let (mut keys, mut skip) = (Vec::new(), from.skip);
        for entry in self.entries.range((start, std::ops::Bound::Unbounded))? {
            let (path, _) = entry?;
            if keys.len() == most || !path.value().starts_with(&prefix) {
                break;
            }
            match skip.checked_sub(1) {
                Some(left) => skip = left,
                None => keys.push(path.value()[store.len()..].to_owned()),
            }
        }
        Ok(keys)
    }

    /// The bytes that each tenant has stored, by its id.
    pub fn usage(&self) -> Result<Vec<(String, u64)>> {
        self.usage
            .iter()?
            .map(|entry| {
                Ok(entry.map(|(tenant, bytes)| (tenant.value().to_owned(), bytes.value()))?)
            })
            .collect()
    }

    /// Visits every path with its value, in order.
    pub fn each(&self, mut visit: impl FnMut(&str, &[u8]) -> Result<()>) -> Result<()> {
        self.entries.iter()?.try_for_each(|entry| {
            let (path, value) = entry?;
            visit(path.value(), value.value())
        })
    }
}
