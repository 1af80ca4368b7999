//! The durable registry: records in redb, and artifacts in files named by their digest.
//! `docs/architecture.md` describes the format. Every call blocks.

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use redb::{Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition};
use serde::{Deserialize, Serialize};

use super::records::{Digest, TenantRecord, Version};
use crate::folder::Folder;
use crate::name::Name;

const FORMAT: u64 = 1;

const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const TENANTS: TableDefinition<&str, &str> = TableDefinition::new("tenants");
const FUNCTIONS: TableDefinition<(&str, &str), &str> = TableDefinition::new("functions");
const VERSIONS: TableDefinition<(&str, &str, u64), &str> = TableDefinition::new("versions");

/// Requests never read the database, so it needs little cache.
const CACHE_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
struct FunctionRecord {
    /// The newest version, which takes all the traffic.
    latest: u64,
}

pub struct Store {
    database: Database,
    folder: Folder,
}

impl Store {
    pub fn open(folder: &Folder) -> anyhow::Result<Self> {
        let path = folder.database();
        let database = match Database::builder().set_cache_size(CACHE_BYTES).create(&path) {
            Err(DatabaseError::DatabaseAlreadyOpen) => {
                bail!(
                    "another server is using {}; stop it, or choose another folder with --data",
                    folder.path().display()
                )
            }
            opened => opened.with_context(|| format!("cannot open {}", path.display()))?,
        };
        let change = database.begin_write()?;
        {
            let mut meta = change.open_table(META)?;
            let format = meta.get("format")?.map_or(FORMAT, |format| format.value());
            ensure!(
                format == FORMAT,
                "{} has format {format}, but this Berth reads format {FORMAT}; run the newer Berth that wrote it",
                folder.path().display()
            );
            meta.insert("format", FORMAT)?;
            change.open_table(TENANTS)?;
            change.open_table(FUNCTIONS)?;
            change.open_table(VERSIONS)?;
        }
        change.commit()?;
        folder.tidy()?;
        Ok(Self { database, folder: folder.clone() })
    }

    pub fn tenants(&self) -> anyhow::Result<Vec<(Name, TenantRecord)>> {
        let mut tenants = Vec::new();
        for entry in self.database.begin_read()?.open_table(TENANTS)?.iter()? {
            let (key, record) = entry?;
            tenants.push((name(key.value())?, serde_json::from_str(record.value())?));
        }
        Ok(tenants)
    }

    /// Each function's tenant, name and serving version.
    pub fn functions(&self) -> anyhow::Result<Vec<(Name, Name, Version)>> {
        let view = self.database.begin_read()?;
        let versions = view.open_table(VERSIONS)?;
        let mut functions = Vec::new();
        for entry in view.open_table(FUNCTIONS)?.iter()? {
            let (key, record) = entry?;
            let (tenant, function) = key.value();
            let FunctionRecord { latest } = serde_json::from_str(record.value())?;
            let version = versions.get((tenant, function, latest))?;
            let version = version
                .with_context(|| format!("version {latest} of {tenant}/{function} is missing"))?;
            functions.push((
                name(tenant)?,
                name(function)?,
                serde_json::from_str(version.value())?,
            ));
        }
        Ok(functions)
    }

    pub fn put_tenant(&self, tenant: &Name, record: &TenantRecord) -> anyhow::Result<()> {
        let change = self.database.begin_write()?;
        change
            .open_table(TENANTS)?
            .insert(tenant.as_str(), serde_json::to_string(record)?.as_str())?;
        Ok(change.commit()?)
    }

    /// Stores `version` and makes it the one that serves. Its artifact must be stored already.
    pub fn put_version(
        &self,
        tenant: &Name,
        function: &Name,
        version: &Version,
    ) -> anyhow::Result<()> {
        let (tenant, function) = (tenant.as_str(), function.as_str());
        let record = serde_json::to_string(&FunctionRecord { latest: version.number })?;
        let change = self.database.begin_write()?;
        change
            .open_table(VERSIONS)?
            .insert((tenant, function, version.number), serde_json::to_string(version)?.as_str())?;
        change.open_table(FUNCTIONS)?.insert((tenant, function), record.as_str())?;
        Ok(change.commit()?)
    }

    /// Writes the file even if it exists, so that a redeploy mends a damaged one.
    pub fn put_artifact(&self, digest: Digest, bytes: &[u8]) -> anyhow::Result<()> {
        self.folder
            .write(&self.folder.artifacts().join(digest.hex()), &[bytes])
            .context("cannot store the artifact")
    }

    pub fn artifact(&self, digest: Digest) -> anyhow::Result<Bytes> {
        let bytes = std::fs::read(self.folder.artifacts().join(digest.hex()));
        let bytes =
            bytes.with_context(|| format!("cannot read the artifact {digest}; deploy it again"))?;
        ensure!(
            Digest::of(&bytes) == digest,
            "the stored artifact {digest} is damaged; deploy it again"
        );
        Ok(bytes.into())
    }
}

fn name(text: &str) -> anyhow::Result<Name> {
    text.parse().map_err(|error| anyhow!("the database is damaged: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused_and_left_as_it_is() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder::create(scratch.path()).unwrap();
        let store = Store::open(&folder).unwrap();
        let change = store.database.begin_write().unwrap();
        change.open_table(META).unwrap().insert("format", FORMAT + 1).unwrap();
        change.commit().unwrap();
        drop(store);
        for _ in 0..2 {
            assert!(Store::open(&folder).err().unwrap().to_string().contains("has format 2"));
        }
    }

    #[test]
    fn a_second_server_is_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder::create(scratch.path()).unwrap();
        let _first = Store::open(&folder).unwrap();
        assert!(Store::open(&folder).err().unwrap().to_string().contains("another server"));
    }
}
