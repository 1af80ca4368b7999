//! The durable records: JSON values under text keys, in redb. `docs/storage.md` describes the format.
//! Every call blocks.

mod artifacts;
pub mod backup;
mod batch;
mod entries;

use std::ops::Bound::{self, Excluded, Included};
use std::path::Path;

use anyhow::{Context, ensure};
use redb::{ReadTransaction, TableDefinition, TableError, WriteTransaction};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::artifacts::{Artifacts, Staged, Upload};
pub use self::batch::Batch;
use self::batch::Write;
use crate::database::{Check, Database, Opening};
use crate::folder::sync_parent;
use crate::name::Name;

const FORMAT: u64 = 1;

/// Requests never read the database, so it needs little cache.
const CACHE_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Table {
    Meta,
    Tenants,
    Tokens,
    Functions,
    Versions,
    Secrets,
    Activity,
    Usage,
    Audit,
    AuditIndex,
}

impl Table {
    const ALL: [(Self, &str); 10] = [
        (Self::Meta, "meta"),
        (Self::Tenants, "tenants"),
        (Self::Tokens, "tokens"),
        (Self::Functions, "functions"),
        (Self::Versions, "versions"),
        (Self::Secrets, "secrets"),
        (Self::Activity, "activity"),
        (Self::Usage, "usage"),
        (Self::Audit, "audit"),
        (Self::AuditIndex, "audit-index"),
    ];

    fn definition(self) -> TableDefinition<'static, &'static str, &'static str> {
        TableDefinition::new(Self::ALL[self as usize].1)
    }
}

/// The keys in [`Table::Meta`] that only a node of a cluster has.
pub mod node {
    /// Its id.
    pub const ID: &str = "node";
    /// How far its records follow the cluster's log.
    pub const POSITION: &str = "position";
    /// The id of the key with which the whole cluster seals secrets.
    pub const KEY: &str = "key";
    /// The first hour whose usage NATS may not have yet.
    pub const UNSENT: &str = "unsent";

    pub const ALL: [&str; 4] = [ID, POSITION, KEY, UNSENT];
}

/// The key of a function, under which are those of its versions and secrets.
pub fn function_key(tenant: &Name, function: &Name) -> String {
    format!("{tenant}/{function}")
}

/// Numbers are padded, so that their keys sort as they do.
pub fn numbered(parent: &str, number: u64) -> String {
    format!("{parent}/{number:020}")
}

/// The number at the end of a key.
pub fn number_of(key: &str) -> u64 {
    key.rsplit('/').next().and_then(|digits| digits.parse().ok()).unwrap_or(0)
}

/// Above every key that begins with `prefix`, since keys are ASCII.
fn end_of(prefix: &str) -> String {
    format!("{prefix}\u{80}")
}

pub struct Store(Database);

impl Store {
    /// The caller holds the data folder's lock.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let store = Self(Database::open(path, CACHE_BYTES, Check::EveryPage)?);
        match store.view()?.get::<u64>(Table::Meta, "format")? {
            Some(format) => ensure!(
                format == FORMAT,
                "{} has format {format}, but this Berth reads format {FORMAT}; run the newer Berth that wrote it",
                path.display()
            ),
            None => {
                let mut batch = Batch::default();
                batch.put(Table::Meta, "format", &FORMAT)?;
                store.write(&batch)?;
                sync_parent(path)?;
            }
        }
        Ok(store)
    }

    /// The records as they are now, whatever is written later.
    pub fn view(&self) -> anyhow::Result<View> {
        self.0.read().map(|(read, opening)| View(read, opening)).context("cannot read the database")
    }

    /// The batch is durable once this succeeds. After a failure it may or may not be.
    pub fn write(&self, batch: &Batch) -> anyhow::Result<()> {
        self.0.write(|change| Ok(apply(change, batch)?)).context("cannot write to the database")
    }
}

fn apply(change: &WriteTransaction, batch: &Batch) -> Result<(), redb::Error> {
    for (table, key, write) in &batch.0 {
        let mut table = change.open_table(table.definition())?;
        match write {
            Write::Put(value) => drop(table.insert(key.as_str(), value.as_str())?),
            Write::DeleteUpTo(end) => table.retain_in(key.as_str()..end.as_str(), |_, _| false)?,
        }
    }
    Ok(())
}

pub struct View(ReadTransaction, Opening);

impl View {
    pub fn get<T: DeserializeOwned>(&self, table: Table, key: &str) -> anyhow::Result<Option<T>> {
        let found = self.range(table, Included(key), &format!("{key}\0"))?.next();
        Ok(found.transpose()?.map(|(_, value)| value))
    }

    /// The records whose keys begin with `prefix`, in order, from just after the key `after`.
    pub fn scan<T: DeserializeOwned>(
        &self,
        table: Table,
        prefix: &str,
        after: Option<&str>,
    ) -> anyhow::Result<impl DoubleEndedIterator<Item = anyhow::Result<(String, T)>> + use<T>> {
        let start = after.filter(|after| *after >= prefix).map_or(Included(prefix), Excluded);
        self.range(table, start, &end_of(prefix))
    }

    fn range<T: DeserializeOwned>(
        &self,
        table: Table,
        start: Bound<&str>,
        end: &str,
    ) -> anyhow::Result<impl DoubleEndedIterator<Item = anyhow::Result<(String, T)>> + use<T>> {
        let open = || match self.0.open_table(table.definition()) {
            Err(TableError::TableDoesNotExist(_)) => anyhow::Ok(None),
            opened => Ok(Some(opened?.range_owned((start, Excluded(end)))?)),
        };
        let (entries, opening) = (open().inspect_err(|_| self.1.close())?, self.1.clone());
        Ok(entries.into_iter().flatten().map(move |entry| {
            let (key, value) = entry.inspect_err(|_| opening.close())?;
            let value = serde_json::from_str(value.value());
            let key = key.value();
            Ok((
                key.to_owned(),
                value.with_context(|| format!("the record {key} in {table:?} is damaged"))?,
            ))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused_and_left_as_it_is() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("berth.redb");
        let mut batch = Batch::default();
        batch.put(Table::Meta, "format", &(FORMAT + 1)).unwrap();
        Store::open(&path).unwrap().write(&batch).unwrap();
        for _ in 0..2 {
            assert!(Store::open(&path).err().unwrap().to_string().contains("has format 2"));
        }
    }

    #[test]
    fn deleting_a_key_spares_those_that_only_begin_alike() {
        let scratch = tempfile::tempdir().unwrap();
        let store = Store::open(&scratch.path().join("berth.redb")).unwrap();
        let mut batch = Batch::default();
        for key in ["a", "a/x", "a/x/1", "a-b", "a-b/x", "a0", "ab/x"] {
            batch.put(Table::Versions, key, &0).unwrap();
        }
        batch.delete(Table::Versions, "a");
        store.write(&batch).unwrap();
        let left = store.view().unwrap().scan::<u8>(Table::Versions, "", None).unwrap();
        assert_eq!(
            left.map(|entry| entry.unwrap().0).collect::<Vec<_>>(),
            ["a-b", "a-b/x", "a0", "ab/x"]
        );
    }

    #[test]
    fn each_table_has_its_own_name() {
        for (table, name) in Table::ALL {
            assert_eq!(
                (Table::ALL[table as usize].1, serde_json::json!(table)),
                (name, name.into())
            );
        }
    }
}
