//! `wasi:filesystem` 0.2.

mod convert;
mod descriptor;
mod sink;

use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::bindings::filesystem::{preopens, types};
use wasmtime_wasi::p2::{FsError, FsResult};

use super::{Handle, Listing};
use crate::host::Host;
use crate::host::grant::Grant;

pub(in crate::host) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, HasSelf<Grant>>(linker, |host| &mut host.grant)?;
    preopens::add_to_linker::<_, HasSelf<Grant>>(linker, |host| &mut host.grant)
}

impl preopens::Host for Grant {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Handle, String)>> {
        self.preopens()
    }
}

impl types::Host for Grant {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<types::ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<types::ErrorCode>> {
        Ok(self.table().get(&error)?.downcast_ref().copied().map(convert::code))
    }
}

impl types::HostDirectoryEntryStream for Grant {
    async fn read_directory_entry(
        &mut self,
        stream: Resource<types::DirectoryEntryStream>,
    ) -> FsResult<Option<types::DirectoryEntry>> {
        let listing: &mut Listing = self.held(&stream)?;
        Ok(listing.next().await.map_err(convert::error)?.map(convert::entry))
    }

    fn drop(&mut self, stream: Resource<types::DirectoryEntryStream>) -> wasmtime::Result<()> {
        self.release::<Listing, _>(stream)
    }
}
