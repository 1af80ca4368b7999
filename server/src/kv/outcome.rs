//! Works out what one write changes.

use std::collections::BTreeMap;

use berth_sandbox::storage::{Error, Key, Write, Written};
use bytes::Bytes;

const MAX_NUMBER_BYTES: usize = 64;

/// Each key's next value, or `None` if it goes.
pub(super) type Changes<'a> = BTreeMap<&'a Key, Option<Bytes>>;

/// The key whose value it depends on.
pub(super) fn reads(write: &Write) -> Option<&Key> {
    match write {
        Write::Many(_) => None,
        Write::Increment { key, .. } | Write::Swap { key, .. } => Some(key),
    }
}

/// `found` is the value of that key.
pub(super) fn outcome<'a>(
    write: &'a Write,
    found: Option<&[u8]>,
) -> Result<(Changes<'a>, Written), Error> {
    Ok(match write {
        Write::Many(all) => {
            (all.iter().map(|(key, value)| (key, value.clone())).collect(), Written::Done)
        }
        Write::Increment { key, by, range } => {
            let sum = add(found, *by).filter(|sum| range.contains(sum)).ok_or_else(|| {
                Error::Invalid(
                    "the value is not a whole number in decimal, or the sum is out of range".into(),
                )
            })?;
            ([(key, Some(sum.to_string().into()))].into(), Written::Sum(sum))
        }
        Write::Swap { key, seen, value } if found == seen.as_deref() => {
            ([(key, Some(value.clone()))].into(), Written::Done)
        }
        Write::Swap { .. } => (Changes::new(), Written::Differs),
    })
}

fn add(value: Option<&[u8]>, by: i128) -> Option<i128> {
    let digits = Some(value.unwrap_or(b"0")).filter(|digits| digits.len() <= MAX_NUMBER_BYTES)?;
    str::from_utf8(digits).ok()?.trim_ascii().parse::<i128>().ok()?.checked_add(by)
}

/// A tenant whose quota has been lowered can still delete.
pub(super) fn check_room(before: u64, after: u64, quota: u64) -> Result<(), Error> {
    if after <= before.max(quota) {
        return Ok(());
    }
    Err(Error::Quota(format!(
        "the tenant is at its quotas.kv_mib of {}; delete some keys, or ask the operator for more",
        quota >> 20
    )))
}
