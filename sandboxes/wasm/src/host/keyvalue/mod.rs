//! `wasi:keyvalue`. Names before a release never match each other, so each draft is linked by its own.

mod first;
mod second;
mod spin;

use std::pin::Pin;

use berth_sandbox::storage;
use wasmtime::component::{
    ComponentNamedList, ComponentType, Lift, Linker, LinkerInstance, Lower, Resource, ResourceType,
};
use wasmtime::{StoreContextMut, format_err};

pub(super) use self::spin::link_p3;
use super::Host;
use super::grant::Grant;
use berth_host::Bucket;

#[derive(ComponentType, Lower)]
#[component(variant)]
enum Error {
    #[component(name = "no-such-store")]
    NoSuchStore,
    #[component(name = "access-denied")]
    #[expect(dead_code, reason = "every store that a guest can name is its tenant's")]
    AccessDenied,
    #[component(name = "other")]
    Other(String),
}

impl From<storage::Error> for Error {
    fn from(error: storage::Error) -> Self {
        Self::Other(error.to_string())
    }
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct Page<Cursor> {
    keys: Vec<String>,
    cursor: Option<Cursor>,
}

type Handle = Resource<Bucket>;
type Call<'a, R> = Pin<Box<dyn Future<Output = wasmtime::Result<R>> + Send + 'a>>;

/// Defines a function that may wait, and has one result.
fn define<P, R>(
    instance: &mut LinkerInstance<'_, Host>,
    name: &str,
    call: for<'a> fn(&'a mut Grant, P) -> Call<'a, R>,
) -> wasmtime::Result<()>
where
    P: ComponentNamedList + Lift + Send + 'static,
    R: Lower + Send + 'static,
{
    instance.func_wrap_async(name, move |mut store: StoreContextMut<'_, Host>, parameters| {
        Box::new(async move { Ok((call(&mut store.data_mut().grant, parameters).await?,)) })
    })
}

fn define_resource<T: 'static>(
    instance: &mut LinkerInstance<'_, Host>,
    name: &str,
) -> wasmtime::Result<()> {
    instance.resource(name, ResourceType::host::<T>(), |mut store, number| {
        store.data_mut().grant.release::<T, T>(Resource::new_own(number))
    })
}

fn answer<T>(result: Result<T, storage::Error>) -> wasmtime::Result<Result<T, Error>> {
    Ok(result.map_err(Error::from))
}

fn open(grant: &mut Grant, name: &str) -> wasmtime::Result<Result<Handle, Error>> {
    let services =
        grant.services().cloned().ok_or_else(|| format_err!("the instance has no request"))?;
    match Bucket::open(services, name) {
        Ok(bucket) => Ok(Ok(grant.table().push(bucket)?)),
        Err(_) => Ok(Err(Error::NoSuchStore)),
    }
}

/// What both drafts have alike.
fn link_draft(linker: &mut Linker<Host>, version: &str) -> wasmtime::Result<()> {
    let store = &mut linker.instance(&format!("wasi:keyvalue/store@{version}"))?;
    define_resource::<Bucket>(store, "bucket")?;
    define(store, "open", |grant, (name,): (String,)| Box::pin(async move { open(grant, &name) }))?;
    define(store, "[method]bucket.get", |grant, (bucket, key): (Handle, String)| {
        Box::pin(async move { answer(grant.table().get(&bucket)?.get(&key).await) })
    })?;
    define(store, "[method]bucket.exists", |grant, (bucket, key): (Handle, String)| {
        Box::pin(async move { answer(grant.table().get(&bucket)?.exists(&key).await) })
    })?;
    define(
        store,
        "[method]bucket.set",
        |grant, (bucket, key, value): (Handle, String, Vec<u8>)| {
            Box::pin(async move {
                answer(grant.table().get(&bucket)?.change(&[(&key, Some(&value))]).await)
            })
        },
    )?;
    define(store, "[method]bucket.delete", |grant, (bucket, key): (Handle, String)| {
        Box::pin(async move { answer(grant.table().get(&bucket)?.change(&[(&key, None)]).await) })
    })?;

    let batch = &mut linker.instance(&format!("wasi:keyvalue/batch@{version}"))?;
    define(batch, "set-many", |grant, (bucket, pairs): (Handle, Vec<(String, Vec<u8>)>)| {
        Box::pin(async move {
            let changes: Vec<_> =
                pairs.iter().map(|(key, value)| (&key[..], Some(&value[..]))).collect();
            answer(grant.table().get(&bucket)?.change(&changes).await)
        })
    })?;
    define(batch, "delete-many", |grant, (bucket, keys): (Handle, Vec<String>)| {
        Box::pin(async move {
            let changes: Vec<_> = keys.iter().map(|key| (&key[..], None)).collect();
            answer(grant.table().get(&bucket)?.change(&changes).await)
        })
    })
}

pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    first::link(linker)?;
    second::link(linker)?;
    spin::link(linker)
}
