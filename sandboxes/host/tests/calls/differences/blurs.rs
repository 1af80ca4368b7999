//! Fields of an answer that are checked in another way than by equality.

use super::Case;
use crate::peer::Inodes;
use crate::rig::words::{
    ALL_RIGHTS, CREATE, FILE_TYPE, NOW, ON_READ, SEEK, SYNCS, TRUNCATE, WRITE, number,
};
use crate::rig::{Kind, Results};

pub fn descriptor_number(case: &mut Case<'_>, _: &mut Inodes) {
    if let ("path_open", Results::Plain(fd, _)) = (case.call.name, &mut case.theirs.results) {
        *fd = case.open.lowest_free();
    }
}

pub fn access_mode(case: &mut Case<'_>, _: &mut Inodes) {
    if case.known().is_some_and(|known| !known.writes && known.how & (CREATE | TRUNCATE) != 0)
        && let Results::Fdstat { rights, inheriting, .. } = &mut case.theirs.results
    {
        (*rights, *inheriting) = (*rights & !WRITE, *inheriting & !WRITE);
    }
}

pub fn syncs(case: &mut Case<'_>, _: &mut Inodes) {
    if let (Some(known), Results::Fdstat { flags, .. }) = (case.known(), &mut case.theirs.results) {
        *flags |= known.flags & SYNCS;
    }
}

pub fn stream_flags(case: &mut Case<'_>, _: &mut Inodes) {
    if let (Some(known), Results::Fdstat { flags, .. }) = (case.known(), &mut case.theirs.results)
        && known.kind != Kind::File
    {
        *flags = known.flags;
    }
}

pub fn directory_rights(case: &mut Case<'_>, _: &mut Inodes) {
    const RESIZE: u64 = 1 << 22;
    if let (Some(Kind::Directory), Results::Fdstat { rights, inheriting, .. }) =
        (case.kind(), &mut case.theirs.results)
    {
        (*rights, *inheriting) = (ALL_RIGHTS & !(WRITE | SEEK | RESIZE), ALL_RIGHTS);
    }
}

/// Ours must be some of the peer's entries, each once, and from the start as many as there is room for.
pub fn cookies(case: &mut Case<'_>, _: &mut Inodes) {
    if let (Results::Listing(used, ours), Results::Listing(total, theirs)) =
        (&case.ours.results, &mut case.theirs.results)
        && case.call.fits()
    {
        let most = case.call.get("len").min(*total);
        let is_whole = case.call.get("cookie") == 0 && most == *total;
        *total = if case.call.get("cookie") == 0 { most } else { most.min(*used) };
        let mut rest = std::mem::take(theirs);
        for entry in ours {
            if let Some(index) = rest.iter().position(|other| other.name == entry.name) {
                theirs.push(rest.swap_remove(index));
                theirs.last_mut().unwrap().next = entry.next;
            }
        }
        theirs.extend(rest.into_iter().filter(|_| is_whole));
    }
}

/// Two names have the same number on one host just if they have on the other.
pub fn inodes(case: &mut Case<'_>, inodes: &mut Inodes) {
    match (&case.ours.results, &mut case.theirs.results) {
        (Results::Filestat(ours), Results::Filestat(theirs))
            if inodes.pair(ours.inode, theirs.inode) =>
        {
            theirs.inode = ours.inode;
        }
        (Results::Listing(_, ours), Results::Listing(_, theirs)) => {
            for (ours, theirs) in ours.iter().zip(theirs) {
                // The peer gives `..` the number of `.`.
                if ours.name == ".." || inodes.pair(ours.inode, theirs.inode) {
                    theirs.inode = ours.inode;
                }
            }
        }
        _ => {}
    }
}

pub fn times(case: &mut Case<'_>, _: &mut Inodes) {
    if let (Some(known), Results::Filestat(ours), Results::Filestat(theirs)) =
        (case.known(), &case.ours.results, &mut case.theirs.results)
    {
        if known.asset {
            (theirs.accessed, theirs.changed) = (theirs.modified, theirs.modified);
        // The test's own look at directories and links moves their times too.
        } else if theirs.accessed == NOW || (ours.accessed == NOW && ours.kind != FILE_TYPE) {
            theirs.accessed = ours.accessed;
        }
    }
}

/// The peer reports what happens to be ready first, always counts one byte, and hangs up on files.
pub fn events(case: &mut Case<'_>, _: &mut Inodes) {
    let (Results::Events(ours), Results::Events(theirs)) =
        (&mut case.ours.results, &mut case.theirs.results)
    else {
        return;
    };
    // Only a clock has a timeout.
    let due = case.call.subscriptions().filter(|one| number(&one[24..32]) == 0);
    let due: Vec<_> = due.map(|one| number(&one[..8])).collect();
    ours.retain(|event| {
        event.errno != 0
            || !due.contains(&event.id)
            || theirs.iter().any(|other| other.id == event.id)
    });
    for (ours, theirs) in ours.iter().zip(theirs).filter(|(ours, _)| ours.kind == ON_READ) {
        (theirs.bytes, theirs.flags) = (ours.bytes, ours.flags);
    }
}
