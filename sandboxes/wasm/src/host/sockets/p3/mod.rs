//! `wasi:sockets` 0.3.

mod tcp;
mod udp;

use berth_system::net::Trouble;
use wasmtime::component::Linker;
use wasmtime_wasi::p3::bindings::sockets::ip_name_lookup::{self, ErrorCode as LookupError};
use wasmtime_wasi::p3::bindings::sockets::types::{self, ErrorCode, IpAddress};
use wasmtime_wasi::p3::sockets::SocketError;

use crate::host::Host;
use crate::host::grant::{Grant, Granted, Shared, with};

pub(in crate::host) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    ip_name_lookup::add_to_linker::<_, Granted>(linker, |host| &mut host.grant)?;
    types::add_to_linker::<_, Granted>(linker, |host| &mut host.grant)
}

fn code(trouble: Trouble) -> ErrorCode {
    match trouble {
        Trouble::Denied => ErrorCode::AccessDenied,
        Trouble::ConnectTimeout => ErrorCode::Timeout,
        Trouble::Connection(error) => error.into(),
        Trouble::Limit => ErrorCode::Other(Some("a limit on connections is reached".into())),
        _ => ErrorCode::Other(None),
    }
}

impl types::Host for Grant {
    fn convert_error_code(&mut self, error: SocketError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }
}

impl ip_name_lookup::Host for Grant {}

impl ip_name_lookup::HostWithStore<Host> for Granted {
    async fn resolve_addresses(
        store: &Shared,
        name: String,
    ) -> wasmtime::Result<Result<Vec<IpAddress>, LookupError>> {
        let found = async { with(store, |grant| grant.look_up(&name))?.await };
        Ok(match found.await {
            Ok(addresses) => Ok(addresses.into_iter().map(IpAddress::from).collect()),
            Err(Trouble::Denied) => Err(LookupError::AccessDenied),
            Err(Trouble::Lookup) => Err(LookupError::NameUnresolvable),
            Err(_) => Err(LookupError::TemporaryResolverFailure),
        })
    }
}
