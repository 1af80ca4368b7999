//! What the key-value interfaces share: an open store, and the calls on it.

use std::sync::Arc;

use berth_pool::heap::unmeasured;
use berth_sandbox::storage::{
    Error, Key, MAX_KEYS, MAX_SKIP, Position, Storage, Store, Write, Written, value,
};
use berth_sandbox::{Pending, Services};
use bytes::Bytes;

use crate::unmeasured::Unmeasured;

/// The most that one batch may read.
const MAX_BATCH_BYTES: usize = 4 << 20;

/// One of a tenant's stores, as a guest has it open.
#[derive(Clone)]
pub struct Bucket {
    services: Arc<dyn Services>,
    store: Store,
    /// Where the last page ended: how many keys had come, and the last of them.
    bookmark: Option<(u64, String)>,
}

fn batch<T>(items: &[T]) -> Result<&[T], Error> {
    (items.len() <= MAX_KEYS)
        .then_some(items)
        .ok_or_else(|| Error::Invalid(format!("a batch has at most {MAX_KEYS} keys")))
}

impl Bucket {
    /// Every valid name is a store.
    pub fn open(services: Arc<dyn Services>, name: &str) -> Result<Self, Error> {
        Ok(Self { services, store: Store::named(name)?, bookmark: None })
    }

    /// Other threads allocate and free what goes to and from the server. So the guest pays for none of
    /// that, and only for the copy that `keep` makes of the answer.
    async fn ask<T, R>(
        &self,
        call: impl FnOnce(&dyn Storage, &Store) -> Result<Pending<Result<T, Error>>, Error>,
        keep: impl FnOnce(&T) -> R,
    ) -> Result<R, Error> {
        let answer =
            match unmeasured(|| call(self.services.storage().ok_or(Error::Host)?, &self.store)) {
                Ok(pending) => Unmeasured::new(pending).await,
                Err(error) => Err(error),
            };
        let kept = answer.as_ref().map(keep).map_err(Error::clone);
        unmeasured(|| drop(answer));
        kept
    }

    /// A key's value, if it has one.
    pub async fn get(&self, key: &str) -> Result<Option<Vec<u8>>, Error> {
        self.ask(
            |storage, store| Ok(storage.get(store, &Key::new(key)?)),
            |found| found.as_deref().map(<[u8]>::to_vec),
        )
        .await
    }

    /// Whether a key has a value.
    pub async fn exists(&self, key: &str) -> Result<bool, Error> {
        self.ask(|storage, store| Ok(storage.get(store, &Key::new(key)?)), Option::is_some).await
    }

    /// Each key with its value.
    pub async fn get_many(
        &self,
        keys: Vec<String>,
    ) -> Result<Vec<(String, Option<Vec<u8>>)>, Error> {
        let (mut found, mut bytes) = (Vec::with_capacity(batch(&keys)?.len()), 0);
        for key in keys {
            let value = self.get(&key).await?;
            bytes += value.as_ref().map_or(0, Vec::len);
            if bytes > MAX_BATCH_BYTES {
                return Err(Error::Invalid(format!(
                    "a batch reads at most {} MiB",
                    MAX_BATCH_BYTES >> 20
                )));
            }
            found.push((key, value));
        }
        Ok(found)
    }

    /// A page of keys, and whether there are more.
    pub async fn list(
        &self,
        after: Option<&str>,
        skip: usize,
    ) -> Result<(Vec<String>, bool), Error> {
        let from = || Position { after: after.map(str::to_owned), skip, ..Position::default() };
        let page =
            |keys: &Vec<String>| (keys[..keys.len().min(MAX_KEYS)].to_vec(), keys.len() > MAX_KEYS);
        self.ask(|storage, store| Ok(storage.list(store, from(), MAX_KEYS + 1)), page).await
    }

    /// The page after the first `before` keys, and the same count for the next page if there is one.
    pub async fn list_by_count(
        &mut self,
        before: u64,
    ) -> Result<(Vec<String>, Option<u64>), Error> {
        let (keys, more) = match (&self.bookmark, usize::try_from(before)) {
            (Some((count, last)), _) if *count == before => self.list(Some(last), 0).await?,
            (_, Ok(skip @ ..=MAX_SKIP)) => self.list(None, skip).await?,
            _ => {
                return Err(Error::Invalid(format!(
                    "a cursor beyond {MAX_SKIP} works only on the handle whose last page gave it"
                )));
            }
        };
        self.bookmark =
            keys.last().filter(|_| more).map(|last| (before + keys.len() as u64, last.clone()));
        Ok((keys, self.bookmark.as_ref().map(|(count, _)| *count)))
    }

    async fn write<R>(
        &self,
        make: impl FnOnce() -> Result<Write, Error>,
        keep: impl FnOnce(&Written) -> R,
    ) -> Result<R, Error> {
        self.ask(|storage, store| Ok(storage.write(store, make()?)), keep).await
    }

    /// Sets each key, or with `None` deletes it.
    pub async fn change(&self, changes: &[(&str, Option<&[u8]>)]) -> Result<(), Error> {
        let checked =
            |&(key, new): &(&str, Option<&[u8]>)| Ok((Key::new(key)?, new.map(value).transpose()?));
        self.write(
            || Ok(Write::Many(batch(changes)?.iter().map(checked).collect::<Result<_, _>>()?)),
            |_| (),
        )
        .await
    }

    /// Adds to a number, and gives the sum, which must lie from `least` to `most`.
    pub async fn increment<N: Into<i128> + TryFrom<i128>>(
        &self,
        key: &str,
        by: N,
        [least, most]: [N; 2],
    ) -> Result<N, Error> {
        let write = || {
            Ok(Write::Increment {
                key: Key::new(key)?,
                by: by.into(),
                range: least.into()..=most.into(),
            })
        };
        let sum =
            self.write(
                write,
                |written| if let Written::Sum(sum) = written { Some(*sum) } else { None },
            );
        sum.await?.and_then(|sum| sum.try_into().ok()).ok_or(Error::Host)
    }

    /// Gives what the key holds instead, if that is not `seen`.
    pub async fn swap(
        &self,
        key: &str,
        seen: Option<&[u8]>,
        new: &[u8],
    ) -> Result<Result<(), Option<Vec<u8>>>, Error> {
        let write = || {
            Ok(Write::Swap {
                key: Key::new(key)?,
                seen: seen.map(Bytes::copy_from_slice),
                value: value(new)?,
            })
        };
        let differs = self.write(write, |written| *written == Written::Differs).await?;
        Ok(if differs { Err(self.get(key).await?) } else { Ok(()) })
    }
}
