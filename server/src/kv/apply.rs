//! Works out what one write changes, and makes that change if the tenant has room.

use std::collections::BTreeMap;

use berth_sandbox::storage::{Error, Key, Store, Write, Written};
use bytes::Bytes;

use super::database::{Tables, cost, path};

const MAX_NUMBER_BYTES: usize = 64;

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
    let (changes, written): (BTreeMap<_, _>, _) = match write {
        Write::Many(all) => {
            (all.iter().map(|(key, value)| (path(key), value.clone())).collect(), Written::Done)
        }
        Write::Increment { key, by, range } => match tables
            .look(&path(key), |value| add(value, *by))?
            .filter(|sum| range.contains(sum))
        {
            Some(sum) => ([(path(key), Some(sum.to_string().into()))].into(), Written::Sum(sum)),
            None => {
                return Ok(Err(Error::Invalid(
                    "the value is not a whole number in decimal, or the sum is out of range".into(),
                )));
            }
        },
        Write::Swap { key, seen, value }
            if tables.look(&path(key), |found| found == seen.as_deref())? =>
        {
            ([(path(key), Some(value.clone()))].into(), Written::Done)
        }
        Write::Swap { .. } => return Ok(Ok(Written::Differs)),
    };
    let before = tables.usage(tenant)?;
    let mut after = before;
    for (path, value) in &changes {
        after =
            (after + cost(path, value.as_ref().map(Bytes::len))).saturating_sub(tables.cost(path)?);
    }
    // A tenant whose quota has been lowered can still delete.
    if after > before.max(*quota) {
        let mib = quota >> 20;
        return Ok(Err(Error::Quota(format!(
            "the tenant is at its quotas.kv_mib of {mib}; delete some keys, or ask the operator for more"
        ))));
    }
    for (path, value) in changes {
        tables.set(&path, value.as_deref())?;
        changed.push(path);
    }
    Ok(Ok(written))
}

fn add(value: Option<&[u8]>, by: i128) -> Option<i128> {
    let digits = Some(value.unwrap_or(b"0")).filter(|digits| digits.len() <= MAX_NUMBER_BYTES)?;
    str::from_utf8(digits).ok()?.trim_ascii().parse::<i128>().ok()?.checked_add(by)
}
