//! What is particular to `wasi:keyvalue@0.2.0-draft2`: cursors that are text, signed counters, and
//! compare-and-swap.

use wasmtime::component::{ComponentType, Linker, Lower, Resource};

use super::{Bucket, Error, Handle, Page, answer, define, define_resource, link_draft};
use crate::host::Host;
use crate::host::grant::Grant;

/// A key, with the value that a swap expects it still to have.
struct Comparison {
    bucket: Bucket,
    key: String,
    seen: Option<Vec<u8>>,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
enum SwapError {
    #[component(name = "store-error")]
    Store(Error),
    #[component(name = "cas-failed")]
    Differs(Resource<Comparison>),
}

async fn compare(
    grant: &mut Grant,
    bucket: Handle,
    key: String,
) -> wasmtime::Result<Result<Resource<Comparison>, Error>> {
    let bucket = grant.table().get(&bucket)?.clone();
    Ok(match bucket.get(&key).await {
        Ok(seen) => Ok(grant.table().push(Comparison { bucket, key, seen })?),
        Err(error) => Err(error.into()),
    })
}

async fn swap(
    grant: &mut Grant,
    handle: Resource<Comparison>,
    value: Vec<u8>,
) -> wasmtime::Result<Result<(), SwapError>> {
    // A guest can declare it as borrowed, and would then keep a handle that has no resource.
    wasmtime::ensure!(handle.owned(), "swap must own its cas");
    let Comparison { bucket, key, seen } = grant.table().delete(handle)?;
    Ok(match bucket.swap(&key, seen.as_deref(), &value).await {
        Ok(Ok(())) => Ok(()),
        Ok(Err(seen)) => {
            Err(SwapError::Differs(grant.table().push(Comparison { bucket, key, seen })?))
        }
        Err(error) => Err(SwapError::Store(error.into())),
    })
}

pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    link_draft(linker, "0.2.0-draft2")?;
    let store = &mut linker.instance("wasi:keyvalue/store@0.2.0-draft2")?;
    // The cursor is the last key.
    define(
        store,
        "[method]bucket.list-keys",
        |grant, (bucket, cursor): (Handle, Option<String>)| {
            Box::pin(async move {
                let listed = grant.table().get(&bucket)?.list(cursor.as_deref(), 0).await;
                answer(listed.map(|(keys, more)| Page {
                    cursor: keys.last().filter(|_| more).cloned(),
                    keys,
                }))
            })
        },
    )?;

    let atomics = &mut linker.instance("wasi:keyvalue/atomics@0.2.0-draft2")?;
    define_resource::<Comparison>(atomics, "cas")?;
    define(atomics, "[static]cas.new", |grant, (bucket, key)| {
        Box::pin(compare(grant, bucket, key))
    })?;
    define(atomics, "[method]cas.current", |grant, (handle,): (Resource<Comparison>,)| {
        Box::pin(async move { answer(Ok(grant.table().get(&handle)?.seen.clone())) })
    })?;
    define(atomics, "swap", |grant, (handle, value)| Box::pin(swap(grant, handle, value)))?;
    define(atomics, "increment", |grant, (bucket, key, by): (Handle, String, i64)| {
        Box::pin(async move {
            answer(grant.table().get(&bucket)?.increment(&key, by, [i64::MIN, i64::MAX]).await)
        })
    })?;

    let batch = &mut linker.instance("wasi:keyvalue/batch@0.2.0-draft2")?;
    define(batch, "get-many", |grant, (bucket, keys): (Handle, Vec<String>)| {
        Box::pin(async move { answer(grant.table().get(&bucket)?.get_many(keys).await) })
    })
}
