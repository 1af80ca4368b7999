//! A key-value bucket: a stream that keeps the last message of each subject.

use std::time::Duration;

use async_nats::HeaderMap;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use futures_util::{Stream, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Link, Trouble};
use crate::time::Time;

const NO_MESSAGE: u32 = 10037;
const NO_SEQUENCE: u32 = 10043;
const NOT_DELETED: u32 = 10057;
const NAME_IN_USE: u32 = 10058;
const WRONG_SEQUENCE: u32 = 10071;

const OPERATION: &str = "KV-Operation";
const EXPECTED: &str = "Nats-Expected-Last-Sequence";

/// The largest burst of writes with which a leader is woken.
const MAX_BURST: u32 = 1 << 14;

/// When a write is made. All the writes to a bucket must have the same kind of condition: a server that
/// restarts tries as many of the last again as have ever failed, and each must then fail.
#[derive(Clone, Copy)]
pub enum When {
    Always,
    /// If the key is not there.
    Absent,
    /// If the last write to the whole bucket had this sequence number.
    After(u64),
}

#[derive(Clone)]
pub struct Bucket {
    link: Link,
    stream: String,
    /// Of each subject, up to its key.
    prefix: String,
}

pub struct Record {
    pub key: String,
    pub sequence: u64,
    pub value: Bytes,
    pub written: Time,
    /// Whether it says that the key has been deleted.
    pub is_marker: bool,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct State {
    #[serde(rename = "first_seq")]
    pub first: u64,
    #[serde(rename = "last_seq")]
    pub last: u64,
    pub bytes: u64,
    /// Whether every copy is up to date.
    #[serde(skip)]
    pub is_replicated: bool,
}

impl Record {
    pub fn into_value(self) -> Option<Bytes> {
        (!self.is_marker).then_some(self.value)
    }
}

#[derive(Deserialize)]
struct Message<'a> {
    subject: &'a str,
    seq: u64,
    #[serde(default)]
    hdrs: &'a str,
    #[serde(default)]
    data: &'a str,
    time: Time,
}

impl Bucket {
    pub fn named(link: &Link, name: &str) -> Self {
        Self { link: link.clone(), stream: format!("KV_{name}"), prefix: format!("$KV.{name}.") }
    }

    /// The stream of an object store, in which one key has many messages.
    pub(super) fn of_objects(link: &Link, name: &str) -> Self {
        Self { link: link.clone(), stream: format!("OBJ_{name}"), prefix: format!("$O.{name}.") }
    }

    /// The names of all the buckets.
    pub async fn names(link: &Link) -> Result<Vec<String>, Trouble> {
        let mut all = Vec::new();
        loop {
            let page = link.call("STREAM.NAMES", &json!({"offset": all.len()})).await?;
            let names = page["streams"].as_array().map_or(&[][..], Vec::as_slice);
            all.extend(
                names.iter().map(|name| name.as_str()?.strip_prefix("KV_").map(str::to_owned)),
            );
            if names.is_empty() || Some(all.len() as u64) >= page["total"].as_u64() {
                return Ok(all.into_iter().flatten().collect());
            }
        }
    }

    /// Makes it, unless it is there. With 0 `replicas` it has three in a cluster of servers. With a
    /// `lifetime`, each key goes that long after it was last written.
    pub async fn create(&self, replicas: u8, lifetime: Option<Duration>) -> Result<(), Trouble> {
        let is_clustered =
            self.link.client.try_server_info().is_some_and(|info| info.cluster.is_some());
        let is_of_objects = self.prefix.starts_with("$O.");
        let config = json!({
            "name": self.stream,
            "subjects": [format!("{}>", self.prefix)],
            "max_msgs_per_subject": if is_of_objects { -1 } else { 1 },
            "max_age": lifetime.unwrap_or_default().as_secs() * 1_000_000_000,
            "num_replicas": if replicas > 0 { replicas } else if is_clustered { 3 } else { 1 },
            "storage": "file",
            "discard": "new",
            "allow_rollup_hdrs": true,
        });
        match self.call("CREATE", config).await {
            Err(trouble) if !trouble.is(NAME_IN_USE) => Err(trouble),
            _ => Ok(()),
        }
    }

    pub async fn destroy(&self) -> Result<(), Trouble> {
        match self.link.call(&format!("STREAM.DELETE.{}", self.stream), &json!({})).await {
            Ok(_) | Err(Trouble::NoBucket) => Ok(()),
            Err(trouble) => Err(trouble),
        }
    }

    async fn call(&self, api: &str, body: Value) -> Result<Value, Trouble> {
        self.link.call(&format!("STREAM.{api}.{}", self.stream), &body).await
    }

    pub async fn state(&self) -> Result<State, Trouble> {
        let info = self.call("INFO", json!({})).await?;
        let state =
            State::deserialize(&info["state"]).map_err(|_| Trouble::damaged("a bucket's state"))?;
        let mut others = info["cluster"]["replicas"].as_array().into_iter().flatten();
        Ok(State {
            is_replicated: others.all(|other| other["current"] == true && other["offline"] != true),
            ..state
        })
    }

    /// The keys that match, markers included and in no order, or `None` if there are more than `most`.
    pub async fn keys(&self, filter: &str, most: u64) -> Result<Option<Vec<String>>, Trouble> {
        let from = |offset: i32| json!({"subjects_filter": self.subject(filter), "offset": offset});
        // An answer that is too large for a connection's buffer would have the server close it.
        if self.call("INFO", from(i32::MAX)).await?["total"].as_u64() > Some(most) {
            return Ok(None);
        }
        let info = self.call("INFO", from(0)).await?;
        let subjects = info["state"]["subjects"].as_object().into_iter().flat_map(|all| all.keys());
        Ok(Some(
            subjects
                .filter_map(|subject| subject.strip_prefix(&self.prefix))
                .map(Into::into)
                .collect(),
        ))
    }

    pub async fn get(&self, key: &str) -> Result<Option<Record>, Trouble> {
        self.find(json!({"last_by_subj": self.subject(key)})).await
    }

    pub async fn at(&self, sequence: u64) -> Result<Option<Record>, Trouble> {
        if sequence == 0 { Ok(None) } else { self.find(json!({"seq": sequence})).await }
    }

    /// The first that matches and was written after the sequence number `after`.
    pub async fn next(&self, filter: &str, after: u64) -> Result<Option<Record>, Trouble> {
        self.find(json!({"next_by_subj": self.subject(filter), "seq": after + 1})).await
    }

    /// All that match, in the order of their writing. One that is written again meanwhile can come twice.
    pub fn scan(
        &self,
        filter: &str,
    ) -> impl Stream<Item = Result<Record, Trouble>> + Unpin + use<> {
        let next = |(bucket, filter, after): (Self, String, u64)| async move {
            let found = bucket.next(&filter, after).await?;
            Ok(found
                .map(|record| (record.sequence, record))
                .map(|(at, record)| (record, (bucket, filter, at))))
        };
        Box::pin(stream::try_unfold((self.clone(), filter.to_owned(), 0), next))
    }

    async fn find(&self, question: Value) -> Result<Option<Record>, Trouble> {
        let answer = match self.call("MSG.GET", question).await {
            Err(trouble) if trouble.is(NO_MESSAGE) => return Ok(None),
            answer => answer?,
        };
        let read = || {
            let Message { subject, seq, hdrs, data, time } =
                Message::deserialize(&answer["message"]).ok()?;
            Some(Record {
                key: subject.strip_prefix(&self.prefix)?.to_owned(),
                sequence: seq,
                value: BASE64_STANDARD.decode(data).ok()?.into(),
                written: time,
                is_marker: String::from_utf8_lossy(&BASE64_STANDARD.decode(hdrs).ok()?)
                    .contains(OPERATION),
            })
        };
        read().map(Some).ok_or_else(|| Trouble::damaged("a message"))
    }

    /// Sets a key, or with no `value` marks it as deleted. Gives the write's sequence number, unless its
    /// condition did not hold.
    pub async fn put(
        &self,
        key: &str,
        value: Option<Bytes>,
        when: When,
    ) -> Result<Option<u64>, Trouble> {
        let mut headers = HeaderMap::new();
        match when {
            When::Always => {}
            When::Absent => headers.insert("Nats-Expected-Last-Subject-Sequence", "0"),
            When::After(last) => headers.insert(EXPECTED, last.to_string()),
        }
        if value.is_none() {
            headers.insert(OPERATION, "DEL");
        }
        let outcome = self.publish(key, headers, value.unwrap_or_default()).await;
        if matches!((&outcome, when), (Err(Trouble::InDoubt), When::Absent | When::After(_))) {
            self.wake_leader().await;
        }
        outcome
    }

    /// A server that leads again after another has led can drop writes with no answer, up to one for each that
    /// has ever failed. Writes that cannot succeed use those up.
    async fn wake_leader(&self) {
        let (mut never, mut burst) = (HeaderMap::new(), 16);
        never.insert(EXPECTED, i64::MAX.to_string());
        while burst <= MAX_BURST && self.state().await.is_ok() {
            if self.link.probe(&self.subject("-"), &never, burst).await {
                return;
            }
            burst *= 4;
        }
    }

    pub async fn set(&self, key: &str, value: impl Into<Bytes>) -> Result<u64, Trouble> {
        Ok(self.put(key, Some(value.into()), When::Always).await?.unwrap_or_default())
    }

    pub(super) async fn publish(
        &self,
        key: &str,
        headers: HeaderMap,
        value: Bytes,
    ) -> Result<Option<u64>, Trouble> {
        match self.link.publish(&self.subject(key), headers, value).await {
            Err(trouble) if trouble.is(WRONG_SEQUENCE) => Ok(None),
            answer => answer?["seq"].as_u64().map(Some).ok_or(Trouble::InDoubt),
        }
    }

    /// Removes one message and leaves no marker. It may have gone already.
    pub async fn remove(&self, sequence: u64) -> Result<(), Trouble> {
        match self.call("MSG.DELETE", json!({"seq": sequence, "no_erase": true})).await {
            Err(trouble) if !trouble.is(NO_SEQUENCE) && !trouble.is(NOT_DELETED) => Err(trouble),
            _ => Ok(()),
        }
    }

    /// Removes the oldest messages for as long as they `go`.
    pub async fn trim(&self, goes: impl Fn(&Record) -> bool) -> Result<(), Trouble> {
        let mut after = 0;
        while let Some(record) = self.next(">", after).await?.filter(&goes) {
            after = record.sequence;
            self.remove(after).await?;
        }
        Ok(())
    }

    fn subject(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }
}
