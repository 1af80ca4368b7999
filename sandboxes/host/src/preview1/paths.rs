//! The calls on a directory, and on the paths beneath it.
#![allow(clippy::too_many_arguments, reason = "WASI defines them")]

use std::sync::Arc;

use berth_policy::{Change, Intent, LinkTarget, Memory, Permit};
use berth_system::files::{self, Node};

use super::abi::{self, FILESTAT_BYTES, RIGHT_TO_READ, RIGHT_TO_WRITE, put_number, put_words};
use super::{Entry, Errno, Outcome, Process, Target};
use crate::pause::pause_if_due;

fn text<'m>(memory: &'m Memory<'_>, start: u32, len: u32) -> Result<&'m [u8], Errno> {
    Ok(memory.read(memory.span(start, len)?))
}

#[expect(missing_docs, reason = "WASI defines them")]
impl Process {
    fn changeable(
        &mut self,
        memory: &Memory<'_>,
        fd: u32,
        path: u32,
        len: u32,
    ) -> Result<Permit<Arc<Node>, Change>, Errno> {
        Ok(self.descriptor(fd)?.change(text(memory, path, len)?)?)
    }

    pub async fn path_open(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        lookup: u32,
        path: u32,
        len: u32,
        how: u32,
        rights: u64,
        _inheriting: u64,
        flags: u32,
        result: u32,
    ) -> Outcome {
        let (how, flags, result) =
            (abi::flags(how, 0b1111)?, abi::fdflags(flags)?, memory.span(result, 4)?);
        let [create, directory, exclusive, truncate] = [1, 2, 4, 8].map(|bit| how & bit != 0);
        let [read, write] = [RIGHT_TO_READ, RIGHT_TO_WRITE].map(|right| rights & right != 0);
        let intent = Intent {
            read,
            write,
            create,
            exclusive,
            truncate,
            directory,
            follow: abi::follows(lookup)?,
        };
        let descriptor =
            files::open(self.descriptor(fd)?.open(text(memory, path, len)?, intent)?).await?;
        let target = if descriptor.is_directory() {
            Target::Directory { descriptor, name: None }
        } else {
            Target::File { descriptor, position: 0 }
        };
        put_number(memory, result, self.table.insert(Entry { target, flags })? as usize);
        Ok(())
    }

    pub async fn path_filestat_get(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        lookup: u32,
        path: u32,
        len: u32,
        result: u32,
    ) -> Outcome {
        let (follow, result) = (abi::follows(lookup)?, memory.span(result, FILESTAT_BYTES)?);
        let status =
            files::status_at(self.descriptor(fd)?.walk(text(memory, path, len)?)?, follow).await?;
        abi::put_filestat(memory, result, &status);
        Ok(())
    }

    pub fn path_filestat_set_times(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        lookup: u32,
        path: u32,
        len: u32,
        accessed: u64,
        modified: u64,
        flags: u32,
    ) -> Outcome {
        let (follow, stamps) = (abi::follows(lookup)?, abi::stamps(accessed, modified, flags)?);
        Ok(files::set_times_at(&self.changeable(memory, fd, path, len)?, follow, stamps)?)
    }

    pub fn path_create_directory(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        path: u32,
        len: u32,
    ) -> Outcome {
        Ok(files::create_directory(&self.changeable(memory, fd, path, len)?)?)
    }

    pub fn path_remove_directory(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        path: u32,
        len: u32,
    ) -> Outcome {
        Ok(files::remove_directory(&self.changeable(memory, fd, path, len)?)?)
    }

    pub fn path_unlink_file(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        path: u32,
        len: u32,
    ) -> Outcome {
        Ok(files::remove_file(&self.changeable(memory, fd, path, len)?)?)
    }

    pub fn path_rename(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        path: u32,
        len: u32,
        to_fd: u32,
        to_path: u32,
        to_len: u32,
    ) -> Outcome {
        let from = self.changeable(memory, fd, path, len)?;
        Ok(files::rename(&from, &self.changeable(memory, to_fd, to_path, to_len)?)?)
    }

    /// It follows no final link, since the kernel would not confine that.
    pub fn path_link(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        lookup: u32,
        path: u32,
        len: u32,
        to_fd: u32,
        to_path: u32,
        to_len: u32,
    ) -> Outcome {
        abi::flags(lookup, 0)?;
        let from = self.changeable(memory, fd, path, len)?;
        Ok(files::link(&from, &self.changeable(memory, to_fd, to_path, to_len)?)?)
    }

    pub fn path_symlink(
        &mut self,
        memory: &mut Memory<'_>,
        target: u32,
        target_len: u32,
        fd: u32,
        path: u32,
        len: u32,
    ) -> Outcome {
        let permit = self.changeable(memory, fd, path, len)?;
        Ok(files::symlink(LinkTarget::check(text(memory, target, target_len)?)?, &permit)?)
    }

    pub async fn path_readlink(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        path: u32,
        len: u32,
        buffer: u32,
        buffer_len: u32,
        result: u32,
    ) -> Outcome {
        let (buffer, result) = (memory.span(buffer, buffer_len)?, memory.span(result, 4)?);
        let target = files::read_link(self.descriptor(fd)?.walk(text(memory, path, len)?)?).await?;
        let rest = memory.put(buffer, target.as_bytes());
        put_number(memory, result, buffer.size() - rest.size());
        Ok(())
    }

    /// It fills the buffer, cutting the last entry off if need be. Only at the end is there room left.
    pub async fn fd_readdir(
        &mut self,
        memory: &mut Memory<'_>,
        fd: u32,
        buffer: u32,
        len: u32,
        mut cookie: u64,
        result: u32,
    ) -> Outcome {
        let permit = self.descriptor(fd)?.list()?;
        let (buffer, result) = (memory.span(buffer, len)?, memory.span(result, 4)?);
        let mut rest = buffer;
        while rest.size() > 0 {
            let entries = files::list(&permit, cookie).await?;
            let Some(last) = entries.last() else { break };
            cookie = last.next;
            for files::Entry { name, kind, inode, next } in entries {
                rest = put_words(
                    memory,
                    rest,
                    [next, inode, name.len() as u64 | abi::filetype(kind) << 32],
                );
                rest = memory.put(rest, name.as_bytes());
            }
            pause_if_due().await;
        }
        put_number(memory, result, buffer.size() - rest.size());
        Ok(())
    }
}
