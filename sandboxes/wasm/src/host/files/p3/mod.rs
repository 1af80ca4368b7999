//! `wasi:filesystem` 0.3.

mod convert;
mod descriptor;

use berth_policy::{Permit, Read};
use berth_sandbox::Pending;
use berth_system::files::Node;
use std::sync::Arc;
use wasmtime::component::Linker;
use wasmtime_wasi::p3::bindings::filesystem::preopens;
use wasmtime_wasi::p3::bindings::filesystem::types::{self, DirectoryEntry, ErrorCode};
use wasmtime_wasi::p3::filesystem::FilesystemError;

use super::{Handle, Listing, Pen, read};
use crate::host::Host;
use crate::host::grant::{Grant, Granted};
use crate::host::streams::{Inlet, Outlet};

pub(in crate::host) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    types::add_to_linker::<_, Granted>(linker, |host| &mut host.grant)?;
    preopens::add_to_linker::<_, Granted>(linker, |host| &mut host.grant)
}

impl preopens::Host for Grant {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Handle, String)>> {
        self.preopens()
    }
}

impl types::Host for Grant {
    fn convert_error_code(&mut self, error: FilesystemError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }
}

impl types::HostDescriptor for Grant {
    fn drop(&mut self, handle: Handle) -> wasmtime::Result<()> {
        self.release::<berth_system::files::Descriptor, _>(handle)
    }
}

struct Contents {
    permit: Permit<Arc<Node>, Read>,
    offset: u64,
}

impl Inlet for Contents {
    type Item = u8;
    type Error = ErrorCode;

    async fn fetch(&mut self, most: usize) -> Result<Vec<u8>, ErrorCode> {
        let bytes = read(self.permit.clone(), self.offset, most).await.map_err(convert::code)?;
        self.offset += bytes.len() as u64;
        Ok(bytes)
    }
}

impl Inlet for Listing {
    type Item = DirectoryEntry;
    type Error = ErrorCode;

    async fn fetch(&mut self, _: usize) -> Result<Vec<DirectoryEntry>, ErrorCode> {
        Ok(self.next().await.map_err(convert::code)?.map(convert::entry).into_iter().collect())
    }
}

impl Outlet for Pen {
    type Error = ErrorCode;

    fn wait(&self) -> Option<Pending<()>> {
        None
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), ErrorCode> {
        self.write_all(bytes).map_err(convert::code)
    }
}
