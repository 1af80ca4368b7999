//! Spin's key-value interfaces, on the same stores: the one that blocks, and the one for WASI 0.3.

use berth_sandbox::storage;
use wasmtime::component::{
    Accessor, ComponentNamedList, ComponentType, Lift, Linker, LinkerInstance, Lower, Resource,
};

use super::{Bucket, Handle, define, define_resource};
use crate::host::Host;
use crate::host::grant::Grant;
use crate::host::streams::{self, Inlet};

#[derive(ComponentType, Lift, Lower)]
#[component(variant)]
enum Error {
    #[component(name = "store-table-full")]
    StoreTableFull,
    #[component(name = "no-such-store")]
    NoSuchStore,
    #[component(name = "access-denied")]
    AccessDenied,
    #[component(name = "other")]
    Other(String),
}

impl From<storage::Error> for Error {
    fn from(error: storage::Error) -> Self {
        Self::Other(error.to_string())
    }
}

fn open(grant: &mut Grant, label: &str) -> wasmtime::Result<Result<Handle, Error>> {
    Ok(super::open(grant, label)?.map_err(|_| Error::NoSuchStore))
}

/// The parameters of a method, of which the first is its store.
trait Parameters: ComponentNamedList + Lift + Send + 'static {
    fn store(&self) -> &Handle;
}

impl Parameters for (Handle, String) {
    fn store(&self) -> &Handle {
        &self.0
    }
}

impl Parameters for (Handle, String, Vec<u8>) {
    fn store(&self) -> &Handle {
        &self.0
    }
}

fn method<P: Parameters, R: Lower + Send + 'static, F>(
    instance: &mut LinkerInstance<'_, Host>,
    concurrent: bool,
    name: &str,
    call: fn(Bucket, P) -> F,
) -> wasmtime::Result<()>
where
    F: Future<Output = Result<R, storage::Error>> + Send + 'static,
{
    let name = format!("[method]store.{name}");
    let begin = move |host: &mut Host, parameters: P| {
        let bucket = host.grant.table().get(parameters.store()).cloned();
        async move { Ok((call(bucket?, parameters).await.map_err(Error::from),)) }
    };
    if concurrent {
        instance.func_wrap_concurrent(&name, move |store, parameters| {
            Box::pin(store.with(|mut store| begin(store.data_mut(), parameters)))
        })
    } else {
        instance.func_wrap_async(&name, move |mut store, parameters| {
            Box::new(begin(store.data_mut(), parameters))
        })
    }
}

/// What both have alike.
fn link_store(store: &mut LinkerInstance<'_, Host>, concurrent: bool) -> wasmtime::Result<()> {
    define_resource::<Bucket>(store, "store")?;
    method(store, concurrent, "get", |bucket, (_, key): (Handle, String)| async move {
        bucket.get(&key).await
    })?;
    method(store, concurrent, "exists", |bucket, (_, key): (Handle, String)| async move {
        bucket.exists(&key).await
    })?;
    method(store, concurrent, "delete", |bucket, (_, key): (Handle, String)| async move {
        bucket.change(&[(&key, None)]).await
    })?;
    method(
        store,
        concurrent,
        "set",
        |bucket, (_, key, value): (Handle, String, Vec<u8>)| async move {
            bucket.change(&[(&key, Some(&value))]).await
        },
    )
}

/// All of a store's keys, a page at a time.
struct Keys {
    bucket: Bucket,
    last: Option<String>,
}

impl Inlet for Keys {
    type Item = String;
    type Error = Error;

    async fn fetch(&mut self, _: usize) -> Result<Vec<String>, Error> {
        let (keys, _) = self.bucket.list(self.last.as_deref(), 0).await?;
        self.last = keys.last().cloned();
        Ok(keys)
    }
}

impl Keys {
    /// What one list may take of the host's memory.
    const MAX_BYTES: usize = 4 << 20;

    fn of(grant: &mut Grant, store: &Resource<Bucket>) -> wasmtime::Result<Self> {
        Ok(Self { bucket: grant.table().get(store)?.clone(), last: None })
    }

    async fn collect(mut self) -> Result<Vec<String>, Error> {
        let (mut all, mut bytes) = (Vec::new(), 0);
        while bytes <= Self::MAX_BYTES {
            let page = self.fetch(0).await?;
            if page.is_empty() {
                return Ok(all);
            }
            bytes += page.iter().map(|key| key.len() + size_of::<String>()).sum::<usize>();
            all.extend(page);
        }
        let most = Self::MAX_BYTES >> 20;
        Err(Error::Other(format!(
            "the store has more than {most} MiB of keys; list them in pages with wasi:keyvalue"
        )))
    }
}

pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let store = &mut linker.instance("fermyon:spin/key-value@2.0.0")?;
    link_store(store, false)?;
    define(store, "[static]store.open", |grant, (label,): (String,)| {
        Box::pin(async move { open(grant, &label) })
    })?;
    define(store, "[method]store.get-keys", |grant, (store,): (Handle,)| {
        Box::pin(async move { Ok(Keys::of(grant, &store)?.collect().await) })
    })
}

pub(in crate::host) fn link_p3(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let store = &mut linker.instance("spin:key-value/key-value@3.0.0")?;
    link_store(store, true)?;
    store.func_wrap_concurrent(
        "[static]store.open",
        |store: &Accessor<Host>, (label,): (String,)| {
            let opened = store.with(|mut store| open(&mut store.data_mut().grant, &label));
            Box::pin(async { Ok((opened?,)) })
        },
    )?;
    store.func_wrap_concurrent(
        "[method]store.get-keys",
        |store: &Accessor<Host>, (handle,): (Handle,)| {
            let listing = store.with(|mut store| {
                let keys = Keys::of(&mut store.data_mut().grant, &handle)?;
                streams::read(store, Ok(keys))
            });
            Box::pin(async { Ok((listing?,)) })
        },
    )
}
