//! `wasi:sockets` 0.2. UDP stays with `wasmtime-wasi`, which is told to refuse it.

mod attempt;
mod lookup;
mod outflow;
mod tcp;

use berth_system::net::Trouble;
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::SocketError;
use wasmtime_wasi::p2::bindings::sockets::network::{self, ErrorCode};
use wasmtime_wasi::p2::bindings::sockets::{ip_name_lookup, tcp_create_socket};

use crate::host::Host;
use crate::host::grant::Grant;

pub(in crate::host) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    use wasmtime_wasi::p2::bindings::sockets::tcp;
    ip_name_lookup::add_to_linker::<_, HasSelf<Grant>>(linker, |host| &mut host.grant)?;
    tcp_create_socket::add_to_linker::<_, HasSelf<Grant>>(linker, |host| &mut host.grant)?;
    tcp::add_to_linker::<_, HasSelf<Grant>>(linker, |host| &mut host.grant)
}

fn error(trouble: Trouble) -> SocketError {
    match trouble {
        Trouble::Denied => ErrorCode::AccessDenied,
        Trouble::Limit => ErrorCode::NewSocketLimit,
        Trouble::Lookup => ErrorCode::NameUnresolvable,
        Trouble::ConnectTimeout => ErrorCode::Timeout,
        Trouble::Connection(error) => error.into(),
        _ => ErrorCode::Unknown,
    }
    .into()
}

impl network::Host for Grant {
    fn convert_error_code(&mut self, error: SocketError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn network_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        Ok(self.table().get(&error)?.downcast_ref::<std::io::Error>().map(ErrorCode::from))
    }
}

impl network::HostNetwork for Grant {
    fn drop(&mut self, network: Resource<network::Network>) -> wasmtime::Result<()> {
        self.release::<network::Network, _>(network)
    }
}
