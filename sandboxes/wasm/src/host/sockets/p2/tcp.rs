//! TCP sockets in 0.2.

use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use berth_system::net::{Socket, Tuning};
use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::sockets::network::{
    ErrorCode, IpAddressFamily, IpSocketAddress, Network,
};
use wasmtime_wasi::p2::bindings::sockets::tcp::{self, ShutdownType, TcpSocket};
use wasmtime_wasi::p2::bindings::sockets::tcp_create_socket;
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, DynPollable, Pollable, SocketResult};

use super::attempt::Attempt;
use super::error;
use super::outflow::Outflow;
use crate::host::grant::Grant;
use crate::host::limits::CHUNK_BYTES;
use crate::host::sockets::options::{Options, nanoseconds, positive};
use crate::host::source::{Origin, Source};

type Handle = Resource<TcpSocket>;
type Input = Resource<DynInputStream>;
type Output = Resource<DynOutputStream>;

struct Tcp {
    family: IpAddressFamily,
    tuning: Tuning,
    state: State,
}

enum State {
    New,
    Connecting(Attempt<Arc<Socket>>, SocketAddr),
    Connected(Arc<Socket>, SocketAddr),
    Failed,
}

#[async_trait::async_trait]
impl Pollable for Tcp {
    async fn ready(&mut self) {
        if let State::Connecting(attempt, _) = &mut self.state {
            attempt.ready().await;
        }
    }
}

impl Grant {
    fn tcp(&mut self, handle: &Handle) -> SocketResult<&mut Tcp> {
        Ok(self.held(handle)?)
    }

    fn connected(&mut self, handle: &Handle) -> SocketResult<(&Socket, SocketAddr)> {
        match &self.tcp(handle)?.state {
            State::Connected(socket, peer) => Ok((socket, *peer)),
            _ => Err(ErrorCode::InvalidState.into()),
        }
    }

    fn options_p2(&mut self, handle: &Handle) -> SocketResult<Options<'_>> {
        let Tcp { tuning, state, .. } = self.tcp(handle)?;
        let socket = if let State::Connected(socket, _) = state { Some(&**socket) } else { None };
        Ok(Options { tuning, socket })
    }
}

impl tcp_create_socket::Host for Grant {
    fn create_tcp_socket(&mut self, family: IpAddressFamily) -> SocketResult<Handle> {
        Ok(self.hold(Tcp { family, tuning: Tuning::default(), state: State::New })?)
    }
}

impl tcp::Host for Grant {}

impl tcp::HostTcpSocket for Grant {
    fn start_connect(
        &mut self,
        handle: Handle,
        _: Resource<Network>,
        peer: IpSocketAddress,
    ) -> SocketResult<()> {
        let peer = SocketAddr::from(peer);
        let Tcp { family, state, .. } = self.tcp(&handle)?;
        if !matches!(state, State::New) {
            return Err(ErrorCode::InvalidState.into());
        }
        if peer.is_ipv4() != (*family == IpAddressFamily::Ipv4) || peer.port() == 0 {
            return Err(ErrorCode::InvalidArgument.into());
        }
        *state = State::Failed;
        let connecting = Attempt::start(self.dial(peer).map_err(error)?);
        self.tcp(&handle)?.state = State::Connecting(connecting, peer);
        Ok(())
    }

    fn finish_connect(&mut self, handle: Handle) -> SocketResult<(Input, Output)> {
        let Tcp { state, tuning, .. } = self.tcp(&handle)?;
        let State::Connecting(attempt, peer) = state else {
            return Err(ErrorCode::NotInProgress.into());
        };
        let (made, peer) = (attempt.take().ok_or(ErrorCode::WouldBlock)?, *peer);
        *state = State::Failed;
        let socket = made.map_err(error)?;
        socket.tune(tuning)?;
        *state = State::Connected(socket.clone(), peer);
        let output: DynOutputStream = Box::new(Outflow(socket.clone()));
        let input = Source::boxed(Origin::Socket, move |_, most| {
            let socket = socket.clone();
            async move { Ok(socket.read(most).await?) }
        });
        Ok((self.table().push(input)?, self.table().push(output)?))
    }

    fn shutdown(&mut self, handle: Handle, how: ShutdownType) -> SocketResult<()> {
        Ok(self.connected(&handle)?.0.shut_down(match how {
            ShutdownType::Receive => Shutdown::Read,
            ShutdownType::Send => Shutdown::Write,
            ShutdownType::Both => Shutdown::Both,
        })?)
    }

    fn local_address(&mut self, handle: Handle) -> SocketResult<IpSocketAddress> {
        Ok(self.connected(&handle)?.0.local_address()?.into())
    }

    fn remote_address(&mut self, handle: Handle) -> SocketResult<IpSocketAddress> {
        Ok(self.connected(&handle)?.1.into())
    }

    fn address_family(&mut self, handle: Handle) -> wasmtime::Result<IpAddressFamily> {
        Ok(self.tcp(&handle)?.family)
    }

    fn subscribe(&mut self, handle: Handle) -> wasmtime::Result<Resource<DynPollable>> {
        self.pollable::<Tcp, _>(&handle)
    }

    fn drop(&mut self, handle: Handle) -> wasmtime::Result<()> {
        self.release::<Tcp, _>(handle)
    }

    async fn start_bind(
        &mut self,
        _: Handle,
        _: Resource<Network>,
        _: IpSocketAddress,
    ) -> SocketResult<()> {
        Err(ErrorCode::AccessDenied.into())
    }

    fn finish_bind(&mut self, _: Handle) -> SocketResult<()> {
        Err(ErrorCode::NotInProgress.into())
    }

    async fn start_listen(&mut self, _: Handle) -> SocketResult<()> {
        Err(ErrorCode::AccessDenied.into())
    }

    fn finish_listen(&mut self, _: Handle) -> SocketResult<()> {
        Err(ErrorCode::NotInProgress.into())
    }

    fn accept(&mut self, _: Handle) -> SocketResult<(Handle, Input, Output)> {
        Err(ErrorCode::InvalidState.into())
    }

    fn is_listening(&mut self, _: Handle) -> wasmtime::Result<bool> {
        Ok(false)
    }

    fn set_listen_backlog_size(&mut self, _: Handle, _: u64) -> SocketResult<()> {
        Err(ErrorCode::NotSupported.into())
    }

    tcp_options!(options_p2: keep_alive_enabled, keep_alive_idle_time, keep_alive_interval,
        keep_alive_count, hop_limit, receive_buffer_size, send_buffer_size);
}
