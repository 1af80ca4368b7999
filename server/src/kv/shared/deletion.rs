//! What a deletion leaves in a bucket, and its removal.
//!
//! A marker takes the value's place. It must stay for a time: a server that was down or killed can still have
//! the value, and only a later message under the same name supersedes that. NATS lists markers as it does values,
//! so a **hint** is written first, under another name, and a listing reads the keys that have one.

use std::time::Duration;

use futures_util::TryStreamExt;

use crate::cluster::nats::{Bucket, Record, Trouble};
use crate::time::Time;

/// No store's name has it in hexadecimal.
const HINT: &str = "-.";

pub(super) fn hint(name: &str) -> String {
    format!("{HINT}{name}")
}

/// The name that it is a hint of.
pub(super) fn hinted(name: &str) -> Option<&str> {
    name.strip_prefix(HINT)
}

/// Removes the markers and hints that are older than `grace`, provided that every copy of the bucket has them.
pub async fn forget_deletions(bucket: &Bucket, grace: Duration) -> Result<(), Trouble> {
    let (state, before) = (bucket.state().await?, Time::cautious().minus(grace));
    // A writer reads the last message.
    let may_go = |record: &Record| record.written <= before && record.sequence < state.last;
    let mut hints = bucket.scan(&hint(">"));
    while let Some(hint) =
        hints.try_next().await?.filter(|hint| state.is_replicated && may_go(hint))
    {
        match bucket
            .get(hinted(&hint.key).unwrap_or_default())
            .await?
            .filter(|found| found.is_marker)
        {
            Some(marker) if !may_go(&marker) => continue,
            Some(marker) => bucket.remove(marker.sequence).await?,
            None => {}
        }
        bucket.remove(hint.sequence).await?;
    }
    Ok(())
}
