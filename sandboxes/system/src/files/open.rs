//! Opens files and directories, and makes files.

use std::os::fd::OwnedFd;

use berth_policy::Open;
use rustix::fs::{OFlags, fstat};
use rustix::io::Errno;

use super::contents::resize;
use super::resolve::{locating, to_change, to_read};
use super::{Descriptor, Error, Kind, Node, Permit};

/// Opens what `permit` names, as it says.
pub async fn open(permit: Permit<Open>) -> Result<Descriptor, Error> {
    let (start, Open { path, intent, .. }) = (permit.subject(), permit.usage());
    let space = &start.space;
    let claim = space.claim_file()?;
    // A time of access would outlast the request, for the next to see.
    let mut flags = OFlags::NOATIME;
    flags.set(OFlags::NOFOLLOW, !intent.follow);
    flags.set(OFlags::DIRECTORY, intent.directory);
    let fd = if intent.changes() {
        open_or_create(&permit, flags | OFlags::RDWR)?
    } else {
        to_read(start, path, flags).await?
    };
    let found = fstat(&fd)?;
    let node = Node::new(space.clone(), (fd, claim), found.st_ino, found.st_size.cast_unsigned());
    if intent.truncate {
        resize(&node, 0).await?;
    }
    Ok(permit.hold(node, Kind::of(&found) == Kind::Directory))
}

/// In two steps, since only a new name counts against the quota.
fn open_or_create(permit: &Permit<Open>, mut flags: OFlags) -> Result<OwnedFd, Errno> {
    let (start, Open { path, intent, .. }) = (permit.subject(), permit.usage());
    if !(intent.create && (intent.exclusive || path.as_str().ends_with('/'))) {
        match to_change(start, path, flags) {
            Err(Errno::NOENT) if intent.create => {}
            opened => return opened,
        }
    }
    flags.set(OFlags::EXCL, intent.exclusive);
    let space = &start.space;
    let is_taken = || intent.exclusive && to_change(start, path, locating(false)).is_ok();
    space
        .scratch()?
        .add_name(&space.account, is_taken, || to_change(start, path, flags | OFlags::CREATE))
}
