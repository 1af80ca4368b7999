//! Accepts connections on every worker, and gives each to the one that has the fewest.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, net};

use http::HeaderValue;
use hyper::service::service_fn;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::{Client, Front, request};
use crate::connection::{self, Place, Port};
use crate::descriptors;
use crate::workers::Worker;

/// One worker's connections.
struct Desk {
    worker: Arc<Worker>,
    connections: AtomicUsize,
    /// One for each worker, since a connection takes its lock on every poll.
    closing: watch::Sender<bool>,
}

/// The open port.
pub struct Listening(Arc<[Desk]>);

impl Listening {
    /// Starts accepting on every worker.
    pub fn start(
        front: &Arc<Front>,
        listener: &net::TcpListener,
        tls: Option<TlsAcceptor>,
        workers: &[Arc<Worker>],
    ) -> io::Result<Self> {
        let desk = |worker: &Arc<Worker>| Desk {
            worker: worker.clone(),
            connections: 0.into(),
            closing: watch::Sender::new(false),
        };
        let desks: Arc<[Desk]> = workers.iter().map(desk).collect();
        let (config, limits) = (front.config.clone(), &front.config.limits);
        let most = descriptors::for_clients(limits.connections);
        if most < limits.connections {
            tracing::warn!(most, "the limit on open files allows fewer than limits.connections");
        }
        let port = Port::new(config, tls, most, limits.connections_per_address);
        for worker in workers {
            let _runtime = worker.runtime.enter();
            let listener = TcpListener::from_std(listener.try_clone()?)?;
            tokio::spawn(accept(
                front.clone(),
                desks.clone(),
                worker.index,
                listener,
                port.clone(),
            ));
        }
        Ok(Self(desks))
    }

    /// Stops accepting, and closes each connection after its current requests.
    pub fn close(&self) {
        self.0.iter().for_each(|desk| _ = desk.closing.send_replace(true));
    }

    pub fn connections(&self) -> usize {
        self.0.iter().map(|desk| desk.connections.load(Relaxed)).sum()
    }
}

async fn closing(desk: &Desk) {
    let _ = desk.closing.subscribe().wait_for(|closing| *closing).await;
}

async fn accept(
    front: Arc<Front>,
    desks: Arc<[Desk]>,
    own: usize,
    listener: TcpListener,
    port: Arc<Port>,
) {
    loop {
        let (stream, peer, place) = tokio::select! {
            biased;
            () = closing(&desks[own]) => return,
            accepted = port.accept(&listener) => accepted,
        };
        // The worker with the fewest connections takes it, and this one if it is among those.
        let load = |index: &usize| (desks[*index].connections.load(Relaxed), *index != own);
        let chosen = (0..desks.len()).min_by_key(load).unwrap_or(own);
        let Ok(stream) = move_to(&desks[chosen].worker, stream, chosen == own) else { continue };
        desks[chosen].connections.fetch_add(1, Relaxed);
        let seat = Seat { desks: desks.clone(), index: chosen, place };
        desks[chosen].worker.runtime.spawn(serve(front.clone(), seat, stream, peer));
    }
}

fn move_to(worker: &Worker, stream: TcpStream, already_there: bool) -> io::Result<TcpStream> {
    if already_there {
        return Ok(stream);
    }
    let _runtime = worker.runtime.enter();
    TcpStream::from_std(stream.into_std()?)
}

/// Counts a connection for as long as it lives.
struct Seat {
    desks: Arc<[Desk]>,
    index: usize,
    place: Place,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.desks[self.index].connections.fetch_sub(1, Relaxed);
    }
}

async fn serve(front: Arc<Front>, seat: Seat, stream: TcpStream, address: IpAddr) {
    let desk = &seat.desks[seat.index];
    let Ok(address_header) = HeaderValue::try_from(address.to_string()) else { return };
    let trusted = front.config.routing.trusts(address);
    let client = Arc::new(Client {
        front,
        worker: desk.worker.clone(),
        address,
        address_header,
        trusted,
        old: false.into(),
    });
    let service = service_fn(|request| request::handle(client.clone(), request));
    let served = connection::serve(&seat.place.port, stream, service, closing(desk)).await;
    let Some(served) = served else { return };
    if served.broken && client.old.load(Relaxed) {
        // An orderly close would make a cut-off body look whole.
        served.transport.abort();
    } else {
        served.transport.close().await;
    }
}
