//! The calls on a descriptor that move none of its contents.

use berth_policy::Memory;
use berth_system::files::{self, Kind};

use super::abi::{
    self, ALL_RIGHTS, FILESTAT_BYTES, RIGHT_TO_LIST, RIGHT_TO_READ, RIGHT_TO_RESIZE, RIGHT_TO_SEEK,
    RIGHT_TO_WRITE, put_words,
};
use super::{Entry, Errno, Outcome, Process, Target};

const ADVICES: u32 = 6;
/// wasi-libc takes either for a sign that a file is open for reading.
const READING: u64 = RIGHT_TO_READ | RIGHT_TO_LIST;
const DIRECTORY_RIGHTS: u64 = ALL_RIGHTS & !(RIGHT_TO_WRITE | RIGHT_TO_SEEK | RIGHT_TO_RESIZE);

#[expect(missing_docs, reason = "WASI defines them")]
impl Process {
    /// Closing standard output ends the response.
    fn close(&self, entry: &Entry) {
        if let Target::Output = entry.target {
            self.output.close();
        }
    }

    pub fn fd_close(&mut self, _: &mut Memory<'_>, fd: u32) -> Outcome {
        let closed = self.table.remove(fd)?;
        self.close(&closed);
        Ok(())
    }

    pub fn fd_renumber(&mut self, _: &mut Memory<'_>, fd: u32, to: u32) -> Outcome {
        self.table.get(to)?;
        if fd != to {
            let moved = self.table.remove(fd)?;
            let closed = std::mem::replace(self.table.get(to)?, moved);
            self.close(&closed);
        }
        Ok(())
    }

    /// Of the rights, only those to read and to write mean anything. C libraries ask for no more than a
    /// directory says that it passes on, so each claims them all.
    pub fn fd_fdstat_get(&mut self, memory: &mut Memory<'_>, fd: u32, result: u32) -> Outcome {
        let Entry { target, flags } = self.table.get(fd)?;
        let (kind, rights) = match target {
            Target::Input => (Kind::Unknown, RIGHT_TO_READ),
            Target::Output | Target::Log => (Kind::Unknown, RIGHT_TO_WRITE),
            Target::Directory { .. } => (Kind::Directory, DIRECTORY_RIGHTS),
            Target::File { descriptor, .. } => {
                let reads = descriptor.read().map_or(0, |_| READING);
                let writes = descriptor.write().map_or(0, |_| RIGHT_TO_WRITE);
                (Kind::File, ALL_RIGHTS & !(READING | RIGHT_TO_WRITE) | reads | writes)
            }
        };
        let inheriting = if kind == Kind::Directory { ALL_RIGHTS } else { rights };
        let record = [abi::filetype(kind) | u64::from(*flags) << 16, rights, inheriting];
        put_words(memory, memory.span(result, 24)?, record);
        Ok(())
    }

    pub fn fd_fdstat_set_flags(&mut self, _: &mut Memory<'_>, fd: u32, flags: u32) -> Outcome {
        self.table.get(fd)?.flags = abi::fdflags(flags)?;
        Ok(())
    }

    pub fn fd_fdstat_set_rights(
        &mut self,
        _: &mut Memory<'_>,
        fd: u32,
        _base: u64,
        _inheriting: u64,
    ) -> Outcome {
        self.table.get(fd)?;
        Err(Errno::NOTSUP)
    }

    pub fn fd_filestat_get(&mut self, memory: &mut Memory<'_>, fd: u32, result: u32) -> Outcome {
        self.table.get(fd)?;
        let result = memory.span(result, FILESTAT_BYTES)?;
        match self.descriptor(fd) {
            Ok(descriptor) => {
                abi::put_filestat(memory, result, &files::status(&descriptor.inspect())?)
            }
            Err(_) => memory.write(result).fill(0),
        }
        Ok(())
    }

    pub async fn fd_filestat_set_size(
        &mut self,
        _: &mut Memory<'_>,
        fd: u32,
        size: u64,
    ) -> Outcome {
        Ok(files::set_size(&self.descriptor(fd)?.write()?, size).await?)
    }

    /// It never shortens the file.
    pub async fn fd_allocate(
        &mut self,
        _: &mut Memory<'_>,
        fd: u32,
        offset: u64,
        len: u64,
    ) -> Outcome {
        let permit = self.descriptor(fd)?.write()?;
        Ok(files::allocate(&permit, offset.checked_add(len).ok_or(Errno::INVAL)?).await?)
    }

    pub fn fd_filestat_set_times(
        &mut self,
        _: &mut Memory<'_>,
        fd: u32,
        accessed: u64,
        modified: u64,
        flags: u32,
    ) -> Outcome {
        let stamps = abi::stamps(accessed, modified, flags)?;
        Ok(files::set_times(&self.descriptor(fd)?.touch()?, stamps)?)
    }

    /// Advice is ignored: it would let a guest fill or empty the host's caches.
    pub fn fd_advise(
        &mut self,
        _: &mut Memory<'_>,
        fd: u32,
        _offset: u64,
        _len: u64,
        advice: u32,
    ) -> Outcome {
        if advice >= ADVICES {
            return Err(Errno::INVAL);
        }
        self.file(fd).map(drop)
    }

    /// Assets never change, and scratch is never stored.
    pub fn fd_sync(&mut self, _: &mut Memory<'_>, fd: u32) -> Outcome {
        self.descriptor(fd).map(drop)
    }

    pub fn fd_datasync(&mut self, memory: &mut Memory<'_>, fd: u32) -> Outcome {
        self.fd_sync(memory, fd)
    }

    pub fn fd_seek(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        offset: u64,
        whence: u32,
        result: u32,
    ) -> Outcome {
        let (descriptor, position) = self.file(fd)?;
        let result = memory.span(result, 8)?;
        let from = match whence {
            0 => 0,
            1 => *position,
            2 => files::status(&descriptor.inspect())?.size,
            _ => return Err(Errno::INVAL),
        };
        let to = from.checked_add_signed(offset.cast_signed());
        *position = to.filter(|&to| i64::try_from(to).is_ok()).ok_or(Errno::INVAL)?;
        put_words(memory, result, [*position]);
        Ok(())
    }

    pub fn fd_tell(&mut self, memory: &mut Memory<'_>, fd: u32, result: u32) -> Outcome {
        self.fd_seek(memory, fd, 0, 1, result)
    }

    fn given_name(&mut self, fd: u32) -> Result<&'static str, Errno> {
        match self.table.get(fd)?.target {
            Target::Directory { name: Some(name), .. } => Ok(name),
            _ => Err(Errno::BADF),
        }
    }

    pub fn fd_prestat_get(&mut self, memory: &mut Memory<'_>, fd: u32, result: u32) -> Outcome {
        let name = self.given_name(fd)?;
        put_words(memory, memory.span(result, 8)?, [(name.len() as u64) << 32]);
        Ok(())
    }

    pub fn fd_prestat_dir_name(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        buffer: u32,
        len: u32,
    ) -> Outcome {
        let name = self.given_name(fd)?;
        if name.len() > len as usize {
            return Err(Errno::NAMETOOLONG);
        }
        memory.put(memory.span(buffer, len)?, name.as_bytes());
        Ok(())
    }

    /// Preview 1 has no call that makes a socket, and a guest is given none.
    fn no_socket(&mut self, fd: u32) -> Outcome {
        self.table.get(fd)?;
        Err(Errno::NOTSOCK)
    }

    pub fn sock_accept(&mut self, _: &mut Memory<'_>, fd: u32, _: u32, _: u32) -> Outcome {
        self.no_socket(fd)
    }

    #[expect(clippy::too_many_arguments, reason = "WASI defines them")]
    pub fn sock_recv(
        &mut self,
        _: &mut Memory<'_>,
        fd: u32,
        _: u32,
        _: u32,
        _: u32,
        _: u32,
        _: u32,
    ) -> Outcome {
        self.no_socket(fd)
    }

    pub fn sock_send(
        &mut self,
        _: &mut Memory<'_>,
        fd: u32,
        _: u32,
        _: u32,
        _: u32,
        _: u32,
    ) -> Outcome {
        self.no_socket(fd)
    }

    pub fn sock_shutdown(&mut self, _: &mut Memory<'_>, fd: u32, _: u32) -> Outcome {
        self.no_socket(fd)
    }
}
