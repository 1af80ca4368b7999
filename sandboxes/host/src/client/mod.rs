//! Key-value storage and outbound HTTP, as plain calls in the manner of preview 1. Native guests have them.
//!
//! A result whose length the guest cannot know is held as the *answer*, until `answer_take` copies it.

mod http;

use std::sync::Arc;

use berth_policy::Memory;
use berth_sandbox::{Services, Stream, storage};

use self::http::Download;
use crate::Bucket;
use crate::preview1::{Errno, Outcome};

/// Longer than any store's name or key.
const MAX_NAME_BYTES: u32 = 4096;

/// Like [`for_each_call`](crate::for_each_call), for the methods of [`Client`].
#[macro_export]
macro_rules! for_each_client_call {
    ($then:ident) => {
        $then! {
            now {
                answer_take(buffer: u32, len: u32);
            }
            waiting {
                kv_get(store: u32, store_len: u32, key: u32, key_len: u32, result: u32);
                kv_set(store: u32, store_len: u32, key: u32, key_len: u32, value: u32, len: u32);
                kv_delete(store: u32, store_len: u32, key: u32, key_len: u32);
                kv_increment(store: u32, store_len: u32, key: u32, key_len: u32, by: u64, result: u32);
                kv_list(store: u32, store_len: u32, after: u32, after_len: u32, result: u32);
                http_send(head: u32, head_len: u32, body: u32, body_len: u32, result: u32);
                http_read(buffer: u32, len: u32, result: u32);
            }
        }
    };
}

/// The state behind one guest's calls.
pub struct Client {
    services: Arc<dyn Services>,
    answer: Vec<u8>,
    download: Option<Download>,
}

fn text<'a>(memory: &'a Memory<'_>, start: u32, len: u32, most: u32) -> Result<&'a str, Errno> {
    let span = memory.span(start, len)?;
    if len > most {
        return Err(Errno::NAMETOOLONG);
    }
    str::from_utf8(memory.read(span)).map_err(|_| Errno::ILSEQ)
}

#[expect(clippy::too_many_arguments, reason = "they are the guest's")]
impl Client {
    /// For the request that has `services`.
    pub fn new(services: Arc<dyn Services>) -> Self {
        Self { services, answer: Vec::new(), download: None }
    }

    /// A number says too little, so the function's log gets the reason.
    fn fail(&self, errno: Errno, reason: impl std::fmt::Display) -> Errno {
        self.services.log(Stream::Err, format!("berth: {reason}\n").as_bytes());
        errno
    }

    fn refuse(&self, error: &storage::Error) -> Errno {
        let errno = match error {
            storage::Error::Invalid(_) => Errno::INVAL,
            storage::Error::Quota(_) => Errno::DQUOT,
            storage::Error::DiskFull => Errno::NOSPC,
            storage::Error::Unreachable => Errno::AGAIN,
            storage::Error::Host => Errno::IO,
        };
        self.fail(errno, error)
    }

    /// Each pair is an address and a length.
    fn open<'a>(
        &self,
        memory: &'a Memory<'_>,
        store: [u32; 2],
        key: [u32; 2],
    ) -> Result<(Bucket, &'a str), Errno> {
        let [store, key] =
            [store, key].map(|[start, len]| text(memory, start, len, MAX_NAME_BYTES));
        let bucket = Bucket::open(self.services.clone(), store?);
        Ok((bucket.map_err(|error| self.refuse(&error))?, key?))
    }

    /// Holds `answer`, and gives its length.
    fn hold(&mut self, answer: Vec<u8>) -> [u8; 4] {
        self.answer = answer;
        u32::try_from(self.answer.len()).unwrap_or(u32::MAX).to_le_bytes()
    }

    /// Copies as much of the answer as fits, and forgets it.
    pub fn answer_take(&mut self, memory: &mut Memory<'_>, buffer: u32, len: u32) -> Outcome {
        memory.put(memory.span(buffer, len)?, &std::mem::take(&mut self.answer));
        Ok(())
    }

    /// The answer is the value. A key that is missing gives `ENOENT`.
    pub async fn kv_get(
        &mut self,
        memory: &mut Memory<'_>,
        store: u32,
        store_len: u32,
        key: u32,
        key_len: u32,
        result: u32,
    ) -> Outcome {
        let result = memory.span(result, 4)?;
        let (bucket, key) = self.open(memory, [store, store_len], [key, key_len])?;
        let value = bucket.get(key).await.map_err(|error| self.refuse(&error))?;
        memory.put(result, &self.hold(value.ok_or(Errno::NOENT)?));
        Ok(())
    }

    /// It is durable once this returns.
    pub async fn kv_set(
        &mut self,
        memory: &mut Memory<'_>,
        store: u32,
        store_len: u32,
        key: u32,
        key_len: u32,
        value: u32,
        len: u32,
    ) -> Outcome {
        let (bucket, key) = self.open(memory, [store, store_len], [key, key_len])?;
        let value = memory.read(memory.span(value, len)?);
        bucket.change(&[(key, Some(value))]).await.map_err(|error| self.refuse(&error))
    }

    /// A key that is missing is no error.
    pub async fn kv_delete(
        &mut self,
        memory: &mut Memory<'_>,
        store: u32,
        store_len: u32,
        key: u32,
        key_len: u32,
    ) -> Outcome {
        let (bucket, key) = self.open(memory, [store, store_len], [key, key_len])?;
        bucket.change(&[(key, None)]).await.map_err(|error| self.refuse(&error))
    }

    /// `by` and the sum have signs.
    pub async fn kv_increment(
        &mut self,
        memory: &mut Memory<'_>,
        store: u32,
        store_len: u32,
        key: u32,
        key_len: u32,
        by: u64,
        result: u32,
    ) -> Outcome {
        let result = memory.span(result, 8)?;
        let (bucket, key) = self.open(memory, [store, store_len], [key, key_len])?;
        let sum = bucket.increment(key, by.cast_signed(), [i64::MIN, i64::MAX]).await;
        memory.put(result, &sum.map_err(|error| self.refuse(&error))?.to_le_bytes());
        Ok(())
    }

    /// The answer is the next page of keys, each with a line end.
    pub async fn kv_list(
        &mut self,
        memory: &mut Memory<'_>,
        store: u32,
        store_len: u32,
        after: u32,
        after_len: u32,
        result: u32,
    ) -> Outcome {
        let result = memory.span(result, 4)?;
        let (bucket, after) = self.open(memory, [store, store_len], [after, after_len])?;
        let page = bucket.list(Some(after).filter(|after| !after.is_empty()), 0).await;
        let (keys, _) = page.map_err(|error| self.refuse(&error))?;
        let lines = keys.iter().flat_map(|key| [key.as_bytes(), b"\n"]);
        memory.put(result, &self.hold(lines.collect::<Vec<_>>().concat()));
        Ok(())
    }
}
