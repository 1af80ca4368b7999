//! Changes that are made all together or not at all, in order. A cluster's log holds them as JSON.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Table, View, end_of, node};

/// The tables that are the same on every node. So are these keys of [`Table::Meta`].
const SHARED: [Table; 7] = [
    Table::Tenants,
    Table::Tokens,
    Table::Functions,
    Table::Versions,
    Table::Secrets,
    Table::Audit,
    Table::AuditIndex,
];
const SHARED_META: [&str; 2] = ["sequence", node::KEY];

#[derive(Default, Serialize, Deserialize)]
pub struct Batch(pub(super) Vec<(Table, String, Write)>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Write {
    Put(String),
    DeleteUpTo(String),
}

impl Batch {
    /// One that makes another node's records the same as those in `view`.
    pub fn of_shared(view: &View) -> Result<Self> {
        let mut batch = Self::default();
        for table in SHARED {
            batch.0.push((table, String::new(), Write::DeleteUpTo(end_of(""))));
            for record in view.scan::<Value>(table, "", None)? {
                record.and_then(|(key, value)| batch.put(table, key, &value))?;
            }
        }
        for key in SHARED_META {
            batch.delete(Table::Meta, key);
            view.get::<Value>(Table::Meta, key)?
                .map(|value| batch.put(Table::Meta, key, &value))
                .transpose()?;
        }
        Ok(batch)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn put(
        &mut self,
        table: Table,
        key: impl Into<String>,
        value: &impl Serialize,
    ) -> Result<()> {
        self.0.push((table, key.into(), Write::Put(serde_json::to_string(value)?)));
        Ok(())
    }

    /// Deletes `key`, and every key that continues it with a slash.
    pub fn delete(&mut self, table: Table, key: &str) {
        self.0.push((table, key.to_owned(), Write::DeleteUpTo(format!("{key}\0"))));
        self.0.push((table, format!("{key}/"), Write::DeleteUpTo(end_of(&format!("{key}/")))));
    }

    pub fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// The key of each write. A deletion is of all that begin with it, or of that one.
    pub fn keys(&self) -> impl Iterator<Item = (Table, &str)> {
        self.0.iter().map(|(table, key, _)| (*table, key.as_str()))
    }

    /// The records that it puts in `table` and does not delete again.
    pub fn leaves<T: DeserializeOwned>(&self, table: Table) -> Result<BTreeMap<&str, T>> {
        let mut left = BTreeMap::new();
        for (_, key, write) in self.0.iter().filter(|(of, ..)| *of == table) {
            match write {
                Write::Put(value) => _ = left.insert(key.as_str(), value),
                Write::DeleteUpTo(end) => {
                    left.extract_if(key.as_str()..end.as_str().max(key), |_, _| true).for_each(drop)
                }
            }
        }
        left.into_iter().map(|(key, value)| Ok((key, serde_json::from_str(value)?))).collect()
    }
}
