//! The methods of a 0.3 descriptor. Each asks the policy, and hands its permit on.

use berth_system::files::{self, Descriptor, Status};
use wasmtime::component::{Access, StreamReader};
use wasmtime_wasi::p3::bindings::filesystem::types::{
    Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, ErrorCode,
    HostDescriptorWithStore, MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p3::filesystem::FilesystemResult as Result;

use super::Contents;
use super::convert::{self, error, follows};
use crate::host::Host;
use crate::host::files::{Fault, Handle, Listing, Pen};
use crate::host::grant::{Granted, Shared, with};
use crate::host::streams::{self, Inflow, Outcome};

type Store<'a> = Access<'a, Host, Granted>;

/// A stream's failure to begin comes through its outcome, unless it is a trap.
fn begun<T>(
    asked: std::result::Result<T, Fault>,
) -> wasmtime::Result<std::result::Result<T, ErrorCode>> {
    match asked {
        Ok(permit) => Ok(Ok(permit)),
        Err(Fault::Files(error)) => Ok(Err(convert::code(error))),
        Err(Fault::Handle(error)) => Err(error.into()),
    }
}

fn write(
    mut store: Store<'_>,
    handle: &Handle,
    data: StreamReader<u8>,
    offset: Option<u64>,
) -> wasmtime::Result<Outcome<ErrorCode>> {
    let permit = begun(store.get().ask(handle, Descriptor::write))?;
    let ended = streams::write(&mut store, data, permit.map(|permit| Pen { permit, offset }))?;
    streams::outcome(store, ended)
}

async fn status_at(
    store: &Shared,
    handle: Handle,
    flags: PathFlags,
    path: String,
) -> Result<Status> {
    let permit = with(store, |grant| grant.walkable(&handle, &path))?;
    files::status_at(permit, follows(flags)).await.map_err(error)
}

impl HostDescriptorWithStore<Host> for Granted {
    fn read_via_stream(mut store: Store<'_>, handle: Handle, offset: u64) -> Inflow<u8, ErrorCode> {
        let permit = begun(store.get().ask(&handle, Descriptor::read))?;
        streams::read(store, permit.map(|permit| Contents { permit, offset }))
    }

    fn write_via_stream(
        store: Store<'_>,
        handle: Handle,
        data: StreamReader<u8>,
        offset: u64,
    ) -> wasmtime::Result<Outcome<ErrorCode>> {
        write(store, &handle, data, Some(offset))
    }

    fn append_via_stream(
        store: Store<'_>,
        handle: Handle,
        data: StreamReader<u8>,
    ) -> wasmtime::Result<Outcome<ErrorCode>> {
        write(store, &handle, data, None)
    }

    fn read_directory(mut store: Store<'_>, handle: Handle) -> Inflow<DirectoryEntry, ErrorCode> {
        let permit = begun(store.get().ask(&handle, Descriptor::list))?;
        streams::read(store, permit.map(Listing::new))
    }

    async fn set_size(store: &Shared, handle: Handle, size: u64) -> Result<()> {
        let permit = with(store, |grant| grant.ask(&handle, Descriptor::write))?;
        files::set_size(&permit, size).await.map_err(error)
    }

    // These three do nothing, as in 0.2.

    async fn advise(store: &Shared, handle: Handle, _: u64, _: u64, _: Advice) -> Result<()> {
        Self::sync(store, handle).await
    }

    async fn sync_data(store: &Shared, handle: Handle) -> Result<()> {
        Self::sync(store, handle).await
    }

    async fn sync(store: &Shared, handle: Handle) -> Result<()> {
        Ok(with(store, |grant| grant.ask(&handle, |_| Ok(())))?)
    }

    async fn get_flags(store: &Shared, handle: Handle) -> Result<DescriptorFlags> {
        with(store, |grant| Ok(convert::flags(grant.held(&handle)?)))
    }

    async fn get_type(store: &Shared, handle: Handle) -> Result<DescriptorType> {
        with(store, |grant| Ok(convert::type_of(grant.held(&handle)?)))
    }

    async fn stat(store: &Shared, handle: Handle) -> Result<DescriptorStat> {
        Ok(convert::stat(with(store, |grant| grant.status(&handle))?))
    }

    async fn stat_at(
        store: &Shared,
        handle: Handle,
        flags: PathFlags,
        path: String,
    ) -> Result<DescriptorStat> {
        status_at(store, handle, flags, path).await.map(convert::stat)
    }

    async fn metadata_hash(store: &Shared, handle: Handle) -> Result<MetadataHashValue> {
        Ok(convert::hash(with(store, |grant| grant.status(&handle))?))
    }

    async fn metadata_hash_at(
        store: &Shared,
        handle: Handle,
        flags: PathFlags,
        path: String,
    ) -> Result<MetadataHashValue> {
        status_at(store, handle, flags, path).await.map(convert::hash)
    }

    async fn is_same_object(store: &Shared, one: Handle, other: Handle) -> wasmtime::Result<bool> {
        Ok(begun(with(store, |grant| grant.is_same_file(&one, &other)))??)
    }

    async fn set_times(
        store: &Shared,
        handle: Handle,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> Result<()> {
        let permit = with(store, |grant| grant.ask(&handle, Descriptor::touch))?;
        files::set_times(&permit, convert::stamps(accessed, modified)?).map_err(error)
    }

    async fn set_times_at(
        store: &Shared,
        handle: Handle,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> Result<()> {
        let permit = with(store, |grant| grant.changeable(&handle, &path))?;
        files::set_times_at(&permit, follows(flags), convert::stamps(accessed, modified)?)
            .map_err(error)
    }

    async fn open_at(
        store: &Shared,
        handle: Handle,
        flags: PathFlags,
        path: String,
        open: OpenFlags,
        access: DescriptorFlags,
    ) -> Result<Handle> {
        let intent = convert::intent(flags, open, access);
        let permit =
            with(store, |grant| grant.ask(&handle, |held| held.open(path.as_bytes(), intent)))?;
        let opened = files::open(permit).await.map_err(error)?;
        Ok(with(store, |grant| grant.hold(opened))?)
    }

    async fn readlink_at(store: &Shared, handle: Handle, path: String) -> Result<String> {
        files::read_link(with(store, |grant| grant.walkable(&handle, &path))?).await.map_err(error)
    }

    async fn create_directory_at(store: &Shared, handle: Handle, path: String) -> Result<()> {
        files::create_directory(&with(store, |grant| grant.changeable(&handle, &path))?)
            .map_err(error)
    }

    async fn remove_directory_at(store: &Shared, handle: Handle, path: String) -> Result<()> {
        files::remove_directory(&with(store, |grant| grant.changeable(&handle, &path))?)
            .map_err(error)
    }

    async fn unlink_file_at(store: &Shared, handle: Handle, path: String) -> Result<()> {
        files::remove_file(&with(store, |grant| grant.changeable(&handle, &path))?).map_err(error)
    }

    async fn rename_at(
        store: &Shared,
        handle: Handle,
        path: String,
        to: Handle,
        to_path: String,
    ) -> Result<()> {
        Ok(with(store, |grant| grant.rename((&handle, &path), (&to, &to_path)))?)
    }

    async fn link_at(
        store: &Shared,
        handle: Handle,
        flags: PathFlags,
        path: String,
        to: Handle,
        to_path: String,
    ) -> Result<()> {
        Ok(with(store, |grant| grant.link((&handle, &path), follows(flags), (&to, &to_path)))?)
    }

    async fn symlink_at(
        store: &Shared,
        handle: Handle,
        target: String,
        path: String,
    ) -> Result<()> {
        Ok(with(store, |grant| grant.symlink(&handle, &target, &path))?)
    }
}
