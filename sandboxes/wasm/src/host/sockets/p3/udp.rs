//! UDP sockets, of which none can be made.

use wasmtime::component::Resource;
use wasmtime_wasi::p3::bindings::sockets::types::{
    ErrorCode, HostUdpSocket, HostUdpSocketWithStore, IpAddressFamily, IpSocketAddress, UdpSocket,
};
use wasmtime_wasi::p3::sockets::SocketResult;

use crate::host::Host;
use crate::host::grant::{Grant, Granted, Shared};

type Handle = Resource<UdpSocket>;

macro_rules! denied {
    ($($($async:ident)? => $name:ident($($parameter:ty),*) -> $value:ty;)+) => {
        $($($async)? fn $name(&mut self, $(_: $parameter),*) -> SocketResult<$value> {
            Err(ErrorCode::AccessDenied.into())
        })+
    };
}

impl HostUdpSocket for Grant {
    denied! {
        async => create(IpAddressFamily) -> Handle;
        async => bind(Handle, IpSocketAddress) -> ();
        async => connect(Handle, IpSocketAddress) -> ();
        => disconnect(Handle) -> ();
        => get_local_address(Handle) -> IpSocketAddress;
        => get_remote_address(Handle) -> IpSocketAddress;
        => get_unicast_hop_limit(Handle) -> u8;
        => set_unicast_hop_limit(Handle, u8) -> ();
        => get_receive_buffer_size(Handle) -> u64;
        => set_receive_buffer_size(Handle, u64) -> ();
        => get_send_buffer_size(Handle) -> u64;
        => set_send_buffer_size(Handle, u64) -> ();
    }

    fn get_address_family(&mut self, _: Handle) -> wasmtime::Result<IpAddressFamily> {
        Err(ErrorCode::AccessDenied.into())
    }

    fn drop(&mut self, _: Handle) -> wasmtime::Result<()> {
        Err(ErrorCode::AccessDenied.into())
    }
}

impl HostUdpSocketWithStore<Host> for Granted {
    async fn send(
        _: &Shared,
        _: Handle,
        _: Vec<u8>,
        _: Option<IpSocketAddress>,
    ) -> SocketResult<()> {
        Err(ErrorCode::AccessDenied.into())
    }

    async fn receive(_: &Shared, _: Handle) -> SocketResult<(Vec<u8>, IpSocketAddress)> {
        Err(ErrorCode::AccessDenied.into())
    }
}
