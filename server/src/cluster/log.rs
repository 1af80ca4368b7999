//! The changes to the registry, in the one order that all nodes agree on. `docs/cluster.md` has the format.
//!
//! JetStream cannot write two keys at once, so a change is one message, and its number is its sequence number
//! in the bucket. Now and then one also brings all the records as they were before it, and older ones then go.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::TryStreamExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::nats::{Bucket, Record, Trouble, When};
use crate::registry::records::random_id;

const FORMAT: u64 = 1;
/// Every node reads the last change each time that it looks, so that is kept small.
const INLINE_BYTES: usize = 32 << 10;
const PART_BYTES: usize = 512 << 10;
/// A server that has just become the leader can be behind for a moment. After this long, NATS has lost changes.
const LOSS_AFTER: Duration = Duration::from_secs(30);

const EMPTY: &str = "NATS has none of this cluster's data. If that is lost, fill it from one node with `berth cluster import`";

/// A place in the log. The default is before its start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The id of the first change, which tells one cluster from another.
    history: String,
    pub number: u64,
    id: String,
    /// The number of the last change that brought all the records.
    base: u64,
}

#[derive(Serialize, Deserialize)]
struct Change {
    format: u64,
    #[serde(flatten)]
    position: Position,
    /// The id of the change before.
    parent: String,
    records: Option<Text>,
    writes: Text,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Text {
    Whole(String),
    Parts { key: String, count: usize },
}

/// What takes a node to `position`: batches of writes, in order.
pub struct Update {
    pub position: Position,
    pub batches: Vec<Bytes>,
}

pub struct Log {
    pub(super) changes: Bucket,
    pub(super) parts: Bucket,
    behind_since: Mutex<Option<Instant>>,
}

impl Log {
    pub(super) fn new(changes: Bucket, parts: Bucket) -> Self {
        Self { changes, parts, behind_since: Mutex::default() }
    }

    pub async fn is_empty(&self) -> Result<bool, Trouble> {
        Ok(self.changes.state().await?.last == 0)
    }

    /// `None` if nothing has changed.
    pub async fn since(&self, from: &Position) -> Result<Option<Update>, Trouble> {
        let state = match self.changes.state().await {
            Err(Trouble::NoBucket) => Default::default(),
            state => state?,
        };
        if state.last == 0 {
            return if from.number == 0 { Ok(None) } else { Err(Trouble::Unusable(EMPTY.into())) };
        }
        let head = self.change(state.last).await?.position;
        if from.number > 0 && head.history != from.history {
            return Err(Trouble::Unusable(
                "NATS has another cluster's data than this node. Check nats.url and nats.cluster, or to join that one, \
                 start with an empty data folder"
                    .into(),
            ));
        }
        self.check_not_behind(&head, from)?;
        if head == *from {
            return Ok(None);
        }
        let follows = (state.first..=head.number).contains(&(from.number + 1))
            && from.number > 0
            && self.change(from.number + 1).await?.parent == from.id;
        let (first, mut batches) = (if follows { from.number + 1 } else { head.base }, Vec::new());
        for number in first..=head.number {
            let Change { records, writes, .. } = self.change(number).await?;
            if number == first && !follows {
                batches.push(
                    self.read(records.ok_or_else(|| Trouble::damaged("a checkpoint"))?).await?,
                );
            }
            batches.push(self.read(writes).await?);
        }
        Ok(Some(Update { position: head, batches }))
    }

    fn check_not_behind(&self, head: &Position, from: &Position) -> Result<(), Trouble> {
        let mut since = self.behind_since.lock();
        if head.number >= from.number {
            *since = None;
        } else if since.get_or_insert_with(Instant::now).elapsed() < LOSS_AFTER {
            return Err(Trouble::Unusable("NATS has fewer changes than this node".into()));
        } else {
            tracing::error!(
                had = from.number,
                has = head.number,
                "NATS has lost changes, which this node now undoes"
            );
        }
        Ok(())
    }

    async fn change(&self, number: u64) -> Result<Change, Trouble> {
        #[derive(Deserialize)]
        struct Format {
            format: u64,
        }
        let what = format!("change {number}");
        let value = self.changes.at(number).await?.ok_or_else(|| Trouble::damaged(&what))?.value;
        match serde_json::from_slice(&value) {
            Ok(Format { format }) if format != FORMAT => Err(Trouble::Unusable(format!(
                "{what} has format {format}, but this Berth reads format {FORMAT}; upgrade this node"
            ))),
            _ => (serde_json::from_slice(&value).ok())
                .filter(|change: &Change| change.position.number == number)
                .ok_or_else(|| Trouble::damaged(&what)),
        }
    }

    async fn read(&self, text: Text) -> Result<Bytes, Trouble> {
        let (key, count) = match text {
            Text::Whole(text) => return Ok(text.into()),
            Text::Parts { key, count } => (key, count),
        };
        let mut whole = Vec::new();
        for index in 0..count {
            let part = self.parts.get(&format!("{key}.{index}")).await?;
            whole.extend_from_slice(
                &part.ok_or_else(|| Trouble::damaged("a part of a change"))?.value,
            );
        }
        Ok(whole.into())
    }

    async fn write(&self, number: u64, text: String) -> Result<Text, Trouble> {
        if text.len() <= INLINE_BYTES {
            return Ok(Text::Whole(text));
        }
        let (key, parts) =
            (format!("{number}.{}", random_id()), text.as_bytes().chunks(PART_BYTES));
        let count = parts.len();
        for (index, part) in parts.enumerate() {
            self.parts.set(&format!("{key}.{index}"), part.to_vec()).await.map_err(|trouble| {
                match trouble {
                    // No change refers to it yet.
                    Trouble::InDoubt => Trouble::Unreachable(trouble.to_string()),
                    other => other,
                }
            })?;
        }
        Ok(Text::Parts { key, count })
    }

    /// Adds a change, unless another has come `after` first. The first of all must bring `records`.
    pub async fn append(
        &self,
        after: &Position,
        records: Option<String>,
        writes: String,
    ) -> Result<Option<Position>, Trouble> {
        let (number, id) = (after.number + 1, random_id());
        let history = if number == 1 { &id } else { &after.history }.clone();
        let base = if records.is_some() { number } else { after.base };
        let position = Position { history, number, id, base };
        let records = match records {
            Some(records) => Some(self.write(number, records).await?),
            None => None,
        };
        let (parent, writes) = (after.id.clone(), self.write(number, writes).await?);
        let change = Change { format: FORMAT, position: position.clone(), parent, records, writes };
        let (key, change) =
            (number.to_string(), Bytes::from(serde_json::json!(change).to_string()));
        let put = || self.changes.put(&key, Some(change.clone()), When::After(after.number));
        let is_made = match put().await {
            // It cannot be made twice. Once a second try has been answered, the log tells whose change it has.
            Err(Trouble::InDoubt) => {
                put().await.map_err(|_| Trouble::InDoubt)?;
                self.change(number).await.map_err(|_| Trouble::InDoubt)?.position == position
            }
            answer => answer?.is_some(),
        };
        Ok(is_made.then_some(position))
    }

    /// Removes what came before the checkpoint that `position` builds on.
    pub async fn trim(&self, position: &Position) -> Result<(), Trouble> {
        let is_old = |record: &Record| {
            let number = record.key.split('.').next().and_then(|number| number.parse::<u64>().ok());
            number.is_some_and(|number| number < position.base)
        };
        self.changes.trim(is_old).await?;
        let mut parts = self.parts.scan(">");
        while let Some(part) = parts.try_next().await? {
            if is_old(&part) {
                self.parts.remove(part.sequence).await?;
            }
        }
        Ok(())
    }
}
