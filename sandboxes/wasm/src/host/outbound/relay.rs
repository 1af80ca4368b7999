//! Keeps the rest of a body that a 0.3 guest has begun to read, and then gives to a new message.
//!
//! Wasmtime takes the host's body out of such a stream, and drops what the stream had buffered. It
//! cannot do that to a stream that has gone through a relay.

use std::sync::Arc;

use berth_sandbox::Pending;
use http_body_util::BodyExt;
use tokio::sync::mpsc;
use wasmtime::StoreContextMut;
use wasmtime::component::StreamReader;
use wasmtime_wasi_http::WasiBody;

use crate::host::Host;
use crate::host::streams::{self, Inlet, Outlet};

/// Has a reference for each body that has given a frame, and has not been dropped.
#[derive(Default)]
pub(crate) struct Begun(Option<Arc<()>>);

impl Begun {
    pub fn watcher(&mut self) -> impl FnOnce(WasiBody) -> WasiBody + use<> {
        let (count, mut held) = (Arc::downgrade(self.0.get_or_insert_default()), None);
        move |body| {
            WasiBody::new(body.map_frame(move |frame| {
                held = held.take().or_else(|| count.upgrade());
                frame
            }))
        }
    }

    fn is_any(&self) -> bool {
        self.0.as_ref().is_some_and(|count| Arc::strong_count(count) > 1)
    }
}

impl Outlet for mpsc::Sender<Vec<u8>> {
    type Error = ();

    fn wait(&self) -> Option<Pending<()>> {
        let sender = (self.capacity() == 0).then(|| self.clone())?;
        Some(Box::pin(async move { drop(sender.reserve().await) }))
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), ()> {
        if bytes.is_empty() { Ok(()) } else { self.try_send(bytes.to_vec()).map_err(drop) }
    }
}

impl Inlet for mpsc::Receiver<Vec<u8>> {
    type Item = u8;
    type Error = ();

    async fn fetch(&mut self, _: usize) -> Result<Vec<u8>, ()> {
        Ok(self.recv().await.unwrap_or_default())
    }
}

/// The same bytes, through a relay if they may be the rest of such a body.
pub(super) fn intact(
    store: &mut StoreContextMut<'_, Host>,
    contents: Option<StreamReader<u8>>,
) -> wasmtime::Result<Option<StreamReader<u8>>> {
    match contents {
        Some(contents) if store.data().grant.hooks.begun.is_any() => {
            let (sender, receiver) = mpsc::channel(1);
            drop(streams::write(&mut *store, contents, Ok(sender))?);
            let (relayed, mut outcome) = streams::read(&mut *store, Ok(receiver))?;
            outcome.close(store)?;
            Ok(Some(relayed))
        }
        contents => Ok(contents),
    }
}
