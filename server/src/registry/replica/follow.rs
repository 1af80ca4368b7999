//! Takes in the changes that other nodes have made.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use async_nats::Subscriber;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use tokio::time::timeout;

use super::{Replica, Turn};
use crate::cluster::Position;
use crate::cluster::nats::Trouble;
use crate::registry::catalog::Reader;
use crate::registry::records::{FunctionRecord, Kept};
use crate::registry::store::{Batch, Table, node};
use crate::registry::{Catalog, Error, Function, Registry};

/// How often a node looks at the log though it has heard of no change.
const PERIOD: Duration = Duration::from_secs(2);
/// How long an admin call waits for the changes that came before it.
const CALL_PATIENCE: Duration = Duration::from_secs(2);

impl Replica {
    /// Runs for as long as the server does.
    pub(super) async fn follow(self: Arc<Self>, registry: Arc<Registry>, mut news: Subscriber) {
        loop {
            let period = if self.cluster.trouble().is_some() { PERIOD / 4 } else { PERIOD };
            if let Ok(None) = timeout(period, news.next()).await {
                tokio::time::sleep(period).await;
            }
            while let Some(Some(_)) = news.next().now_or_never() {}
            self.clone().look(registry.clone()).await;
        }
    }

    /// Catches up, unless a look that begins later does so first.
    pub(super) async fn look(self: Arc<Self>, registry: Arc<Registry>) {
        let asked = Instant::now();
        let turn = &mut *self.turn.lock().await;
        if turn.looked < Some(asked) {
            let _ = self.catch_up(&registry, turn).await;
        }
    }

    pub(super) async fn catch_up(
        self: &Arc<Self>,
        registry: &Arc<Registry>,
        turn: &mut Turn,
    ) -> Result<(), Trouble> {
        let began = Instant::now();
        let outcome = self.take_in(registry, turn).await.map_err(|error| match error.downcast() {
            Ok(trouble) => trouble,
            Err(other) => Trouble::Own(format!("{other:#}")),
        });
        turn.looked = Some(began);
        self.cluster.report(outcome.clone().err());
        outcome
    }

    async fn take_in(
        self: &Arc<Self>,
        registry: &Arc<Registry>,
        turn: &mut Turn,
    ) -> anyhow::Result<()> {
        let Some(update) = self.cluster.log.since(&turn.position).await? else { return Ok(()) };
        let read = move |registry: &Registry| {
            let mut batch = Batch::default();
            for text in &update.batches {
                batch.append(serde_json::from_slice(text).context("a change is damaged")?);
            }
            // A folder with secrets that it cannot open would not start again.
            if let Some(Value::String(id)) = batch.leaves(Table::Meta)?.get(node::KEY) {
                registry.writer.lock().keys.preferring(id)?;
            }
            let functions = batch.leaves::<FunctionRecord>(Table::Functions)?;
            let digests = functions
                .values()
                .flat_map(|record| record.versions.values())
                .flat_map(Kept::digests);
            let missing: HashSet<_> =
                digests.filter(|&digest| !registry.artifacts.has(digest)).collect();
            Ok((missing, batch))
        };
        let (missing, batch) = registry.blocking(read).await?;
        // These come first, so that whatever the node has heard of it can serve with no NATS.
        for digest in missing {
            match self.fetch(registry, digest).await {
                Err(error) if matches!(error.downcast_ref(), Some(Trouble::Unreachable(_))) => {
                    return Err(error);
                }
                // A full disk must not hold up a revocation. Whatever needs the artifact tries again.
                Err(error) => tracing::error!(
                    artifact = digest.hex(),
                    error = format!("{error:#}"),
                    "cannot fetch"
                ),
                Ok(()) => {}
            }
        }
        let position = update.position.clone();
        let uncompiled =
            registry.blocking(move |registry| registry.adopt(batch, &position)).await?;
        self.advance(turn, update.position);
        uncompiled.iter().for_each(|function| self.roll_out(registry, function));
        Ok(())
    }
}

impl Registry {
    /// Stores and publishes what `batch` changes. Gives the functions that need compiling.
    fn adopt(&self, mut batch: Batch, position: &Position) -> Result<Vec<Arc<Function>>, Error> {
        let writer = &mut *self.writer.lock();
        batch.put(Table::Meta, node::POSITION, position)?;
        self.store.write(&batch)?;
        let (view, mut catalog) = (self.store.view()?, Catalog::clone(&self.catalog()));
        let is_compiled = |code: &_| self.is_compiled(code) == Ok(true);
        let mut reader = Reader::new(&view, &writer.keys, &is_compiled);
        reader.after(&mut catalog, &batch)?;
        let Reader { tenants, replaced, uncompiled, .. } = reader;
        self.publish(writer, catalog, &tenants);
        let versions = replaced.iter().flat_map(|function| function.record.versions.values());
        self.remove_unused(writer, versions.flat_map(Kept::digests).collect());
        Ok(uncompiled)
    }

    /// Has this node see every change that any has answered, unless it is cut off or that takes long.
    pub async fn catch_up(self: &Arc<Self>) {
        if let Some(replica) =
            self.replica.as_ref().filter(|replica| replica.cluster.trouble().is_none())
        {
            let _ = timeout(CALL_PATIENCE, self.control.spawn(replica.clone().look(self.clone())))
                .await;
        }
    }
}
