//! One HTTP/1.1 connection, which moves only while it is polled.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use berth_policy::network::{Address, Destination, Origin, Scheme};
use futures_util::future::BoxFuture;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use rustix::net::sockopt::set_socket_linger;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout_at};

use super::dial::dial;
use super::paced::Paced;
use super::{Trouble, Upload};
use crate::account::{Account, Descriptors};

/// The most that is buffered each way, and so the largest head of a response.
const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Link {
    pub origin: Origin,
    pub address: Address,
    pub sender: SendRequest<Upload>,
    pub wire: Wire,
    _claim: Descriptors,
}

/// The connection's I/O. It is `None` once the connection has ended.
pub(super) struct Wire(Option<BoxFuture<'static, hyper::Result<()>>>);

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<(SendRequest<Upload>, Wire), Trouble> {
    let (sender, connection) =
        Builder::new().max_buf_size(BUFFER_BYTES).handshake(TokioIo::new(stream)).await?;
    Ok((sender, Wire(Some(Box::pin(connection)))))
}

impl Link {
    pub async fn open(
        account: &Arc<Account>,
        destination: &Destination,
        deadline: Instant,
    ) -> Result<Self, Trouble> {
        let (stream, claim, address) = dial(account, destination, deadline).await?;
        // It is closed only when it is idle or cut off, and what is unsent then must not outlast its claim.
        set_socket_linger(&stream, Some(Duration::ZERO))
            .map_err(|errno| Trouble::Connection(errno.into()))?;
        let stream = Paced::new(stream);
        let origin = destination.origin().clone();
        let (sender, wire) = if origin.scheme == Scheme::Https {
            let secured =
                timeout_at(deadline, account.system.tls.secure(account, &origin.host, stream));
            handshake(secured.await.map_err(|_| Trouble::ConnectTimeout)??).await?
        } else {
            handshake(stream).await?
        };
        Ok(Self { origin, address, sender, wire, _claim: claim })
    }

    /// Whether it is idle, and its server has not been seen to close it.
    pub fn is_usable(&mut self) -> bool {
        self.wire.turn(&mut Context::from_waker(Waker::noop()));
        self.wire.0.is_some() && self.sender.is_ready()
    }
}

impl Wire {
    /// A failure reaches whoever waits for the response or its body.
    fn turn(&mut self, context: &mut Context<'_>) {
        self.0.take_if(|connection| connection.as_mut().poll(context).is_ready());
    }

    /// Keeps the connection moving until `wanted` is there.
    pub async fn until<T>(&mut self, wanted: impl Future<Output = T>) -> T {
        let mut wanted = pin!(wanted);
        poll_fn(|context| {
            self.turn(context);
            wanted.as_mut().poll(context)
        })
        .await
    }
}
