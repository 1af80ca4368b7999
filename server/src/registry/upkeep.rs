//! The work that no call asks for: saving usage, evicting code, closing idle connections, and removing what nothing needs.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::OptionFuture;
use serde_json::json;

use super::audit::{self, Event};
use super::change::Writer;
use super::code::Source;
use super::records::Kept;
use super::store::Batch;
use super::{Actor, Catalog, Digest, Error, Registry, backup, usage};
use crate::backends::BackendId;
use crate::kv::{self, Kv};
use crate::time::{DAY, Time};

/// The most usage that a crash loses. It divides an hour.
const SAVE_PERIOD: Duration = Duration::from_secs(10);
const SWEEP_PERIOD: Duration = Duration::from_secs(600);

pub(super) fn digests(catalog: &Catalog) -> impl Iterator<Item = Digest> {
    catalog
        .functions()
        .flat_map(|function| function.record.versions.values())
        .flat_map(Kept::digests)
}

impl Registry {
    /// Runs for as long as the server does.
    pub async fn upkeep(self: Arc<Self>) {
        let report = |result: Result<(), Error>| {
            result.unwrap_or_else(|error| {
                tracing::warn!(error = error.to_string(), "upkeep failed, and will be tried again")
            });
        };
        let period = if self.config.code.idle_s < SAVE_PERIOD.as_secs() {
            Duration::from_secs(1)
        } else {
            SAVE_PERIOD
        };
        report(self.sweeping(|registry| registry.sweep_artifacts().and(registry.sweep_kv())).await);
        let mut swept = Instant::now();
        loop {
            let now = Time::now();
            tokio::time::sleep(now.floor(period).plus(period).since(now)).await;
            report(self.save_usage().await);
            self.offer_usage();
            report(
                self.blocking(|registry| {
                    registry.resident.evict_idle();
                    berth_system::files::discard_left_over();
                    registry.catalog().tenants.values().for_each(|tenant| tenant.share.sweep());
                    Ok(())
                })
                .await,
            );
            if swept.elapsed() >= SWEEP_PERIOD {
                swept = Instant::now();
                report(self.sweeping(Self::sweep).await);
            }
        }
    }

    /// A node has an artifact before it has the records that need it, so no sweep may come between the two.
    async fn sweeping(
        self: &Arc<Self>,
        sweep: fn(&Self) -> anyhow::Result<()>,
    ) -> Result<(), Error> {
        let _turn = OptionFuture::from(self.replica.as_ref().map(|replica| replica.pause())).await;
        self.blocking(move |registry| Ok(sweep(registry)?)).await
    }

    /// Writes a backup of this moment to `output`, while changes go on.
    pub async fn backup(
        self: &Arc<Self>,
        actor: &Actor,
        output: impl Write + Send + 'static,
    ) -> Result<(), Error> {
        // A full disk is no reason not to take a backup, though neither of these can then be written.
        let _ = self.save_usage().await;
        if let Some(replica) = &self.replica {
            replica.send_usage(self).await?;
        }
        let _ = self.commit(actor, |_| Ok(((), Event::of_server("backup", json!({}))))).await;
        self.blocking(|registry| {
            registry.writer.lock().backups += 1;
            let written = registry.store.view().and_then(|view| {
                let kv: backup::Entries<'_> = match &registry.kv {
                    Kv::Local(kv) => {
                        let snapshot = kv.snapshot()?;
                        Box::new(move |visit| snapshot.each(visit))
                    }
                    Kv::Shared(cluster) => Box::new(|visit| kv::export(cluster, visit)),
                };
                let usage =
                    registry.replica.as_ref().map(|replica| replica.all_usage(&registry.config));
                backup::write(view, usage, kv, &registry.artifacts, output)
            });
            registry.writer.lock().backups -= 1;
            Ok(written?)
        })
        .await
    }

    /// Removes those of `candidates` that no version has, with their code. A sweep gets what this cannot.
    pub(super) fn remove_unused(&self, writer: &Writer, mut candidates: HashSet<Digest>) {
        if candidates.is_empty() || writer.backups > 0 {
            return;
        }
        for digest in digests(&self.catalog()) {
            if candidates.remove(&digest) && candidates.is_empty() {
                return;
            }
        }
        for digest in candidates {
            let _ = fs::remove_file(self.artifacts.path(digest));
            self.cache_names(digest).for_each(|name| self.cache.remove(&name));
        }
    }

    fn cache_names(&self, digest: Digest) -> impl Iterator<Item = String> {
        BackendId::all().filter_map(move |backend| {
            Some(self.cache_key(Source { digest, backend, assets: None }).ok()?.to_string())
        })
    }

    /// Removes what a crash left between storing an artifact and committing its version.
    fn sweep_artifacts(&self) -> anyhow::Result<()> {
        let files = fs::read_dir(self.artifacts.0.artifacts())?;
        let found =
            files.filter_map(|file| file.ok()?.file_name().to_str()?.parse().ok()).collect();
        self.remove_unused(&*self.settled_writer()?, found);
        Ok(())
    }

    /// Purges what deleted tenants have left, through a crash or through guests that outlived them.
    fn sweep_kv(&self) -> anyhow::Result<()> {
        let Kv::Local(kv) = &self.kv else { return Ok(()) };
        // In this order, so that a tenant that has written anything is in the catalog unless it is gone.
        let (stored, _writer) = (kv.snapshot()?.usage()?, self.settled_writer()?);
        let catalog = self.catalog();
        let living: HashSet<_> = catalog.tenants.values().map(|tenant| &tenant.record.id).collect();
        stored.iter().filter(|(id, _)| !living.contains(id)).for_each(|(id, _)| self.kv.purge(id));
        Ok(())
    }

    fn sweep(&self) -> anyhow::Result<()> {
        self.sweep_artifacts()?;
        self.sweep_kv()?;
        let cached = self.cache.entries()?;
        let wanted: HashSet<_> = digests(&self.catalog()).collect();
        let wanted: HashSet<_> =
            wanted.into_iter().flat_map(|digest| self.cache_names(digest)).collect();
        cached
            .iter()
            .filter(|name| !wanted.contains(*name))
            .for_each(|name| self.cache.remove(name));

        let _writer = self.settled_writer()?;
        let (view, mut batch, retention) =
            (self.store.view()?, Batch::default(), &self.config.retention);
        // In a cluster that is a change for all nodes.
        if self.replica.is_none() {
            audit::expire(&view, &mut batch, Time::cautious().minus(DAY * retention.audit_days))?;
        }
        usage::expire(&view, &mut batch, Time::cautious().minus(DAY * retention.usage_days))?;
        drop(view);
        if batch.is_empty() { Ok(()) } else { self.store.write(&batch) }
    }
}
