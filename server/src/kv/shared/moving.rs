//! Copies whole stores into a cluster, and out of one. Both block.

use std::collections::HashSet;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::TryStreamExt;

use super::names;
use crate::cluster::Cluster;
use crate::cluster::nats::When;
use crate::kv::Snapshot;

/// Fills the buckets of the `tenants` with these ids, in place of what an earlier try left. Counts the keys.
pub fn import(cluster: &Cluster, from: &Snapshot, tenants: &HashSet<String>) -> Result<u64> {
    let (mut count, mut current, mut last) = (0, String::new(), 0);
    from.each(|path, value| {
        let [tenant, store, key] = path.splitn(3, '/').collect::<Vec<_>>()[..] else {
            anyhow::bail!("the key-value database is damaged");
        };
        if !tenants.contains(tenant) {
            return Ok(());
        }
        cluster.runtime.block_on(async {
            let bucket = cluster.data_of(tenant);
            if tenant != current {
                bucket.destroy().await?;
                cluster.create_data(&bucket).await?;
                (current, last) = (tenant.to_owned(), 0);
            }
            let (name, value) = (names::name(store, key), Bytes::copy_from_slice(value));
            let stored = bucket.put(&name, Some(value), When::After(last)).await?;
            (last, count) =
                (stored.context("something else is writing to the cluster")?, count + 1);
            Ok(())
        })
    })?;
    Ok(count)
}

/// Visits every value, with its path as a single server has it. One that changes meanwhile can come twice.
pub fn export(cluster: &Cluster, mut visit: impl FnMut(&str, &[u8]) -> Result<()>) -> Result<()> {
    for tenant in cluster.runtime.block_on(cluster.tenants_with_data())? {
        let mut records = cluster.data_of(&tenant).scan(">");
        while let Some(record) = cluster.runtime.block_on(records.try_next())? {
            if let Some((store, key)) = names::parse(&record.key).filter(|_| !record.is_marker) {
                visit(&[tenant.as_str(), &store, &key].join("/"), &record.value)?;
            }
        }
    }
    Ok(())
}
