//! Makes, removes, renames and touches names in a scratch folder.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use berth_policy::{Change, LinkTarget, Touch};
use rustix::fs::{
    AtFlags, Mode, Stat, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT, fstat, linkat, mkdirat,
    renameat, symlinkat, unlinkat, utimensat,
};
use rustix::io::Errno;

use super::removal::release;
use super::resolve::{Place, locating, to_change};
use super::{Error, Kind, Permit};

/// What one of a file's times is to become.
#[derive(Clone, Copy, Debug)]
pub enum Stamp {
    /// What it is.
    Keep,
    /// The present.
    Now,
    /// This long after 1970.
    At(Duration),
}

/// What has a name. While it is held, losing the name frees nothing.
struct Occupant(OwnedFd, Stat);

impl Occupant {
    fn of(place: &Place<'_>) -> Result<Self, Errno> {
        let fd = place.occupant()?;
        let found = fstat(&fd)?;
        Ok(Self(fd, found))
    }

    /// A slash after the name of anything but a directory is an error.
    fn suits(&self, place: &Place<'_>) -> Result<(), Errno> {
        let suits = !place.leaf.is_directory() || Kind::of(&self.1) == Kind::Directory;
        suits.then_some(()).ok_or(Errno::NOTDIR)
    }

    fn lost_name(self, permit: &Permit<Change>) -> Result<(), Error> {
        let last = Kind::of(&self.1) == Kind::File && self.1.st_nlink == 1;
        let mut ledger = permit.subject().space.scratch()?.ledger.lock();
        if Kind::of(&self.1) == Kind::Directory {
            ledger.remove_directory();
        } else {
            release(self.0, ledger.remove_name(last.then_some(self.1.st_ino)));
        }
        Ok(())
    }
}

fn add_name(
    permit: &Permit<Change>,
    place: &Place<'_>,
    add: impl FnOnce() -> Result<(), Errno>,
) -> Result<(), Error> {
    let space = &permit.subject().space;
    Ok(space.scratch()?.add_name(&space.account, || place.occupant().is_ok(), add)?)
}

/// The place for a new link, which a slash cannot follow.
fn place_for_link(permit: &Permit<Change>) -> Result<Place<'_>, Errno> {
    let place = Place::of(permit)?;
    if place.leaf.is_directory() {
        return Err(place.occupant().err().unwrap_or(Errno::EXIST));
    }
    Ok(place)
}

fn in_one_folder(from: &Permit<Change>, to: &Permit<Change>) -> Result<(), Errno> {
    Arc::ptr_eq(&from.subject().space, &to.subject().space).then_some(()).ok_or(Errno::XDEV)
}

/// Makes a directory.
pub fn create_directory(permit: &Permit<Change>) -> Result<(), Error> {
    let place = Place::of(permit)?;
    add_name(permit, &place, || mkdirat(&place.directory, place.name(), Mode::RWXU))
}

/// Makes a symbolic link. Whatever it holds, no guest can follow it out of its folder.
pub fn symlink(target: LinkTarget<'_>, permit: &Permit<Change>) -> Result<(), Error> {
    let place = place_for_link(permit)?;
    add_name(permit, &place, || symlinkat(target.as_str(), &place.directory, place.name()))
}

/// Gives a file another name.
pub fn link(from: &Permit<Change>, to: &Permit<Change>) -> Result<(), Error> {
    in_one_folder(from, to)?;
    let old = Place::of(from)?;
    Occupant::of(&old)?.suits(&old)?;
    let new = place_for_link(to)?;
    add_name(to, &new, || {
        linkat(&old.directory, old.name(), &new.directory, new.name(), AtFlags::empty())
    })
}

/// Removes an empty directory.
pub fn remove_directory(permit: &Permit<Change>) -> Result<(), Error> {
    let place = Place::of(permit)?;
    unlinkat(&place.directory, place.name(), AtFlags::REMOVEDIR)?;
    permit.subject().space.scratch()?.ledger.lock().remove_directory();
    Ok(())
}

/// Removes a name of a file, or a symbolic link.
pub fn remove_file(permit: &Permit<Change>) -> Result<(), Error> {
    let place = Place::of(permit)?;
    let occupant = Occupant::of(&place)?;
    occupant.suits(&place)?;
    unlinkat(&place.directory, place.name(), AtFlags::empty())?;
    occupant.lost_name(permit)
}

/// Moves something, in place of whatever is there.
pub fn rename(from: &Permit<Change>, to: &Permit<Change>) -> Result<(), Error> {
    in_one_folder(from, to)?;
    let (old, new) = (Place::of(from)?, Place::of(to)?);
    let moved = Occupant::of(&old)?;
    moved.suits(&old).and(moved.suits(&new))?;
    let replaced = match Occupant::of(&new) {
        Err(Errno::NOENT) => None,
        // Between two names of one file, nothing happens.
        found => Some(found?).filter(|found| found.1.st_ino != moved.1.st_ino),
    };
    renameat(&old.directory, old.name(), &new.directory, new.name())?;
    replaced.map_or(Ok(()), |replaced| replaced.lost_name(to))
}

/// Sets the times of last access and of last modification of something that is open.
pub fn set_times(permit: &Permit<Touch>, stamps: [Stamp; 2]) -> Result<(), Error> {
    stamp(permit.subject().fd(true)?, stamps)
}

/// The same for what a path names, or with `follow` for what a link there leads to.
pub fn set_times_at(
    permit: &Permit<Change>,
    follow: bool,
    stamps: [Stamp; 2],
) -> Result<(), Error> {
    stamp(to_change(permit.subject(), &permit.usage().0, locating(follow))?.as_fd(), stamps)
}

fn stamp(fd: BorrowedFd<'_>, stamps: [Stamp; 2]) -> Result<(), Error> {
    let [accessed, modified] = stamps.map(|stamp| match stamp {
        Stamp::Keep => Ok(Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT }),
        Stamp::Now => Ok(Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }),
        Stamp::At(time) => time.try_into().map_err(|_| Errno::OVERFLOW),
    });
    let times = Timestamps { last_access: accessed?, last_modification: modified? };
    Ok(utimensat(fd, "", &times, AtFlags::EMPTY_PATH)?)
}
