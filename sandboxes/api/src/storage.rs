//! A tenant's key-value stores, as the server offers them to its guests.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Pending;

const MAX_STORE_BYTES: usize = 64;
/// The longest key.
pub const MAX_KEY_BYTES: usize = 512;
/// The largest value. With its key it fits in one host call.
pub const MAX_VALUE_BYTES: usize = 1_000_000;
/// The most keys in one page of a listing, and in one batch.
pub const MAX_KEYS: usize = 1000;
/// The most keys that a listing walks past to find its start.
pub const MAX_SKIP: usize = 10_000;

/// Why a call failed. Nothing has changed, unless it is [`Error::Host`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    /// The caller must change a name, a key or a value.
    #[error("{0}")]
    Invalid(String),
    /// The tenant has no room.
    #[error("{0}")]
    Quota(String),
    /// The server has none.
    #[error("the server's disk is full")]
    DiskFull,
    /// A cluster's storage is away, or too busy.
    #[error("the cluster's storage cannot be reached, and nothing has changed")]
    Unreachable,
    /// The fault is the server's.
    #[error("the server's storage failed, and the write may or may not have been made")]
    Host,
}

/// The name of one of a tenant's stores. Every such name is a store, which begins empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Store(Arc<str>);

impl Store {
    /// The empty name means `default`.
    pub fn named(name: &str) -> Result<Self, Error> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if name.len() > MAX_STORE_BYTES || !name.bytes().all(is_plain) {
            return Err(Error::Invalid(format!(
                "a store's name has up to {MAX_STORE_BYTES} letters, digits, dashes, underscores and dots"
            )));
        }
        Ok(Self(if name.is_empty() { "default" } else { name }.into()))
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A key that may be stored.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(String);

impl Key {
    /// Checks `text`.
    pub fn new(text: &str) -> Result<Self, Error> {
        if !(1..=MAX_KEY_BYTES).contains(&text.len()) || text.contains(char::is_control) {
            return Err(Error::Invalid(format!(
                "a key has 1 to {MAX_KEY_BYTES} bytes of text, with no control characters"
            )));
        }
        Ok(Self(text.to_owned()))
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A copy of `bytes`, if they may be stored.
pub fn value(bytes: &[u8]) -> Result<Bytes, Error> {
    if bytes.len() > MAX_VALUE_BYTES {
        return Err(Error::Invalid(format!("a value has at most {MAX_VALUE_BYTES} bytes")));
    }
    Ok(Bytes::copy_from_slice(bytes))
}

/// A change. A single server makes it whole or not at all, and a cluster a key at a time.
#[derive(Clone, Debug)]
pub enum Write {
    /// Sets each key to its value in turn, or with `None` deletes it.
    Many(Vec<(Key, Option<Bytes>)>),
    /// Adds to a number that is kept in decimal, and is 0 if it is missing.
    Increment {
        /// Where.
        key: Key,
        /// How much.
        by: i128,
        /// What the sum must lie within.
        range: std::ops::RangeInclusive<i128>,
    },
    /// Sets a key if it still has the value that was seen.
    Swap {
        /// Where.
        key: Key,
        /// `None` if it was missing.
        seen: Option<Bytes>,
        /// What it is to be.
        value: Bytes,
    },
}

impl Write {
    /// Whether it stores nothing.
    pub fn only_deletes(&self) -> bool {
        matches!(self, Self::Many(all) if all.iter().all(|(_, value)| value.is_none()))
    }
}

/// What came of a [`Write`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Written {
    /// It is durable.
    Done,
    /// So is an increment, with this sum.
    Sum(i128),
    /// A swap did not find what was seen, and changed nothing.
    Differs,
}

/// Where a listing begins.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Position {
    /// Only keys that begin so are listed.
    pub prefix: String,
    /// Just after this key.
    pub after: Option<String>,
    /// And then after this many more.
    pub skip: usize,
}

/// No call blocks. A read sees every write that has been answered.
pub trait Storage: Send + Sync {
    /// The CPU time that other threads have spent on its reads since the last call.
    fn take_cpu(&self) -> Duration;

    /// A key's value.
    fn get(&self, store: &Store, key: &Key) -> Pending<Result<Option<Bytes>, Error>>;

    /// Up to `most` keys, in the order of their bytes.
    fn list(
        &self,
        store: &Store,
        from: Position,
        most: usize,
    ) -> Pending<Result<Vec<String>, Error>>;

    /// Makes a change. Once it has been queued, dropping the result does not withdraw it.
    fn write(&self, store: &Store, write: Write) -> Pending<Result<Written, Error>>;
}
