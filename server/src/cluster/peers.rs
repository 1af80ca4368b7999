//! Which nodes there are, and questions from one to another.
//!
//! An answer may be larger than a message, so it comes in parts, of which the last is empty.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::{Message, Subscriber};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::nats::{Bucket, Link, Trouble};

/// A node that has not said that it is there for this long is forgotten.
pub(super) const LIFETIME: Duration = Duration::from_secs(600);
/// How old a list of the nodes may be, and how long anyone waits for a new one.
const FRESH: Duration = Duration::from_secs(1);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
const PART_BYTES: usize = 512 << 10;
const MAX_ANSWER_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub name: String,
    /// It belongs to the data folder.
    pub id: String,
}

pub struct Peers {
    link: Link,
    /// That of each node, up to its id.
    subject: String,
    pub(super) bucket: Bucket,
    own: Node,
    /// The others, and when they were last listed.
    known: Mutex<(Arc<[Node]>, Option<Instant>)>,
}

impl Peers {
    pub(super) fn new(link: &Link, subject: String, bucket: Bucket, own: Node) -> Self {
        Self { link: link.clone(), subject, bucket, own, known: Mutex::default() }
    }

    pub async fn enrol(&self) -> Result<(), Trouble> {
        let record = serde_json::json!({"name": self.own.name}).to_string();
        self.bucket.set(&self.own.id, record).await.map(drop)
    }

    pub async fn leave(&self) -> Result<(), Trouble> {
        match self.bucket.get(&self.own.id).await? {
            Some(record) => self.bucket.remove(record.sequence).await,
            None => Ok(()),
        }
    }

    /// The other nodes, or those that were last known if NATS does not tell soon.
    pub async fn others(self: &Arc<Self>) -> Arc<[Node]> {
        let is_stale = {
            let listed = &mut self.known.lock().1;
            listed
                .is_none_or(|when| when.elapsed() >= FRESH)
                .then(|| *listed = Some(Instant::now()))
                .is_some()
        };
        if is_stale {
            let _ = timeout(FRESH, tokio::spawn(self.clone().list())).await;
        }
        self.known.lock().0.clone()
    }

    async fn list(self: Arc<Self>) -> Result<(), Trouble> {
        let (mut records, mut all) = (self.bucket.scan(">"), Vec::new());
        while let Some(record) = records.try_next().await? {
            let value: serde_json::Value =
                serde_json::from_slice(&record.value).unwrap_or_default();
            let name = value["name"].as_str().filter(|_| record.key != self.own.id);
            all.extend(name.map(|name| Node { name: name.to_owned(), id: record.key }));
        }
        all.sort();
        all.dedup();
        self.known.lock().0 = all.into();
        Ok(())
    }

    /// `None` if no whole answer comes.
    pub async fn ask(&self, node: &Node, question: Bytes) -> Option<Vec<u8>> {
        let client = self.link.is_connected().then_some(&self.link.client)?;
        let exchange = async {
            let (inbox, mut answer) = (client.new_inbox(), Vec::new());
            let mut parts = client.subscribe(inbox.clone()).await.ok()?;
            client
                .publish_with_reply(format!("{}{}", self.subject, node.id), inbox, question)
                .await
                .ok()?;
            while answer.len() <= MAX_ANSWER_BYTES {
                // A status says that nobody listens.
                let part = parts.next().await.filter(|part| part.status.is_none())?;
                if part.payload.is_empty() {
                    return Some(answer);
                }
                answer.extend_from_slice(&part.payload);
            }
            None
        };
        timeout(ANSWER_TIMEOUT, exchange).await.ok()?
    }

    /// Those that are put to this node. The subscription outlasts any loss of the connection.
    pub async fn questions(&self) -> anyhow::Result<Subscriber> {
        Ok(self.link.client.subscribe(format!("{}{}", self.subject, self.own.id)).await?)
    }

    /// If it fails, the other node takes this one to be unreachable.
    pub async fn answer(&self, question: Message, answer: &[u8]) {
        let Some(inbox) = question.reply else { return };
        for part in answer.chunks(PART_BYTES).chain([&[][..]]) {
            let _ = self.link.client.publish(inbox.clone(), Bytes::copy_from_slice(part)).await;
        }
    }
}
