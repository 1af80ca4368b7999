//! `wasi:sockets/ip-name-lookup`.

use std::net::IpAddr;

use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::sockets::ip_name_lookup::{self, ResolveAddressStream};
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddress, Network};
use wasmtime_wasi::p2::{DynPollable, Pollable, SocketResult};

use super::attempt::Attempt;
use super::error;
use crate::host::grant::Grant;

enum Lookup {
    Asking(Attempt<Vec<IpAddr>>),
    Found(std::vec::IntoIter<IpAddr>),
}

#[async_trait::async_trait]
impl Pollable for Lookup {
    async fn ready(&mut self) {
        if let Self::Asking(attempt) = self {
            attempt.ready().await;
        }
    }
}

impl ip_name_lookup::Host for Grant {
    fn resolve_addresses(
        &mut self,
        _: Resource<Network>,
        name: String,
    ) -> SocketResult<Resource<ResolveAddressStream>> {
        let lookup = Lookup::Asking(Attempt::start(self.look_up(&name).map_err(error)?));
        Ok(self.hold(lookup)?)
    }
}

impl ip_name_lookup::HostResolveAddressStream for Grant {
    fn resolve_next_address(
        &mut self,
        stream: Resource<ResolveAddressStream>,
    ) -> SocketResult<Option<IpAddress>> {
        let lookup: &mut Lookup = self.held(&stream)?;
        loop {
            match lookup {
                Lookup::Found(addresses) => return Ok(addresses.next().map(IpAddress::from)),
                Lookup::Asking(attempt) => {
                    let found = attempt.take().ok_or(ErrorCode::WouldBlock)?;
                    *lookup =
                        Lookup::Found(found.as_ref().cloned().unwrap_or_default().into_iter());
                    found.map_err(error)?;
                }
            }
        }
    }

    fn subscribe(
        &mut self,
        stream: Resource<ResolveAddressStream>,
    ) -> wasmtime::Result<Resource<DynPollable>> {
        self.pollable::<Lookup, _>(&stream)
    }

    fn drop(&mut self, stream: Resource<ResolveAddressStream>) -> wasmtime::Result<()> {
        self.release::<Lookup, _>(stream)
    }
}
