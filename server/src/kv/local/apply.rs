//! Makes one write's changes in the database, if the tenant has room.

use berth_sandbox::storage::{Error, Key, Store, Write, Written};
use bytes::Bytes;

use super::database::{Tables, cost, path};
use crate::kv::outcome::{check_room, outcome, reads};

pub(super) struct Request {
    pub tenant: std::sync::Arc<str>,
    pub quota: u64,
    pub store: Store,
    pub write: Write,
}

/// The outer error is the database's. Adds the paths that it changes to `changed`.
pub(super) fn apply(
    tables: &mut Tables<'_>,
    Request { tenant, quota, store, write }: &Request,
    changed: &mut Vec<String>,
) -> anyhow::Result<Result<Written, Error>> {
    let path = |key: &Key| path(tenant, store, key.as_str());
    let found = match reads(write) {
        Some(key) => tables.look(&path(key), |found| outcome(write, found))?,
        None => outcome(write, None),
    };
    let (changes, written) = match found {
        Ok(found) => found,
        Err(error) => return Ok(Err(error)),
    };
    let changes = Vec::from_iter(changes.into_iter().map(|(key, value)| (path(key), value)));
    let before = tables.usage(tenant)?;
    let mut after = before;
    for (path, value) in &changes {
        after =
            (after + cost(path, value.as_ref().map(Bytes::len))).saturating_sub(tables.cost(path)?);
    }
    if let Err(error) = check_room(before, after, *quota) {
        return Ok(Err(error));
    }
    for (path, value) in changes {
        tables.set(&path, value.as_deref())?;
        changed.push(path);
    }
    Ok(Ok(written))
}
