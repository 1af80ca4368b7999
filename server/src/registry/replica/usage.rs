//! Usage across nodes. Each sends its own totals, so sending twice bills nothing twice, and a reader adds them up.
//!
//! A key is `{year}.{month}.{day}.{hour}.{shard}.{node}`, and its value a list of rows. A tenant's shard is the
//! first digit of its id.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use futures_util::TryStreamExt;
use serde_json::json;

use super::Replica;
use crate::cluster::nats::{Bucket, Trouble};
use crate::config::Config;
use crate::registry::store::backup::Records;
use crate::registry::store::{Batch, Table, View, node};
use crate::registry::{Digest, Error, Registry, UsageRow};
use crate::time::{DAY, HOUR, Time};

/// What was last sent under each key that may still change.
pub(super) type Sent = HashMap<String, Digest>;

const PAGE_ROWS: usize = 1000;

/// As `2030.01.31.09`.
pub(super) fn words(hour: Time) -> String {
    hour.to_string()[.."2030-01-31T09".len()].replace(['-', 'T'], ".")
}

fn shard(tenant_id: &str) -> char {
    tenant_id.chars().next().unwrap_or('0')
}

/// The messages for all that `view` has from the hour `from` on.
pub(super) fn messages(
    view: &View,
    node: &str,
    from: Time,
) -> anyhow::Result<BTreeMap<String, String>> {
    let mut all: BTreeMap<String, Vec<UsageRow>> = BTreeMap::new();
    for entry in view.scan::<UsageRow>(Table::Usage, "", Some(&from.to_string()))? {
        let (_, row) = entry?;
        all.entry(format!("{}.{}.{node}", words(row.hour), shard(&row.tenant_id)))
            .or_default()
            .push(row);
    }
    Ok(all.into_iter().map(|(key, rows)| (key, json!(rows).to_string())).collect())
}

async fn has(bucket: &Bucket, prefix: &str) -> Result<bool, Trouble> {
    Ok(bucket.next(&format!("{prefix}.>"), 0).await?.is_some())
}

impl Replica {
    /// Sends what this node has saved, however long it has been cut off.
    pub(in crate::registry) async fn send_usage(
        &self,
        registry: &Arc<Registry>,
    ) -> Result<(), Error> {
        self.cluster.check()?;
        let mut sent = self.sent.lock().await;
        // An hour's row can still change just after the hour.
        let (open, id) = (Time::now().minus(HOUR / 2).floor(HOUR), self.node.id.clone());
        let (from, messages) = registry
            .read(move |view| {
                let from = view.get(Table::Meta, node::UNSENT)?.unwrap_or_default();
                Ok((from, messages(view, &id, from)?))
            })
            .await?;
        sent.retain(|key, _| messages.contains_key(key));
        for (key, rows) in messages {
            let digest = Digest::of(rows.as_bytes());
            if sent.get(&key) != Some(&digest) {
                self.cluster.usage.set(&key, rows).await?;
                sent.insert(key, digest);
            }
        }
        if open == from {
            return Ok(());
        }
        let mut batch = Batch::default();
        batch.put(Table::Meta, node::UNSENT, &open)?;
        registry.blocking(move |registry| Ok(registry.store.write(&batch)?)).await
    }

    /// As [`Registry::usage`], for the tenant with this id.
    pub(in crate::registry) async fn usage(
        &self,
        tenant: Option<&str>,
        hours: Range<Time>,
        after: &str,
        count: usize,
    ) -> Result<Vec<UsageRow>, Trouble> {
        let resumed =
            after.split('/').next().and_then(|hour| hour.parse().ok()).unwrap_or_default();
        let (bucket, end) = (&self.cluster.usage, hours.end.min(Time::now().plus(HOUR)));
        let (mut hour, mut rows) = (hours.start.max(resumed).floor(HOUR), Vec::new());
        // Months and days with nothing in them are passed over whole.
        let (mut month, mut day) = ((String::new(), false), (String::new(), false));
        while hour < end && rows.len() < count {
            let words = words(hour);
            if month.0 != words[..7] {
                month = (words[..7].to_owned(), has(bucket, &words[..7]).await?);
            }
            if day.0 != words[..10] {
                day = (words[..10].to_owned(), month.1 && has(bucket, &words[..10]).await?);
            }
            if day.1 && hour >= hours.start {
                let sums = sum(bucket, &words, tenant).await?.into_iter();
                rows.extend(sums.filter(|(key, _)| key.as_str() > after).map(|(_, row)| row));
            }
            hour = if day.1 { hour.plus(HOUR) } else { hour.floor(DAY).plus(DAY) };
        }
        rows.truncate(count);
        Ok(rows)
    }

    /// For a backup. It blocks.
    pub(in crate::registry) fn all_usage(&self, config: &Config) -> Records<'_> {
        let (mut after, mut page) = (Some(String::new()), Vec::new().into_iter());
        let hours = Time::now().minus(DAY * config.retention.usage_days)..Time::now();
        Box::new(std::iter::from_fn(move || {
            if page.len() == 0 {
                let from = after.take()?;
                match self.cluster.runtime.block_on(self.usage(
                    None,
                    hours.clone(),
                    &from,
                    PAGE_ROWS,
                )) {
                    Ok(rows) => (after, page) = (rows.last().map(UsageRow::key), rows.into_iter()),
                    Err(trouble) => return Some(Err(trouble.into())),
                }
            }
            page.next().map(|row| Ok((row.key(), json!(row))))
        }))
    }
}

impl Registry {
    /// Has a node send its usage in the background, unless it is still at that. The next try makes up for a failure.
    pub(in crate::registry) fn offer_usage(self: &Arc<Self>) {
        if let Some(replica) =
            self.replica.clone().filter(|replica| replica.sent.try_lock().is_ok())
        {
            let registry = self.clone();
            self.control.spawn(async move { replica.send_usage(&registry).await });
        }
    }
}

/// One hour's rows, by their keys.
async fn sum(
    bucket: &Bucket,
    hour: &str,
    tenant: Option<&str>,
) -> Result<BTreeMap<String, UsageRow>, Trouble> {
    let mut messages = bucket.scan(&format!("{hour}.{}.*", tenant.map_or('*', shard)));
    // By key first, since a node that sends meanwhile is read twice.
    let mut latest = HashMap::new();
    while let Some(message) = messages.try_next().await? {
        latest.insert(message.key, message.value);
    }
    let mut sums = BTreeMap::new();
    for value in latest.values() {
        let rows: Vec<UsageRow> =
            serde_json::from_slice(value).map_err(|_| Trouble::damaged("a record of usage"))?;
        for row in rows.into_iter().filter(|row| tenant.is_none_or(|id| id == row.tenant_id)) {
            sums.entry(row.key()).and_modify(|sum: &mut UsageRow| sum.add(&row)).or_insert(row);
        }
    }
    Ok(sums)
}
