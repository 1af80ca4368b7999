//! One write to a tenant's bucket.
//!
//! Each message is stored only if the bucket is as it was when its writer looked. That makes increments, swaps
//! and the quota hold across nodes.

use std::time::{Duration, Instant};

use berth_sandbox::storage::{Error, Store, Write, Written};
use bytes::Bytes;

use super::{deletion, names, or_empty, value};
use crate::cluster::Cluster;
use crate::cluster::nats::{Bucket, State, When};
use crate::kv::outcome::{Changes, check_room, outcome, reads};

/// A write gives up when others have come first for this long.
const PATIENCE: Duration = Duration::from_secs(15);
/// It waits for a random time after each collision, up to this.
const MAX_PAUSE_US: u64 = 4000;
/// About what NATS counts for a message, beyond its key and its value.
const MESSAGE_BYTES: u64 = 128;

pub(super) struct Writing<'a> {
    pub cluster: &'a Cluster,
    pub bucket: Bucket,
    pub store: Store,
    pub quota: u64,
}

fn cost(name: &str, value: Option<&Bytes>) -> u64 {
    value.map_or(0, |value| (name.len() + value.len()) as u64 + MESSAGE_BYTES)
}

impl Writing<'_> {
    pub async fn make(&self, write: &Write) -> Result<Written, Error> {
        let mut done = 0;
        let made = self.persist(write, &mut done).await;
        // It alone says that a part may have been made.
        made.map_err(|error| if done > 0 { Error::Host } else { error })
    }

    /// `done` counts the changes that have been made.
    async fn persist(&self, write: &Write, done: &mut usize) -> Result<Written, Error> {
        let mut since = (Instant::now(), 0);
        loop {
            if let Some(written) = self.attempt(write, done).await? {
                return Ok(written);
            } else if *done > since.1 {
                since = (Instant::now(), *done);
            } else if since.0.elapsed() >= PATIENCE {
                return Err(Error::Unreachable);
            }
            tokio::time::sleep(Duration::from_micros(rand::random_range(0..MAX_PAUSE_US))).await;
        }
    }

    /// `None` if it must be tried again.
    async fn attempt(&self, write: &Write, done: &mut usize) -> Result<Option<Written>, Error> {
        let state = or_empty(self.bucket.state().await.map(Some))?;
        let State { mut last, bytes, .. } = state.unwrap_or_default();
        let found = match reads(write).filter(|_| last > 0) {
            Some(key) => {
                let name = names::name(self.store.as_str(), key.as_str());
                // A leader that has just been elected may not have caught up with it yet.
                let Some(latest) = self.bucket.at(last).await? else { return Ok(None) };
                if latest.key == name {
                    latest.into_value()
                } else {
                    value(&self.bucket, &name).await?
                }
            }
            None => None,
        };
        let (changes, written) = outcome(write, found.as_deref())?;
        let changes = self.named(changes).split_off(*done);
        self.check_room(&changes, bytes).await?;
        if state.is_none() && changes.iter().any(|(_, value)| value.is_some()) {
            return Ok(self.cluster.create_data(&self.bucket).await.map(|()| None)?);
        }
        for (name, new) in changes {
            let messages = match new {
                Some(_) => vec![(name, new)],
                // Otherwise a tenant that is over its quota could fill the bucket with markers.
                None if value(&self.bucket, &name).await?.is_none() => Vec::new(),
                None => vec![(deletion::hint(&name), Some(Bytes::new())), (name, None)],
            };
            for (name, value) in messages {
                let Some(sequence) = self.bucket.put(&name, value, When::After(last)).await? else {
                    return Ok(None);
                };
                last = sequence;
            }
            *done += 1;
        }
        Ok(Some(written))
    }

    fn named(&self, changes: Changes<'_>) -> Vec<(String, Option<Bytes>)> {
        let name = |key: &str| names::name(self.store.as_str(), key);
        changes.into_iter().map(|(key, value)| (name(key.as_str()), value)).collect()
    }

    async fn check_room(
        &self,
        changes: &[(String, Option<Bytes>)],
        before: u64,
    ) -> Result<(), Error> {
        let mut after =
            before + changes.iter().map(|(name, value)| cost(name, value.as_ref())).sum::<u64>();
        // What it replaces is read only if that matters.
        for (name, _) in changes {
            if check_room(before, after, self.quota).is_ok() {
                break;
            }
            after = after.saturating_sub(cost(name, value(&self.bucket, name).await?.as_ref()));
        }
        check_room(before, after, self.quota)
    }
}
