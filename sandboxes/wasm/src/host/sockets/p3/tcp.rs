//! TCP sockets in 0.3.

use std::mem;
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use berth_sandbox::Pending;
use berth_system::net::{Socket, Tuning};
use bytes::Bytes;
use wasmtime::component::{Access, Resource, StreamReader};
use wasmtime_wasi::p3::bindings::sockets::types::{
    ErrorCode, HostTcpSocket, HostTcpSocketWithStore, IpAddressFamily, IpSocketAddress, TcpSocket,
};
use wasmtime_wasi::p3::sockets::{SocketError, SocketResult};

use super::code;
use crate::host::Host;
use crate::host::grant::{Grant, Granted, Shared, with};
use crate::host::limits::CHUNK_BYTES;
use crate::host::sockets::options::{Options, nanoseconds, positive};
use crate::host::streams::{self, Inflow, Inlet, Outcome, Outlet};

type Handle = Resource<TcpSocket>;
type Store<'a> = Access<'a, Host, Granted>;

struct Tcp {
    family: IpAddressFamily,
    tuning: Tuning,
    /// A socket has one try at a connection.
    tried: bool,
    link: Option<Link>,
}

struct Link {
    socket: Arc<Socket>,
    peer: SocketAddr,
    /// Each direction can be taken once.
    sending: bool,
    receiving: bool,
}

struct Receiving(Arc<Socket>);

impl Inlet for Receiving {
    type Item = u8;
    type Error = ErrorCode;

    async fn fetch(&mut self, most: usize) -> Result<Vec<u8>, ErrorCode> {
        Ok(self.0.read(most).await?.into())
    }
}

impl Drop for Receiving {
    fn drop(&mut self) {
        let _ = self.0.shut_down(Shutdown::Read);
    }
}

struct Sending(Arc<Socket>);

impl Outlet for Sending {
    type Error = ErrorCode;

    fn wait(&self) -> Option<Pending<()>> {
        let socket = matches!(self.0.is_writable(), Ok(false)).then(|| self.0.clone())?;
        Some(Box::pin(async move { socket.writable().await }))
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), ErrorCode> {
        Ok(self.0.write(Bytes::copy_from_slice(bytes))?)
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        let _ = self.0.shut_down(Shutdown::Write);
    }
}

impl Grant {
    fn socket(&mut self, handle: &Handle) -> SocketResult<&mut Tcp> {
        self.held(handle).map_err(SocketError::trap)
    }

    fn link_of(&mut self, handle: &Handle) -> SocketResult<&Link> {
        Ok(self.socket(handle)?.link.as_ref().ok_or(ErrorCode::InvalidState)?)
    }

    fn direction(
        &mut self,
        handle: &Handle,
        taken: impl FnOnce(&mut Link) -> &mut bool,
    ) -> wasmtime::Result<Result<Arc<Socket>, ErrorCode>> {
        let link = self.held::<Tcp, _>(handle)?.link.as_mut();
        let socket =
            link.and_then(|link| (!mem::replace(taken(link), true)).then(|| link.socket.clone()));
        Ok(socket.ok_or(ErrorCode::InvalidState))
    }

    fn options_p3(&mut self, handle: &Handle) -> SocketResult<Options<'_>> {
        let Tcp { tuning, link, .. } = self.socket(handle)?;
        Ok(Options { tuning, socket: link.as_ref().map(|link| &*link.socket) })
    }
}

impl HostTcpSocketWithStore<Host> for Granted {
    async fn connect(store: &Shared, handle: Handle, peer: IpSocketAddress) -> SocketResult<()> {
        let peer = SocketAddr::from(peer);
        let connecting = with(store, |grant| {
            let Tcp { family, tried, .. } = grant.socket(&handle)?;
            if peer.is_ipv4() != (*family == IpAddressFamily::Ipv4) || peer.port() == 0 {
                return Err(ErrorCode::InvalidArgument.into());
            }
            if mem::replace(tried, true) {
                return Err(ErrorCode::InvalidState.into());
            }
            SocketResult::Ok(grant.dial(peer).map_err(code)?)
        })?;
        let socket = connecting.await.map_err(code)?;
        with(store, |grant| {
            let Tcp { tuning, link, .. } = grant.socket(&handle)?;
            socket.tune(tuning).map_err(ErrorCode::from)?;
            *link = Some(Link { socket, peer, sending: false, receiving: false });
            Ok(())
        })
    }

    async fn listen(_: Store<'_>, _: Handle) -> SocketResult<StreamReader<Handle>> {
        Err(ErrorCode::AccessDenied.into())
    }

    fn send(
        mut store: Store<'_>,
        handle: Handle,
        data: StreamReader<u8>,
    ) -> wasmtime::Result<Outcome<ErrorCode>> {
        let socket = store.get().direction(&handle, |link| &mut link.sending)?;
        let ended = streams::write(&mut store, data, socket.clone().map(Sending))?;
        streams::outcome(store, async { Ok(ended.await.and(socket)?.flushed().await?) })
    }

    fn receive(mut store: Store<'_>, handle: Handle) -> Inflow<u8, ErrorCode> {
        let socket = store.get().direction(&handle, |link| &mut link.receiving)?;
        streams::read(store, socket.map(Receiving))
    }
}

impl HostTcpSocket for Grant {
    fn create(&mut self, family: IpAddressFamily) -> SocketResult<Handle> {
        self.hold(Tcp { family, tuning: Tuning::default(), tried: false, link: None })
            .map_err(SocketError::trap)
    }

    fn get_local_address(&mut self, handle: Handle) -> SocketResult<IpSocketAddress> {
        Ok(self.link_of(&handle)?.socket.local_address().map_err(ErrorCode::from)?.into())
    }

    fn get_remote_address(&mut self, handle: Handle) -> SocketResult<IpSocketAddress> {
        Ok(self.link_of(&handle)?.peer.into())
    }

    fn get_address_family(&mut self, handle: Handle) -> wasmtime::Result<IpAddressFamily> {
        Ok(self.held::<Tcp, _>(&handle)?.family)
    }

    fn drop(&mut self, handle: Handle) -> wasmtime::Result<()> {
        self.release::<Tcp, _>(handle)
    }

    async fn bind(&mut self, _: Handle, _: IpSocketAddress) -> SocketResult<()> {
        Err(ErrorCode::AccessDenied.into())
    }

    fn get_is_listening(&mut self, _: Handle) -> wasmtime::Result<bool> {
        Ok(false)
    }

    fn set_listen_backlog_size(&mut self, _: Handle, _: u64) -> SocketResult<()> {
        Err(ErrorCode::NotSupported.into())
    }

    tcp_options!(options_p3: get_keep_alive_enabled, get_keep_alive_idle_time, get_keep_alive_interval,
        get_keep_alive_count, get_hop_limit, get_receive_buffer_size, get_send_buffer_size);
}
