//! Begins a cluster with the data of a server that has stopped, whose folder then is that of a node.

use std::collections::HashSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::commit::text;
use super::{artifacts, own_node, usage};
use crate::cluster::{Cluster, Position};
use crate::config::Config;
use crate::database::Check;
use crate::folder::Folder;
use crate::kv::{self, Database};
use crate::registry::catalog::Reader;
use crate::registry::store::{Artifacts, Batch, Store, Table, node};
use crate::registry::upkeep::digests;
use crate::registry::{Catalog, Digest, Keyring};
use crate::time::Time;

#[derive(Default, Serialize)]
pub struct Imported {
    pub tenants: usize,
    pub functions: usize,
    pub artifacts: usize,
    /// Of the key-value stores.
    pub keys: u64,
    /// The id of the secrets key that every node needs.
    pub key: String,
    /// Artifacts that were missing or damaged in the folder.
    pub lost: Vec<Digest>,
}

/// The log comes last, so no node sees a part, and an import that was cut short can be run again. It blocks,
/// and tells `doing` of each step.
pub fn import(config: &Config, doing: impl Fn(&'static str)) -> Result<Imported> {
    let folder = Folder::at(&config.data);
    ensure!(
        folder.database().exists(),
        "{} has no server's data; name its folder with --data",
        folder.path().display()
    );
    let (_lock, store) = (folder.lock()?, Store::open(&folder.database())?);
    let (keys, mut catalog) = (Keyring::find(&config.key_file())?, Catalog::default());
    let (node, view) = (own_node(config, &store)?, store.view()?);
    Reader::new(&view, &keys, &|_| true).everything(&mut catalog)?;
    let key = view.get(Table::Meta, node::KEY)?.or(keys.current());
    let key = key.context(
        "there is no secrets key; give the server's in BERTH_SECRETS_KEY or secrets.key_file",
    )?;

    doing("Connecting");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let cluster = runtime.block_on(Cluster::connect(&config.nats, node.clone(), true))?;
    runtime.block_on(cluster.provide())?;
    let taken = || {
        format!(
            "NATS has a cluster called {} already; import before any node starts, or choose another nats.cluster",
            config.nats.cluster
        )
    };
    ensure!(runtime.block_on(cluster.log.is_empty())?, taken());
    let (tenants, functions) = (catalog.tenants.len(), catalog.functions().count());
    let mut imported = Imported { tenants, functions, key, ..Imported::default() };

    doing("Copying artifacts");
    for digest in digests(&catalog).collect::<HashSet<_>>() {
        match Artifacts(folder.clone()).open(digest) {
            Ok(file) => runtime
                .block_on(artifacts::upload(&cluster, digest, file))
                .map(|()| imported.artifacts += 1)?,
            Err(_) => imported.lost.push(digest),
        }
    }
    doing("Copying the key-value stores");
    if folder.kv().exists() {
        let ids = catalog.tenants.values().map(|tenant| tenant.record.id.clone()).collect();
        let database = Database::open(&folder.kv(), Check::EveryPage)?;
        imported.keys = kv::import(&cluster, &database.snapshot()?, &ids)?;
    }
    doing("Copying the records");
    for (key, rows) in usage::messages(&view, &node.id, Time::default())? {
        runtime.block_on(cluster.usage.set(&key, rows))?;
    }
    let mut batch = Batch::default();
    batch.put(Table::Meta, node::KEY, &imported.key)?;
    let (records, writes) = (text(&Batch::of_shared(&view)?)?, text(&batch)?);
    let position =
        runtime.block_on(cluster.log.append(&Position::default(), Some(records), writes))?;
    batch.put(Table::Meta, node::POSITION, &position.with_context(taken)?)?;
    drop(view);
    store.write(&batch).context(
        "the cluster has all the data, but this folder cannot be a node's; use an empty one",
    )?;
    // Otherwise a later import from this node would bring back old values.
    if folder.kv().exists() {
        fs::rename(folder.kv(), folder.kv().with_extension("redb.imported"))?;
    }
    Ok(imported)
}
