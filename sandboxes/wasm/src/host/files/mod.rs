//! `wasi:filesystem` 0.2 and 0.3, on the same folders and the same policy as preview 1.
//!
//! The traits are those that `wasmtime-wasi` generates, and none of its code behind them runs.

#[macro_use]
mod convert;
mod p2;
mod p3;

use std::collections::VecDeque;
use std::sync::Arc;

use berth_policy::{Change, Denied, LinkTarget, List, Permit, Read, Walk, Write};
use berth_system::files::{self, Descriptor, Entry, Errno, Error, Node, Status};
use wasmtime::component::{Resource, ResourceTableError};

pub(super) use self::p2::link as link_p2;
pub(super) use self::p3::link as link_p3;
use super::grant::Grant;

/// Both versions have this one type of handle.
type Handle = Resource<wasmtime_wasi::filesystem::Descriptor>;

/// Why a call failed, before it is put in one version's terms.
enum Fault {
    Files(Error),
    /// It traps.
    Handle(ResourceTableError),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Files(error)
    }
}

impl From<ResourceTableError> for Fault {
    fn from(error: ResourceTableError) -> Self {
        Self::Handle(error)
    }
}

impl Grant {
    fn preopens(&mut self) -> wasmtime::Result<Vec<(Handle, String)>> {
        let preopens = self.session().map(|session| session.preopens()).unwrap_or_default();
        preopens
            .into_iter()
            .map(|(name, descriptor)| Ok((self.hold(descriptor)?, name.to_owned())))
            .collect()
    }

    fn ask<T>(
        &mut self,
        handle: &Handle,
        ask: impl FnOnce(&Descriptor) -> Result<T, Denied>,
    ) -> Result<T, Fault> {
        Ok(ask(self.held(handle)?).map_err(Error::from)?)
    }

    fn walkable(&mut self, handle: &Handle, path: &str) -> Result<Permit<Arc<Node>, Walk>, Fault> {
        self.ask(handle, |held| held.walk(path.as_bytes()))
    }

    fn changeable(
        &mut self,
        handle: &Handle,
        path: &str,
    ) -> Result<Permit<Arc<Node>, Change>, Fault> {
        self.ask(handle, |held| held.change(path.as_bytes()))
    }

    fn status(&mut self, handle: &Handle) -> Result<Status, Fault> {
        Ok(files::status(&self.held::<Descriptor, _>(handle)?.inspect())?)
    }

    fn is_same_file(&mut self, one: &Handle, other: &Handle) -> Result<bool, Fault> {
        Ok(self.status(one)?.inode == self.status(other)?.inode)
    }

    fn rename(&mut self, from: (&Handle, &str), to: (&Handle, &str)) -> Result<(), Fault> {
        Ok(files::rename(&self.changeable(from.0, from.1)?, &self.changeable(to.0, to.1)?)?)
    }

    /// It follows no final link, since the kernel would not confine that.
    fn link(
        &mut self,
        from: (&Handle, &str),
        follow: bool,
        to: (&Handle, &str),
    ) -> Result<(), Fault> {
        if follow {
            return Err(Error(Errno::INVAL).into());
        }
        Ok(files::link(&self.changeable(from.0, from.1)?, &self.changeable(to.0, to.1)?)?)
    }

    fn symlink(&mut self, handle: &Handle, target: &str, path: &str) -> Result<(), Fault> {
        let permit = self.changeable(handle, path)?;
        Ok(files::symlink(LinkTarget::check(target.as_bytes()).map_err(Error::from)?, &permit)?)
    }
}

async fn read(permit: Permit<Arc<Node>, Read>, offset: u64, most: usize) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; most];
    let len = files::read(&permit, &mut bytes, offset).await?;
    bytes.truncate(len);
    Ok(bytes)
}

/// Where a stream writes in a scratch file, which is in memory and so is always ready.
struct Pen {
    permit: Permit<Arc<Node>, Write>,
    /// `None` to append.
    offset: Option<u64>,
}

impl Pen {
    fn write_all(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            let len = match &mut self.offset {
                Some(offset) => files::write(&self.permit, bytes, *offset)
                    .inspect(|&len| *offset += len as u64)?,
                None => files::append(&self.permit, bytes)?.0,
            };
            bytes = &bytes[len..];
        }
        Ok(())
    }
}

/// A directory's entries, but for `.` and `..`.
struct Listing {
    permit: Permit<Arc<Node>, List>,
    position: u64,
    unread: VecDeque<Entry>,
}

impl Listing {
    fn new(permit: Permit<Arc<Node>, List>) -> Self {
        Self { permit, position: 0, unread: VecDeque::new() }
    }

    async fn next(&mut self) -> Result<Option<Entry>, Error> {
        loop {
            if self.unread.is_empty() {
                self.unread = files::list(&self.permit, self.position).await?.into();
            }
            let Some(entry) = self.unread.pop_front() else { return Ok(None) };
            self.position = entry.next;
            if entry.name != "." && entry.name != ".." {
                return Ok(Some(entry));
            }
        }
    }
}
