//! What each tenant uses in each hour, and how busy each function has been.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::store::{Batch, Table, View, function_key};
use super::{Catalog, Error, Registry, Tenant};
use crate::name::Name;
use crate::time::{DAY, HOUR, Time};

/// A request counts half as much towards how busy its function is after this long.
const HALF_LIFE: Duration = Duration::from_secs(6 * 3600);

/// One tenant's usage that has not been saved yet.
pub struct Meter {
    tenant: Name,
    id: String,
    requests: AtomicU64,
    cpu_ns: AtomicU64,
    bytes_in: AtomicU64,
    bytes_out: AtomicU64,
}

impl Meter {
    pub(super) fn new(tenant: &Name, id: &str) -> Self {
        let [requests, cpu_ns, bytes_in, bytes_out] = Default::default();
        Self { tenant: tenant.clone(), id: id.to_owned(), requests, cpu_ns, bytes_in, bytes_out }
    }

    /// A guest has run to its end.
    pub fn ran(&self, cpu: Duration) {
        self.requests.fetch_add(1, Relaxed);
        self.cpu_ns.fetch_add(u64::try_from(cpu.as_nanos()).unwrap_or(0), Relaxed);
    }

    pub fn received(&self, bytes: u64) {
        self.bytes_in.fetch_add(bytes, Relaxed);
    }

    pub fn sent(&self, bytes: u64) {
        self.bytes_out.fetch_add(bytes, Relaxed);
    }

    fn is_empty(&self) -> bool {
        [&self.requests, &self.bytes_in, &self.bytes_out]
            .iter()
            .all(|count| count.load(Relaxed) == 0)
    }

    fn row(&self, hour: Time) -> UsageRow {
        let (tenant, tenant_id) = (self.tenant.clone(), self.id.clone());
        UsageRow { hour, tenant, tenant_id, requests: 0, cpu_us: 0, bytes_in: 0, bytes_out: 0 }
    }

    fn drain_into(&self, row: &mut UsageRow) {
        let cpu_us = self.cpu_ns.load(Relaxed) / 1000;
        self.cpu_ns.fetch_sub(cpu_us * 1000, Relaxed);
        row.cpu_us += cpu_us;
        row.requests += self.requests.swap(0, Relaxed);
        row.bytes_in += self.bytes_in.swap(0, Relaxed);
        row.bytes_out += self.bytes_out.swap(0, Relaxed);
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct UsageRow {
    /// When the hour began.
    pub(super) hour: Time,
    tenant: Name,
    pub(super) tenant_id: String,
    /// Those that a guest was started for.
    requests: u64,
    cpu_us: u64,
    /// The request bodies that guests read.
    bytes_in: u64,
    /// The response bodies that they sent.
    bytes_out: u64,
}

impl UsageRow {
    pub fn key(&self) -> String {
        format!("{}/{}/{}", self.hour, self.tenant, self.tenant_id)
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.cpu_us += other.cpu_us;
        self.bytes_in += other.bytes_in;
        self.bytes_out += other.bytes_out;
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Activity {
    pub last: Time,
    /// Its requests up to then, each counting for less as it ages.
    requests: f64,
}

impl Activity {
    pub fn weight(&self, now: Time) -> f64 {
        self.requests * 0.5_f64.powf(now.since(self.last).div_duration_f64(HALF_LIFE))
    }
}

pub(super) struct Ledger {
    /// A deleted tenant's stays until its last request has been counted.
    meters: Vec<Arc<Meter>>,
    drained: Instant,
    /// Totals and not increments, so that writing one twice bills nothing twice.
    unsaved: BTreeMap<String, UsageRow>,
}

impl Ledger {
    pub fn new(catalog: &Catalog) -> Self {
        let meters = catalog.tenants.values().map(|tenant| tenant.meter.clone()).collect();
        Self { meters, drained: Instant::now(), unsaved: BTreeMap::new() }
    }

    pub fn watch(&mut self, tenant: &Tenant) {
        self.meters.push(tenant.meter.clone());
    }

    fn drain(&mut self, view: &View, now: Time) -> anyhow::Result<()> {
        // This is called on the hour, give or take a moment, so the middle tells which hour it was.
        let hour = now.minus(self.drained.elapsed() / 2).floor(HOUR);
        for meter in self.meters.iter().filter(|meter| !meter.is_empty()) {
            let (empty, key) = (meter.row(hour), meter.row(hour).key());
            let saved = view.get(Table::Usage, &key)?.unwrap_or(empty);
            meter.drain_into(self.unsaved.entry(key).or_insert(saved));
        }
        self.meters.retain(|meter| Arc::strong_count(meter) > 1 || !meter.is_empty());
        self.drained = Instant::now();
        Ok(())
    }
}

pub(super) fn expire(view: &View, batch: &mut Batch, before: Time) -> anyhow::Result<()> {
    if let Some((_, oldest)) = view.scan::<UsageRow>(Table::Usage, "", None)?.next().transpose()?
        && oldest.hour.plus(HOUR) <= before
    {
        batch.delete(Table::Usage, &oldest.hour.to_string());
    }
    Ok(())
}

impl Registry {
    /// What cannot be written stays in memory for the next try.
    pub async fn save_usage(self: &Arc<Self>) -> Result<(), Error> {
        self.blocking(|registry| {
            let ledger = &mut registry.settled_writer()?.ledger;
            let (view, mut batch, now) = (registry.store.view()?, Batch::default(), Time::now());
            ledger.drain(&view, now)?;
            ledger.unsaved.iter().try_for_each(|(key, row)| batch.put(Table::Usage, key, row))?;
            if batch.is_empty() {
                return Ok(());
            }
            for function in registry.catalog().functions().map(|function| &function.state) {
                if function.requests.load(Relaxed) > 0 {
                    let key = function_key(&function.tenant, &function.name);
                    let earlier = view.get::<Activity>(Table::Activity, &key)?.unwrap_or_default();
                    let requests = earlier.weight(now) + function.requests.swap(0, Relaxed) as f64;
                    batch.put(Table::Activity, key, &Activity { last: now, requests })?;
                }
            }
            drop(view);
            registry.store.write(&batch)?;
            ledger.unsaved.clear();
            Ok(())
        })
        .await
    }

    /// The first `count` rows after the key `after` whose hours begin within `hours`, of one tenant
    /// or of all.
    pub async fn usage(
        self: &Arc<Self>,
        tenant: Option<&Tenant>,
        hours: std::ops::Range<Time>,
        after: String,
        count: usize,
    ) -> Result<Vec<UsageRow>, Error> {
        // Only an operator's call is worth a write. If that fails, what was saved can still be read.
        if tenant.is_none() {
            let _ = self.save_usage().await;
        }
        if let Some(replica) = &self.replica {
            replica.send_usage(self).await?;
            let oldest = Time::now().minus(DAY * self.config.retention.usage_days).floor(HOUR);
            let (id, hours) =
                (tenant.map(|tenant| &*tenant.record.id), hours.start.max(oldest)..hours.end);
            return Ok(replica.usage(id, hours, &after, count).await?);
        }
        let tenant = tenant.map(|tenant| (tenant.meter.clone(), tenant.record.created));
        self.read(move |view| {
            let after = after.max(hours.start.to_string());
            let within = |row: &anyhow::Result<UsageRow>| {
                row.as_ref().map_or(true, |row| row.hour < hours.end)
            };
            let Some((meter, created)) = tenant else {
                let rows = view.scan(Table::Usage, "", Some(&after))?.map(|row| Ok(row?.1));
                return rows.take_while(within).take(count).collect();
            };
            let each_hour = std::iter::successors(Some(created.floor(HOUR).minus(HOUR)), |hour| {
                Some(hour.plus(HOUR))
            });
            let keys =
                each_hour.take_while(|hour| *hour <= Time::now()).map(|hour| meter.row(hour).key());
            let rows = keys
                .filter(|key| *key > after)
                .filter_map(|key| view.get(Table::Usage, &key).transpose());
            rows.take_while(within).take(count).collect()
        })
        .await
    }
}
