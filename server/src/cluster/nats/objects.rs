//! An object store: each object's chunks under `C.{id}`, and then its description under `M.{name}`.

use std::collections::HashSet;
use std::time::Duration;

use async_nats::HeaderMap;
use async_nats::jetstream::object_store::ObjectInfo;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE;
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{Bucket, Link, Record, Trouble};
use crate::registry::Digest;
use crate::registry::records::random_id;
use crate::time::Time;

const CHUNK_BYTES: u64 = 256 << 10;
const MAX_OBJECTS: u64 = 1 << 20;

/// An object's name is the hexadecimal SHA-256 of its contents.
pub struct Objects {
    name: String,
    pub bucket: Bucket,
}

pub struct Object {
    pub digest: Digest,
    pub written: Time,
    /// The key of its chunks.
    chunks: String,
    sequence: u64,
}

fn key(digest: Digest) -> String {
    format!("M.{}", BASE64_URL_SAFE.encode(digest.hex()))
}

impl Object {
    fn of(record: &Record) -> Option<Self> {
        let info: ObjectInfo = serde_json::from_slice(&record.value).ok()?;
        let digest = info.name.parse().ok().filter(|_| !info.deleted)?;
        let (chunks, sequence) = (format!("C.{}", info.nuid), record.sequence);
        Some(Self { digest, written: record.written, chunks, sequence })
    }
}

impl Objects {
    pub fn named(link: &Link, name: &str) -> Self {
        Self { name: name.to_owned(), bucket: Bucket::of_objects(link, name) }
    }

    pub async fn find(&self, digest: Digest) -> Result<Option<Object>, Trouble> {
        Ok(self.bucket.get(&key(digest)).await?.as_ref().and_then(Object::of))
    }

    pub async fn all(&self) -> Result<Vec<Object>, Trouble> {
        self.bucket
            .scan("M.>")
            .try_filter_map(async |record| Ok(Object::of(&record)))
            .try_collect()
            .await
    }

    /// The caller checks the digest.
    pub fn read(
        &self,
        object: &Object,
    ) -> impl Stream<Item = Result<Bytes, Trouble>> + Unpin + use<> {
        self.bucket.scan(&object.chunks).map_ok(|chunk| chunk.value)
    }

    /// Replaces any object of that digest, whose chunks stay for those who are reading them.
    pub async fn put(
        &self,
        digest: Digest,
        mut contents: impl AsyncRead + Unpin,
    ) -> anyhow::Result<()> {
        let (id, mut chunks, mut size) = (random_id(), 0, 0);
        loop {
            let mut chunk = Vec::new();
            match (&mut contents).take(CHUNK_BYTES).read_to_end(&mut chunk).await? {
                0 => break,
                bytes => (chunks, size) = (chunks + 1, size + bytes),
            }
            self.bucket.set(&format!("C.{id}"), chunk).await?;
        }
        let info = json!({
            "name": digest.hex(),
            "bucket": self.name,
            "nuid": id,
            "size": size,
            "chunks": chunks,
            "digest": format!("SHA-256={}", BASE64_URL_SAFE.encode(digest.bytes())),
            "mtime": Time::now(),
        });
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Rollup", "sub");
        self.bucket.publish(&key(digest), headers, info.to_string().into()).await?;
        Ok(())
    }

    /// If it has been put again since it was found, it stays. [`Self::sweep`] removes the chunks.
    pub async fn remove(&self, object: &Object) -> Result<(), Trouble> {
        self.bucket.remove(object.sequence).await
    }

    /// Removes the chunks that no object has, unless they may be of an upload that began within `grace`.
    pub async fn sweep(&self, grace: Duration) -> Result<(), Trouble> {
        let before = Time::cautious().minus(grace);
        let keys = self.bucket.keys("C.>", MAX_OBJECTS).await?.unwrap_or_default();
        let used: HashSet<_> = self.all().await?.into_iter().map(|object| object.chunks).collect();
        for key in keys.iter().filter(|key| !used.contains(*key)) {
            let mut chunks = self.bucket.scan(key);
            while let Some(chunk) = chunks.try_next().await?.filter(|chunk| chunk.written <= before)
            {
                self.bucket.remove(chunk.sequence).await?;
            }
        }
        Ok(())
    }
}
