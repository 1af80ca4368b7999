//! Makes a change for the whole cluster.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Replica, Turn};
use crate::cluster::Position;
use crate::registry::change::{Change, Drafted};
use crate::registry::store::{Batch, Table, node};
use crate::registry::{Actor, Error, Registry};

/// A change gives up when other nodes' have come first for this long.
const PATIENCE: Duration = Duration::from_secs(15);
/// It waits for a random time after each of those, up to this.
const MAX_PAUSE_MS: u64 = 10;

pub(super) fn text(batch: &Batch) -> anyhow::Result<String> {
    Ok(serde_json::to_string(batch)?)
}

impl Replica {
    pub(in crate::registry) async fn commit<T: Send + 'static>(
        self: Arc<Self>,
        registry: Arc<Registry>,
        actor: Actor,
        change: impl Change<T> + Send + Sync + 'static,
    ) -> Result<T, Error> {
        self.cluster.check()?;
        let turn = &mut *self.turn.lock().await;
        let (began, change) = (Instant::now(), Arc::new(change));
        while began.elapsed() < PATIENCE {
            self.cluster.check()?;
            self.catch_up(&registry, turn).await?;
            let (caller, change) = (actor.clone(), change.clone());
            let draft = move |registry: &Registry| {
                registry.draft(&mut registry.writer.lock(), &caller, &*change)
            };
            let (result, drafted) = registry.blocking(draft).await?;
            let Some(position) = self.append(&registry, turn, text(&drafted.batch)?).await? else {
                tokio::time::sleep(Duration::from_millis(rand::random_range(0..MAX_PAUSE_MS)))
                    .await;
                continue;
            };
            drafted.event.log(&actor);
            let stored = position.clone();
            match registry.blocking(move |registry| registry.keep_own(drafted, &stored)).await {
                Ok(()) => self.advance(turn, position),
                // It is durable, and the next look takes it in as if it were another node's.
                Err(error) => tracing::error!(
                    error = error.to_string(),
                    "cannot store a change that the cluster has made"
                ),
            }
            return Ok(result);
        }
        Err(Error::Busy("other nodes keep making changes first; try again".into()))
    }

    /// `None` if another node's came first.
    pub(super) async fn append(
        &self,
        registry: &Arc<Registry>,
        turn: &Turn,
        writes: String,
    ) -> Result<Option<Position>, Error> {
        let is_checkpoint = turn.position.number.is_multiple_of(registry.config.nats.checkpoint);
        let records = registry
            .read(move |view| is_checkpoint.then(|| text(&Batch::of_shared(view)?)).transpose());
        let made = self.cluster.log.append(&turn.position, records.await?, writes).await?;
        if made.is_some() {
            self.cluster.announce().await;
        }
        if made.is_some() && is_checkpoint {
            // Up to the checkpoint before, which a node may be reading. The next gets whatever this leaves.
            let (cluster, before) = (self.cluster.clone(), turn.position.clone());
            self.cluster.runtime.spawn(async move { cluster.log.trim(&before).await });
        }
        Ok(made)
    }

    /// Joins the cluster. The first node of all begins the log, with the id of its key.
    pub(super) async fn found(self: &Arc<Self>, registry: &Arc<Registry>) -> anyhow::Result<()> {
        let turn = &mut *self.turn.lock().await;
        self.catch_up(registry, turn).await?;
        if turn.position.number == 0 {
            let mut batch = Batch::default();
            batch.put(Table::Meta, node::KEY, &registry.key_ids().await?.first())?;
            self.append(registry, turn, text(&batch)?).await?;
            self.catch_up(registry, turn).await?;
        }
        Ok(())
    }
}

impl Registry {
    fn keep_own(&self, drafted: Drafted, position: &Position) -> Result<(), Error> {
        let Drafted { mut batch, catalog, event, loose, arrivals, .. } = drafted;
        let writer = &mut *self.writer.lock();
        arrivals.iter().try_for_each(|staged| self.artifacts.keep(staged))?;
        batch.put(Table::Meta, node::POSITION, position)?;
        self.store.write(&batch)?;
        self.publish_own(writer, catalog, &event);
        self.remove_unused(writer, loose);
        Ok(())
    }
}
