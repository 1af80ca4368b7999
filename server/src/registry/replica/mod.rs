//! In a cluster, the store is a copy of the log in NATS, and the artifacts are copies too. So a node reads
//! and serves as a single server does, with or without NATS.
//!
//! ```text
//! a change here   catch up ──▶ draft ──▶ append to the log ──▶ store ──▶ publish
//!                     ▲──────── another node's came first ──┘
//! one elsewhere   read the log ──▶ fetch its artifacts ──▶ store ──▶ publish ──▶ compile
//! ```

mod artifacts;
mod commit;
mod follow;
mod import;
mod rollout;
mod sweep;
mod usage;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::sync::{Mutex, MutexGuard, Semaphore};
use tokio::time::timeout;

pub use self::import::import;
pub use self::rollout::{Progress, Stage};
use super::records::random_id;
use super::store::{Batch, Store, Table, node};
use super::{Keyring, Registry, audit};
use crate::cluster::{Cluster, Node, Position};
use crate::config::Config;

/// How long a node that has records waits for newer ones before it serves, and for NATS before it stops.
const COURTESY: Duration = Duration::from_secs(2);

pub struct Replica {
    pub cluster: Arc<Cluster>,
    node: Node,
    /// Held from reading the log until the catalog agrees with it.
    turn: Mutex<Turn>,
    /// That of the position, for those who cannot wait for a turn.
    number: AtomicU64,
    /// Whether it began with an empty folder.
    is_new: bool,
    rollouts: Semaphore,
    sent: Mutex<usage::Sent>,
}

pub struct Turn {
    /// It moves only once the store and the catalog have. Until then the same writes may be made again.
    position: Position,
    /// When the last look at the log began.
    looked: Option<Instant>,
}

/// It names the folder's usage in NATS, so it lasts as long as the folder does.
fn own_node(config: &Config, store: &Store) -> Result<Node> {
    let known = store.view()?.get(Table::Meta, node::ID)?;
    let (id, mut batch) = (known.clone().unwrap_or_else(random_id), Batch::default());
    if known.is_none() {
        batch.put(Table::Meta, node::ID, &id).and_then(|()| store.write(&batch))?;
    }
    Ok(Node { name: config.nats.node_name(), id })
}

impl Replica {
    /// `None` for a single server.
    pub(super) async fn open(
        config: &Config,
        store: &Store,
        keys: &Keyring,
    ) -> Result<Option<Arc<Self>>> {
        let (view, data) = (store.view()?, config.data.display());
        let position: Option<Position> = view.get(Table::Meta, node::POSITION)?;
        if config.nats.url.is_none() {
            ensure!(
                position.is_none(),
                "{data} belongs to a node of a cluster; give --nats, or make a single server of a backup with `berth restore`"
            );
            return Ok(None);
        }
        ensure!(
            position.is_some() || audit::sequence(&view)? == 0,
            "{data} has a single server's data; move it into the cluster with `berth cluster import`, or use an empty folder"
        );
        keys.check_given()?;
        view.get::<String>(Table::Meta, node::KEY)?.map(|id| keys.preferring(&id)).transpose()?;
        drop(view);

        let (node, is_new, position) =
            (own_node(config, store)?, position.is_none(), position.unwrap_or_default());
        Ok(Some(Arc::new(Self {
            cluster: Cluster::connect(&config.nats, node.clone(), is_new).await?,
            node,
            number: position.number.into(),
            turn: Mutex::new(Turn { position, looked: None }),
            is_new,
            rollouts: Semaphore::new(rollout::MAX_ROLLOUTS),
            sent: Mutex::default(),
        })))
    }

    /// A new node must have caught up before it serves. Any other only tries to.
    pub(super) async fn start(self: &Arc<Self>, registry: &Arc<Registry>) -> Result<()> {
        let news = self.cluster.news().await?;
        if self.is_new {
            self.cluster.provide().await?;
            self.found(registry).await.context("cannot join the cluster")?;
        } else {
            let _ = timeout(COURTESY, tokio::spawn(self.clone().look(registry.clone()))).await;
        }
        tokio::spawn(self.clone().follow(registry.clone(), news));
        tokio::spawn(self.clone().keep_tidy(registry.clone()));
        Ok(())
    }

    /// While the result lives, no change is made here.
    pub(super) async fn pause(&self) -> MutexGuard<'_, Turn> {
        self.turn.lock().await
    }

    fn advance(&self, turn: &mut Turn, position: Position) {
        self.number.store(position.number, Relaxed);
        turn.position = position;
    }
}

impl Registry {
    /// A single server is the one node that it knows of.
    pub fn node(&self) -> Node {
        let alone = || Node { name: self.config.nats.node_name(), id: String::new() };
        self.replica.as_ref().map_or_else(alone, |replica| replica.node.clone())
    }

    /// The number of the last change in its cluster's log that this node has.
    pub fn position(&self) -> Option<u64> {
        self.replica.as_ref().map(|replica| replica.number.load(Relaxed))
    }

    pub fn has_just_joined(&self) -> bool {
        self.replica.as_ref().is_some_and(|replica| replica.is_new)
    }

    /// Tells the cluster what this node has used, and that it has gone, if that can be done soon.
    pub async fn leave(self: &Arc<Self>) {
        if let Some(replica) = &self.replica {
            let both =
                async { tokio::join!(replica.send_usage(self), replica.cluster.peers.leave()) };
            let _ = timeout(COURTESY, both).await;
        }
    }
}
