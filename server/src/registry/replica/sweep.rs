//! The nodes take turns to remove from NATS what nobody needs, and to put back artifacts that it has lost.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::commit::text;
use super::{Replica, artifacts, usage};
use crate::cluster::nats::{Bucket, Trouble};
use crate::kv::forget_deletions;
use crate::registry::store::Batch;
use crate::registry::upkeep::digests;
use crate::registry::{Registry, audit};
use crate::time::{DAY, Time};

impl Replica {
    /// Runs for as long as the server does. Being cut off is logged elsewhere.
    pub(super) async fn keep_tidy(self: Arc<Self>, registry: Arc<Registry>) {
        let period = registry.config.nats.sweep_period();
        loop {
            let next = Time::now().floor(period).plus(period);
            tokio::time::sleep(next.since(Time::now())).await;
            if self.cluster.check().is_ok()
                && let Ok(true) = self.cluster.claims.is_first("sweep", next).await
                && let Err(error) = self.sweep(&registry).await
            {
                tracing::warn!(error = format!("{error:#}"), "cannot sweep the cluster's buckets");
            }
        }
    }

    async fn sweep(self: &Arc<Self>, registry: &Arc<Registry>) -> anyhow::Result<()> {
        let grace = registry.config.nats.grace();
        let (cluster, retention) = (&self.cluster, &registry.config.retention);
        // These come first, so that whatever needs one of them is in the catalog unless it is gone.
        let (objects, owners) =
            (cluster.artifacts.all().await?, cluster.tenants_with_data().await?);
        self.expire_audit(registry).await?;
        let catalog = registry.catalog.load_full();
        let mut needed: HashSet<_> = digests(&catalog).collect();
        let living: HashSet<_> =
            catalog.tenants.values().map(|tenant| tenant.record.id.clone()).collect();
        drop(catalog);

        for id in owners {
            // One bucket that has no leader, or has just gone, must not keep the rest from being swept.
            let _ = tidy_data(&cluster.data_of(&id), living.contains(&id), grace).await;
        }
        let unused = objects.iter().filter(|object| !needed.contains(&object.digest));
        for object in unused
            .filter(|object| Time::cautious().since(object.written) >= grace)
            .collect::<Vec<_>>()
        {
            cluster.artifacts.remove(object).await?;
        }
        cluster.artifacts.sweep(grace).await?;
        objects.iter().for_each(|object| _ = needed.remove(&object.digest));
        for digest in needed {
            if cluster.artifacts.find(digest).await?.is_none()
                && let Ok(file) = registry.stored_artifact(digest).await
            {
                artifacts::upload(cluster, digest, file).await?;
            }
        }
        let oldest = usage::words(Time::cautious().minus(DAY * retention.usage_days));
        Ok(cluster.usage.trim(|record| record.key < oldest).await?)
    }

    /// It also catches up.
    async fn expire_audit(self: &Arc<Self>, registry: &Arc<Registry>) -> anyhow::Result<()> {
        let turn = &mut *self.turn.lock().await;
        self.catch_up(registry, turn).await?;
        let (before, mut batch) =
            (Time::cautious().minus(DAY * registry.config.retention.audit_days), Batch::default());
        let batch = registry
            .read(move |view| audit::expire(view, &mut batch, before).map(|()| batch))
            .await?;
        if !batch.is_empty() {
            self.append(registry, turn, text(&batch)?).await?;
        }
        Ok(())
    }
}

async fn tidy_data(bucket: &Bucket, has_tenant: bool, grace: Duration) -> Result<(), Trouble> {
    if has_tenant {
        return forget_deletions(bucket, grace).await;
    }
    // A new leader can be behind for a moment, and so hide a tenant that has just been made.
    match bucket.at(bucket.state().await?.last).await? {
        Some(last) if Time::cautious().since(last.written) >= grace => bucket.destroy().await,
        _ => Ok(()),
    }
}
