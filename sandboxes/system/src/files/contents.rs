//! Reads and writes the contents of files. Callers keep each piece small.

use std::io::IoSliceMut;
use std::sync::Arc;

use berth_policy::{Read, Write};
use rustix::fs::ftruncate;
use rustix::io::{Errno, ReadWriteFlags, pread, preadv2, pwrite};

use super::removal::QUICK_BYTES;
use super::{Error, Node, Permit};
use crate::errand::adopt;
use crate::pause_if;

/// Reads some of the file at `offset`. Only at its end, or for an empty `buffer`, is that nothing.
pub async fn read(permit: &Permit<Read>, buffer: &mut [u8], offset: u64) -> Result<usize, Error> {
    let node = permit.subject();
    i64::try_from(offset).map_err(|_| Errno::INVAL)?;
    if node.space.is_in_memory() {
        return Ok(pread(node.fd(false)?, buffer, offset)?);
    }
    if offset >= node.size || buffer.is_empty() {
        return Ok(0);
    }
    let cached =
        preadv2(node.fd(false)?, &mut [IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT);
    if let Ok(len @ 1..) = cached {
        return Ok(len);
    }
    let len = buffer.len();
    let fetched = node.space.errand(node.clone(), move |node| {
        let mut bytes = vec![0; len];
        let len = pread(node.fd(false)?, &mut bytes[..], offset)?;
        bytes.truncate(len);
        Ok(bytes)
    });
    let bytes = adopt(fetched.await?);
    buffer[..bytes.len()].copy_from_slice(&bytes);
    Ok(bytes.len())
}

/// Writes at `offset`, and says how much. What would pass the quota is refused whole.
pub fn write(permit: &Permit<Write>, bytes: &[u8], offset: u64) -> Result<usize, Error> {
    let node = permit.subject();
    let (scratch, account) = (node.space.scratch()?, &node.space.account);
    if bytes.is_empty() {
        return Ok(0);
    }
    let end = offset.checked_add(bytes.len() as u64).filter(|&end| i64::try_from(end).is_ok());
    let size = size(node)?;
    scratch.check_size(account, node.inode, size.max(end.ok_or(Errno::INVAL)?))?;
    let written = pwrite(node.fd(true)?, bytes, offset)?;
    if offset + written as u64 > size {
        scratch.set_size(account, node.inode, offset + written as u64);
    }
    Ok(written)
}

/// Writes at the end, and says how much and where the end is then.
pub fn append(permit: &Permit<Write>, bytes: &[u8]) -> Result<(usize, u64), Error> {
    let end = size(permit.subject())?;
    write(permit, bytes, end).map(|written| (written, end + written as u64))
}

/// Cuts the file off, or extends it with zeros.
pub async fn set_size(permit: &Permit<Write>, size: u64) -> Result<(), Error> {
    Ok(resize(permit.subject(), size).await?)
}

/// Makes the file at least this long.
pub async fn allocate(permit: &Permit<Write>, least: u64) -> Result<(), Error> {
    set_size(permit, least.max(size(permit.subject())?)).await
}

fn size(node: &Node) -> Result<u64, Errno> {
    Ok(node.space.scratch()?.ledger.lock().size(node.inode))
}

/// A large file shrinks in steps. The ledger is right after each, since a guest may make other calls
/// meanwhile, or cancel this one.
pub(super) async fn resize(node: &Arc<Node>, new: u64) -> Result<(), Errno> {
    let (scratch, account) = (node.space.scratch()?, &node.space.account);
    i64::try_from(new).map_err(|_| Errno::INVAL)?;
    loop {
        let step = size(node)?.saturating_sub(QUICK_BYTES).max(new);
        scratch.check_size(account, node.inode, step)?;
        ftruncate(node.fd(true)?, step)?;
        scratch.set_size(account, node.inode, step);
        if step == new {
            return Ok(());
        }
        pause_if((account.system.settings.slice_is_over)()).await;
    }
}
