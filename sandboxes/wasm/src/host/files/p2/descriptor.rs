//! The methods of a 0.2 descriptor. Each asks the policy, and hands its permit on.

use berth_system::files::{self, Descriptor, Status};
use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntryStream,
    MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};

use super::convert::{self, error, follows};
use super::sink::Sink;
use crate::host::files::{Handle, Listing, Pen, read};
use crate::host::grant::Grant;
use crate::host::limits::CHUNK_BYTES;
use crate::host::source::{Origin, Source};

impl Grant {
    async fn status_at(
        &mut self,
        handle: Handle,
        flags: PathFlags,
        path: String,
    ) -> FsResult<Status> {
        files::status_at(self.walkable(&handle, &path)?, follows(flags)).await.map_err(error)
    }

    fn sink(
        &mut self,
        handle: &Handle,
        offset: Option<u64>,
    ) -> FsResult<Resource<DynOutputStream>> {
        let permit = self.ask(handle, Descriptor::write)?;
        Ok(self.table().push::<DynOutputStream>(Box::new(Sink(Some(Pen { permit, offset }))))?)
    }
}

impl types::HostDescriptor for Grant {
    fn read_via_stream(
        &mut self,
        handle: Handle,
        offset: u64,
    ) -> FsResult<Resource<DynInputStream>> {
        let permit = self.ask(&handle, Descriptor::read)?;
        let source = Source::boxed(Origin::File, move |fetched, most| {
            let bytes = read(permit.clone(), offset.saturating_add(fetched), most);
            async { Ok(bytes.await?.into()) }
        });
        Ok(self.table().push(source)?)
    }

    fn write_via_stream(
        &mut self,
        handle: Handle,
        offset: u64,
    ) -> FsResult<Resource<DynOutputStream>> {
        self.sink(&handle, Some(offset))
    }

    fn append_via_stream(&mut self, handle: Handle) -> FsResult<Resource<DynOutputStream>> {
        self.sink(&handle, None)
    }

    async fn read(&mut self, handle: Handle, len: u64, offset: u64) -> FsResult<(Vec<u8>, bool)> {
        let most = CHUNK_BYTES.min(len.try_into().unwrap_or(usize::MAX));
        let bytes =
            read(self.ask(&handle, Descriptor::read)?, offset, most).await.map_err(error)?;
        let ended = bytes.is_empty() && len > 0;
        Ok((bytes, ended))
    }

    async fn write(&mut self, handle: Handle, bytes: Vec<u8>, offset: u64) -> FsResult<u64> {
        Ok(files::write(&self.ask(&handle, Descriptor::write)?, &bytes, offset).map_err(error)?
            as u64)
    }

    async fn set_size(&mut self, handle: Handle, size: u64) -> FsResult<()> {
        files::set_size(&self.ask(&handle, Descriptor::write)?, size).await.map_err(error)
    }

    /// Advice is ignored: it would let a guest fill or empty the host's caches.
    async fn advise(&mut self, handle: Handle, _: u64, _: u64, _: Advice) -> FsResult<()> {
        Ok(self.ask(&handle, |_| Ok(()))?)
    }

    /// Assets never change, and scratch is never stored.
    async fn sync(&mut self, handle: Handle) -> FsResult<()> {
        Ok(self.ask(&handle, |_| Ok(()))?)
    }

    async fn sync_data(&mut self, handle: Handle) -> FsResult<()> {
        self.sync(handle).await
    }

    async fn get_flags(&mut self, handle: Handle) -> FsResult<DescriptorFlags> {
        Ok(convert::flags(self.held(&handle)?))
    }

    async fn get_type(&mut self, handle: Handle) -> FsResult<DescriptorType> {
        Ok(convert::type_of(self.held(&handle)?))
    }

    async fn stat(&mut self, handle: Handle) -> FsResult<DescriptorStat> {
        Ok(convert::stat(self.status(&handle)?))
    }

    async fn stat_at(
        &mut self,
        handle: Handle,
        flags: PathFlags,
        path: String,
    ) -> FsResult<DescriptorStat> {
        self.status_at(handle, flags, path).await.map(convert::stat)
    }

    async fn metadata_hash(&mut self, handle: Handle) -> FsResult<MetadataHashValue> {
        Ok(convert::hash(self.status(&handle)?))
    }

    async fn metadata_hash_at(
        &mut self,
        handle: Handle,
        flags: PathFlags,
        path: String,
    ) -> FsResult<MetadataHashValue> {
        self.status_at(handle, flags, path).await.map(convert::hash)
    }

    async fn is_same_object(&mut self, one: Handle, other: Handle) -> wasmtime::Result<bool> {
        Ok(self.is_same_file(&one, &other).map_err(FsError::from)?)
    }

    async fn set_times(
        &mut self,
        handle: Handle,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        files::set_times(
            &self.ask(&handle, Descriptor::touch)?,
            convert::stamps(accessed, modified)?,
        )
        .map_err(error)
    }

    async fn set_times_at(
        &mut self,
        handle: Handle,
        flags: PathFlags,
        path: String,
        accessed: NewTimestamp,
        modified: NewTimestamp,
    ) -> FsResult<()> {
        let stamps = convert::stamps(accessed, modified)?;
        files::set_times_at(&self.changeable(&handle, &path)?, follows(flags), stamps)
            .map_err(error)
    }

    async fn read_directory(&mut self, handle: Handle) -> FsResult<Resource<DirectoryEntryStream>> {
        let permit = self.ask(&handle, Descriptor::list)?;
        Ok(self.hold(Listing::new(permit))?)
    }

    async fn open_at(
        &mut self,
        handle: Handle,
        flags: PathFlags,
        path: String,
        open: OpenFlags,
        access: DescriptorFlags,
    ) -> FsResult<Handle> {
        let permit = self.ask(&handle, |held| {
            held.open(path.as_bytes(), convert::intent(flags, open, access))
        })?;
        Ok(self.hold(files::open(permit).await.map_err(error)?)?)
    }

    async fn readlink_at(&mut self, handle: Handle, path: String) -> FsResult<String> {
        files::read_link(self.walkable(&handle, &path)?).await.map_err(error)
    }

    async fn create_directory_at(&mut self, handle: Handle, path: String) -> FsResult<()> {
        files::create_directory(&self.changeable(&handle, &path)?).map_err(error)
    }

    async fn remove_directory_at(&mut self, handle: Handle, path: String) -> FsResult<()> {
        files::remove_directory(&self.changeable(&handle, &path)?).map_err(error)
    }

    async fn unlink_file_at(&mut self, handle: Handle, path: String) -> FsResult<()> {
        files::remove_file(&self.changeable(&handle, &path)?).map_err(error)
    }

    async fn rename_at(
        &mut self,
        handle: Handle,
        path: String,
        to: Handle,
        to_path: String,
    ) -> FsResult<()> {
        Ok(self.rename((&handle, &path), (&to, &to_path))?)
    }

    async fn link_at(
        &mut self,
        handle: Handle,
        flags: PathFlags,
        path: String,
        to: Handle,
        to_path: String,
    ) -> FsResult<()> {
        Ok(self.link((&handle, &path), follows(flags), (&to, &to_path))?)
    }

    async fn symlink_at(&mut self, handle: Handle, target: String, path: String) -> FsResult<()> {
        Ok(self.symlink(&handle, &target, &path)?)
    }

    fn drop(&mut self, handle: Handle) -> wasmtime::Result<()> {
        self.release::<Descriptor, _>(handle)
    }
}
