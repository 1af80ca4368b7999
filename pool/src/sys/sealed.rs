//! A memfd that can no longer change, and a view of its bytes.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::{io, ptr, slice};

use memfd::{FileSeal, MemfdOptions};
use rustix::mm::{self, MapFlags, ProtFlags};

pub(crate) struct Sealed {
    file: File,
    view: usize,
    len: usize,
}

impl Sealed {
    /// Makes a file of `len` zeros, lets `fill` write to it, and seals it.
    pub fn new(len: usize, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<Self> {
        let memfd = MemfdOptions::new()
            .allow_sealing(true)
            .create("berth-image")
            .map_err(io::Error::other)?;
        fill(memfd.as_file())?;
        memfd.as_file().set_len(len as u64)?;
        let seals =
            [FileSeal::SealShrink, FileSeal::SealGrow, FileSeal::SealWrite, FileSeal::SealSeal];
        memfd.add_seals(&seals).map_err(io::Error::other)?;
        let file = memfd.into_file();
        // SAFETY: the kernel picks a free address, so no existing mapping changes.
        let view = unsafe {
            mm::mmap(ptr::null_mut(), len, ProtFlags::READ, MapFlags::PRIVATE, &file, 0)
        }?;
        Ok(Self { file, view: view.expose_provenance(), len })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the view lives as long as `self`, and the seals keep the file `len` bytes long
        // and unchanged.
        unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(self.view), self.len) }
    }
}

impl Drop for Sealed {
    fn drop(&mut self) {
        // SAFETY: every slice of the view borrowed `self`, so none is left. A failure only leaks.
        let _ = unsafe { mm::munmap(ptr::with_exposed_provenance_mut(self.view), self.len) };
    }
}
