//! What is particular to `wasi:keyvalue@0.2.0-draft`: cursors that are numbers, and unsigned counters.

use wasmtime::component::Linker;

use super::{Handle, Page, answer, define, link_draft};
use crate::host::Host;

pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    link_draft(linker, "0.2.0-draft")?;
    let store = &mut linker.instance("wasi:keyvalue/store@0.2.0-draft")?;
    // The cursor is how many keys came before.
    define(store, "[method]bucket.list-keys", |grant, (bucket, cursor): (Handle, Option<u64>)| {
        Box::pin(async move {
            let listed = grant.table().get_mut(&bucket)?.list_by_count(cursor.unwrap_or(0)).await;
            answer(listed.map(|(keys, cursor)| Page { keys, cursor }))
        })
    })?;

    let atomics = &mut linker.instance("wasi:keyvalue/atomics@0.2.0-draft")?;
    define(atomics, "increment", |grant, (bucket, key, by): (Handle, String, u64)| {
        Box::pin(async move {
            answer(grant.table().get(&bucket)?.increment(&key, by, [0, u64::MAX]).await)
        })
    })?;

    let batch = &mut linker.instance("wasi:keyvalue/batch@0.2.0-draft")?;
    define(batch, "get-many", |grant, (bucket, keys): (Handle, Vec<String>)| {
        Box::pin(async move {
            let found = grant.table().get(&bucket)?.get_many(keys).await;
            answer(found.map(|all| {
                all.into_iter().map(|(key, value)| Some((key, value?))).collect::<Vec<_>>()
            }))
        })
    })
}
