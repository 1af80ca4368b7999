//! What only one node knows, and how any other asks it. A single server asks only itself.

use std::sync::Arc;
use std::time::Duration;

use async_nats::Message;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{Admin, Phase};
use crate::backends::BackendId;
use crate::cluster::{Node, Peers};
use crate::name::Name;
use crate::telemetry::stats::{self, Figures, Recent};
use crate::telemetry::{Excerpt, RequestId};
use crate::time::Time;

/// How many nodes one call asks at once, and how many questions a node answers at once.
const AT_ONCE: usize = 32;
/// How often a node says that it is there, and how soon it tries again if that fails.
const ENROL_PERIOD: Duration = Duration::from_secs(20);
const ENROL_RETRY: Duration = Duration::from_secs(1);

/// The node that asks has checked its caller's rights. A tenant is named with its id, which no later one has.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Question {
    /// Gives a [`Status`].
    Status,
    /// Gives [`stats::Tallies`].
    Stats { tenant: Option<(Name, String)> },
    /// Gives a [`crate::registry::Progress`].
    Rollout { tenant: Name, function: Name, position: Option<u64> },
    /// Gives log entries.
    Log { tenant: (Name, String), function: Name, excerpt: Excerpt, request: Option<RequestId> },
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = NodeStatus)]
pub(super) struct Status {
    pub phase: Phase,
    /// Berth's.
    version: String,
    started: Time,
    workers: usize,
    /// Those that work there.
    backends: Vec<String>,
    /// The number of the last of the cluster's changes that it has. Null for a single server.
    change: Option<u64>,
    /// Why it cannot take in changes, or make them.
    trouble: Option<String>,
    /// The ids of its secrets keys.
    pub keys: Vec<String>,
    /// Of all its requests in the last minute.
    figures: Figures,
}

impl Admin {
    async fn answer(&self, question: &Question) -> Option<Value> {
        let registry = &self.registry;
        let tenant = |(name, id): &(Name, String)| {
            registry.tenant(name).ok().filter(|found| found.record.id == *id)
        };
        Some(match question {
            Question::Status => {
                let keys = registry.key_ids().await.ok()?;
                let usable = BackendId::all().filter(|&id| self.backends.get(id).is_ok());
                json!(Status {
                    phase: *self.phase.lock(),
                    version: env!("CARGO_PKG_VERSION").into(),
                    started: self.started,
                    workers: self.workers.len(),
                    backends: usable.map(|id| id.name().into()).collect(),
                    change: registry.position(),
                    trouble: registry.cluster().and_then(|cluster| cluster.trouble()),
                    keys,
                    figures: Recent::now(&self.recorder).overall(),
                })
            }
            Question::Stats { tenant: None } => json!(stats::tally(&self.recorder, None)),
            Question::Stats { tenant: Some(named) } => {
                json!(stats::tally(&self.recorder, Some(&tenant(named)?.name)))
            }
            Question::Rollout { tenant, function, position } => {
                json!(registry.progress(tenant, function, *position))
            }
            Question::Log { tenant: named, function, excerpt, request } => {
                let function = tenant(named)?.functions.get(function)?.clone();
                json!(function.state.log.read_timed(*excerpt, *request))
            }
        })
    }

    /// Each node's answer as it comes, or `None` if it gives none.
    pub(super) async fn ask_all<T: DeserializeOwned + Send>(
        self: &Arc<Self>,
        question: impl Fn(&Node) -> Question,
    ) -> impl Stream<Item = (Node, Option<T>)> + Send + Unpin {
        let mut all = vec![(self.registry.node(), None)];
        if let Some(cluster) = self.registry.cluster() {
            let others = cluster.peers.others().await;
            all.extend(others.iter().map(|node| (node.clone(), Some(cluster.peers.clone()))));
        }
        let asking =
            all.into_iter().map(|(node, peers)| self.clone().ask(question(&node), node, peers));
        stream::iter(Vec::from_iter(asking)).buffer_unordered(AT_ONCE)
    }

    async fn ask<T: DeserializeOwned>(
        self: Arc<Self>,
        question: Question,
        node: Node,
        peers: Option<Arc<Peers>>,
    ) -> (Node, Option<T>) {
        let answer = match peers {
            Some(peers) => (peers.ask(&node, json!(question).to_string().into()).await)
                .and_then(|answer| serde_json::from_slice(&answer).ok()),
            None => {
                self.answer(&question).await.and_then(|answer| serde_json::from_value(answer).ok())
            }
        };
        (node, answer)
    }
}

async fn reply(admin: Arc<Admin>, peers: Arc<Peers>, message: Message) {
    // A newer node may ask what this one does not know.
    let answer = match serde_json::from_slice(&message.payload) {
        Ok(question) => admin.answer(&question).await,
        Err(_) => None,
    };
    peers.answer(message, json!(answer).to_string().as_bytes()).await;
}

/// Has a node of a cluster answer the others, and keeps it on their lists, until the result is dropped.
pub async fn attend(admin: Arc<Admin>) -> anyhow::Result<()> {
    let Some(peers) = admin.registry.cluster().map(|cluster| cluster.peers.clone()) else {
        return Ok(());
    };
    let (questions, own) = (peers.questions().await?, peers.clone());
    let answering = questions
        .for_each_concurrent(AT_ONCE, move |message| reply(admin.clone(), own.clone(), message));
    let enrolling = async move {
        loop {
            let pause = if peers.enrol().await.is_ok() { ENROL_PERIOD } else { ENROL_RETRY };
            tokio::time::sleep(pause).await;
        }
    };
    tokio::join!(answering.boxed(), enrolling).1
}
