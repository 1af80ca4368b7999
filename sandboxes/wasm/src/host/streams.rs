//! The host's ends of WASI 0.3 streams, over anything that gives or takes a piece at a time.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use berth_sandbox::{Pending, slice};
use tokio::sync::oneshot;
use wasmtime::component::{
    Destination, FutureReader, Lift, Lower, Source, StreamConsumer, StreamProducer, StreamReader,
    StreamResult, VecBuffer,
};
use wasmtime::{AsContextMut, StoreContextMut};

use super::limits::CHUNK_BYTES;

/// How a stream ended.
pub(super) type Outcome<E> = FutureReader<Result<(), E>>;
/// A stream for the guest to read, as WASI 0.3 returns one.
pub(super) type Inflow<T, E> = wasmtime::Result<(StreamReader<T>, Outcome<E>)>;

type Progress = Poll<wasmtime::Result<StreamResult>>;

/// What a guest reads from.
pub(super) trait Inlet: Send + Unpin + Sized + 'static {
    type Item: Lower + Lift + Send + Sync + 'static;
    type Error: Lower + Lift + Send + Sync + 'static;

    /// About `most` items, and none only at the end.
    fn fetch(
        &mut self,
        most: usize,
    ) -> impl Future<Output = Result<Vec<Self::Item>, Self::Error>> + Send;
}

/// What a guest writes to. Dropping it ends the writing.
pub(super) trait Outlet: Send + Unpin + 'static {
    type Error: Send + 'static;

    /// A wait for room, if there is none now.
    fn wait(&self) -> Option<Pending<()>>;

    fn write(&mut self, bytes: &[u8]) -> Result<(), Self::Error>;
}

fn waiting(finish: bool) -> Progress {
    if finish { Poll::Ready(Ok(StreamResult::Cancelled)) } else { Poll::Pending }
}

/// A stream that was given up has not failed.
async fn ending<E>(failed: oneshot::Receiver<E>) -> Result<(), E> {
    failed.await.map_or(Ok(()), Err)
}

pub(super) fn outcome<E: Lower + Lift + Send + Sync + 'static>(
    store: impl AsContextMut,
    ended: impl Future<Output = Result<(), E>> + Send + 'static,
) -> wasmtime::Result<Outcome<E>> {
    FutureReader::new(store, async { wasmtime::error::Ok(ended.await) })
}

/// With an error for an inlet, the stream is empty.
pub(super) fn read<O: Inlet>(
    mut store: impl AsContextMut,
    inlet: Result<O, O::Error>,
) -> Inflow<O::Item, O::Error> {
    let (failure, failed) = oneshot::channel();
    let stream = match inlet {
        Ok(inlet) => {
            let producer = Producer { inlet: Some(inlet), piece: None, failure: Some(failure) };
            StreamReader::new(&mut store, producer)?
        }
        Err(error) => {
            let _ = failure.send(error);
            StreamReader::new(&mut store, std::iter::empty())?
        }
    };
    Ok((stream, outcome(store, ending(failed))?))
}

/// Passes `data` on, and gives a wait for its end. With an error for an outlet, the stream is closed.
pub(super) fn write<O: Outlet>(
    store: impl AsContextMut,
    mut data: StreamReader<u8>,
    outlet: Result<O, O::Error>,
) -> wasmtime::Result<Pending<Result<(), O::Error>>> {
    let (failure, failed) = oneshot::channel();
    match outlet {
        Ok(outlet) => data.pipe(store, Consumer { outlet, room: None, failure: Some(failure) })?,
        Err(error) => {
            let _ = failure.send(error);
            data.close(store)?;
        }
    }
    Ok(Box::pin(ending(failed)))
}

type Fetched<O> = (O, Result<Vec<<O as Inlet>::Item>, <O as Inlet>::Error>);

struct Producer<O: Inlet> {
    /// A piece that is on its way has it. That outlasts a cancelled read, so that nothing is lost.
    inlet: Option<O>,
    piece: Option<Pending<Fetched<O>>>,
    failure: Option<oneshot::Sender<O::Error>>,
}

impl<O: Inlet, D> StreamProducer<D> for Producer<O> {
    type Item = O::Item;
    type Buffer = VecBuffer<O::Item>;

    fn poll_produce<'a>(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        store: StoreContextMut<'a, D>,
        mut destination: Destination<'a, O::Item, Self::Buffer>,
        finish: bool,
    ) -> Progress {
        // A guest can hand this stream back to the host, and then no code of its own runs between pieces.
        if slice::expired() {
            context.waker().wake_by_ref();
            return waiting(finish);
        }
        if let Some(mut inlet) = self.inlet.take() {
            let most = destination.remaining(store).unwrap_or(CHUNK_BYTES).clamp(1, CHUNK_BYTES);
            self.piece = Some(Box::pin(async move {
                let items = inlet.fetch(most).await;
                (inlet, items)
            }));
        }
        let Some(piece) = &mut self.piece else { return Poll::Ready(Ok(StreamResult::Dropped)) };
        let Poll::Ready((inlet, items)) = piece.as_mut().poll(context) else {
            return waiting(finish);
        };
        self.piece = None;
        Poll::Ready(Ok(match items {
            Ok(items) if !items.is_empty() => {
                self.inlet = Some(inlet);
                destination.set_buffer(items.into());
                StreamResult::Completed
            }
            end => {
                self.failure.take().zip(end.err()).map(|(failure, error)| failure.send(error));
                StreamResult::Dropped
            }
        }))
    }
}

struct Consumer<O: Outlet> {
    outlet: O,
    room: Option<Pending<()>>,
    failure: Option<oneshot::Sender<O::Error>>,
}

impl<O: Outlet> Consumer<O> {
    fn poll_room(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.room = self.room.take().or_else(|| self.outlet.wait());
        if let Some(room) = &mut self.room {
            ready!(room.as_mut().poll(context));
            self.room = None;
        }
        Poll::Ready(())
    }
}

impl<O: Outlet, D> StreamConsumer<D> for Consumer<O> {
    type Item = u8;

    fn poll_consume(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        store: StoreContextMut<'_, D>,
        source: Source<'_, u8>,
        finish: bool,
    ) -> Progress {
        if self.poll_room(context).is_pending() {
            return waiting(finish);
        }
        let mut source = source.as_direct(store);
        let offered = source.remaining();
        let len = offered.len().min(CHUNK_BYTES);
        if let Err(error) = self.outlet.write(&offered[..len]) {
            self.failure.take().map(|failure| failure.send(error));
            return Poll::Ready(Ok(StreamResult::Dropped));
        }
        source.mark_read(len);
        Poll::Ready(Ok(StreamResult::Completed))
    }
}
