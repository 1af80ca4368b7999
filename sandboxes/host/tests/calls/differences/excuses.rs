//! Pairs of answers that may differ. Each asks for evidence in the call, and not only for our errno.

use std::os::unix::fs::MetadataExt;

use berth_policy::{MAX_BUFFERS, MAX_PATH_BYTES};

use super::Case;
use crate::rig::words::Errno::{
    Badf, Busy, Dquot, Exist, Fault, Intr, Inval, Isdir, Loop, Nametoolong, Noent, Notdir,
    Notempty, Notsup, Perm, Rofs, Spipe, Success,
};
use crate::rig::words::{CREATE, DIRECTORY, ON_CLOCK, ON_READ, QUOTA, number};
use crate::rig::{Kind, Results, tree};

const MOST_OFFSET: u64 = i64::MAX.cast_unsigned();

pub fn bad_address(case: &Case<'_>) -> bool {
    // The peer looks at an address only when it gets there, so it may do anything.
    case.we_gave(Fault) && !case.call.fits()
}

pub fn unknown_flags(case: &Case<'_>) -> bool {
    // The peer traps before it looks at anything else.
    let trapped = case.theirs.errno.is_none() && !case.ours.succeeded();
    case.has_unknown_flags() && (trapped || (case.we_gave(Inval) && !case.theirs.succeeded()))
}

pub fn two_faults(case: &Case<'_>) -> bool {
    let (Some(ours), false) = (case.ours.errno, case.theirs.succeeded()) else { return false };
    let ends = |end: &[u8]| case.call.paths().iter().any(|path| path.ends_with(end));
    match (case.call.name, ours, case.theirs.errno) {
        // That pair has one cause, and an entry of its own.
        (_, Notdir, Some(Badf)) => false,
        // What is to be linked or moved is looked at before the place where it is to go.
        ("path_link", Noent | Nametoolong, Some(Noent | Notdir | Loop | Perm | Nametoolong)) => {
            true
        }
        ("path_rename", Noent | Notdir | Nametoolong, Some(Busy)) => true,
        ("path_rename", Notdir, Some(Notempty | Noent | Nametoolong)) if ends(b"/") => true,
        _ => case.plainly_deserves(ours),
    }
}

pub fn wrong_kind(case: &Case<'_>) -> bool {
    let call = case.call;
    match call.name {
        "fd_advise" | "fd_pread" | "fd_pwrite" => case.is_on_stream() && case.gave(Spipe, Badf),
        "fd_readdir" => case.kind() == Some(Kind::File) && case.gave(Notdir, Badf),
        "fd_prestat_dir_name" => case.gave(Badf, Notdir),
        "fd_fdstat_set_rights" => case.is_on_stream() && case.gave(Notsup, Badf),
        _ => case.plainly_deserves(Notdir) && case.gave(Notdir, Badf),
    }
}

pub fn assets(case: &Case<'_>) -> bool {
    let mut known = case.call.descriptors().filter_map(|fd| case.open.get(fd));
    let refused = case.we_gave(Rofs) && !case.theirs.succeeded();
    refused && case.would_change() && known.any(|known| known.asset)
}

/// Ours refuses, or writes less, just when the peer's folder has grown beyond the quota.
pub fn quota(case: &Case<'_>) -> bool {
    let is_short = case.call.writes()
        && case.gave(Success, Success)
        && case.ours.number() < case.theirs.number();
    (case.gave(Dquot, Success) || is_short) && tree::usage(&case.world.twin_scratch()) > QUOTA
}

pub fn too_many_buffers(case: &Case<'_>) -> bool {
    let transfers = case.call.reads() || case.call.writes();
    transfers && case.we_gave(Inval) && case.call.get("count") > MAX_BUFFERS.into()
}

pub fn empty_transfer(case: &Case<'_>) -> bool {
    let is_empty = (case.call.reads() || case.call.writes()) && case.call.iovecs().is_empty();
    let is_huge = case.call.find("offset").is_some_and(|offset| offset > MOST_OFFSET);
    let errno =
        if case.kind() == Some(Kind::Input) { Some(Intr) } else { is_huge.then_some(Inval) };
    is_empty && errno.is_some_and(|errno| case.gave(Success, errno))
}

pub fn access_mode(case: &Case<'_>) -> bool {
    let (call, Some(known)) = (case.call, case.known()) else { return false };
    let changes = call.writes() || call.is(&["fd_filestat_set_size", "fd_allocate"]);
    let forbidden = (changes && !known.writes) || (call.reads() && !known.reads);
    known.kind == Kind::File && forbidden && case.we_gave(Badf)
}

pub fn huge_offset(case: &Case<'_>) -> bool {
    let call = case.call;
    match call.name {
        "fd_seek" => case.gave(Inval, Success) && case.theirs.number() > MOST_OFFSET,
        "fd_advise" => {
            case.gave(Success, Inval) && call.get("len").max(call.get("offset")) > MOST_OFFSET
        }
        // The peer's kernel sees the whole range at once, and refuses one that ends beyond the last offset.
        _ if case.kind() != Some(Kind::File)
            || call.find("offset").is_some_and(|at| at < 1 << 62) =>
        {
            false
        }
        "fd_read" | "fd_pread" => case.gave(Success, Inval) && case.ours.number() == 0,
        "fd_write" | "fd_pwrite" => case.gave(Dquot, Inval),
        _ => false,
    }
}

pub fn sync(case: &Case<'_>) -> bool {
    let syncs = case.call.is(&["fd_sync", "fd_datasync"]);
    syncs && case.kind() == Some(Kind::Directory) && case.gave(Success, Badf)
}

pub fn stream_flags(case: &Case<'_>) -> bool {
    let suits = case.is_on_stream() || case.kind() == Some(Kind::Directory);
    case.call.name == "fd_fdstat_set_flags" && suits && case.gave(Success, Badf)
}

pub fn long_path(case: &Case<'_>) -> bool {
    let texts = case.call.texts(&["path", "to_path", "target"]);
    case.we_gave(Nametoolong) && texts.iter().any(|text| text.len() > MAX_PATH_BYTES)
}

pub fn climbing_path(case: &Case<'_>) -> bool {
    let climbs = |path: &&[u8]| {
        let step = |depth: u32, name: &[u8]| match name {
            b"" | b"." => Some(depth),
            b".." => depth.checked_sub(1),
            _ => Some(depth + 1),
        };
        path.split(|&byte| byte == b'/').try_fold(0, step).is_none()
    };
    case.we_gave(Perm) && case.call.paths().iter().any(climbs)
}

pub fn trailing_slash(case: &Case<'_>) -> bool {
    let call = case.call;
    if call.name == "path_open" {
        let leads_to_slash =
            |node: &tree::Node| node.kind.is_symlink() && node.contents.0.ends_with(b"/");
        return call.get("how") & CREATE != 0
            && [Notdir, Loop, Perm, Nametoolong].iter().any(|&ours| case.gave(ours, Isdir))
            && tree::of(&case.world.twin_scratch()).values().any(leads_to_slash);
    }
    let refusal =
        |errno| matches!(errno, Some(Exist | Isdir | Loop | Nametoolong | Noent | Notdir | Perm));
    call.is(&["path_link", "path_symlink", "path_unlink_file"])
        && call.paths().iter().any(|path| path.ends_with(b"/"))
        && refusal(case.ours.errno)
        && refusal(case.theirs.errno)
}

pub fn link_for_directory(case: &Case<'_>) -> bool {
    let call = case.call;
    call.name == "path_open"
        && (call.get("how"), call.get("lookup")) == (DIRECTORY, 0)
        && case.gave(Notdir, Loop)
}

pub fn no_time(case: &Case<'_>) -> bool {
    let call = case.call;
    call.name == "path_filestat_set_times"
        && (call.get("flags"), call.get("lookup")) == (0, 0)
        && [Noent, Nametoolong].iter().any(|&ours| case.gave(ours, Success))
}

pub fn cookie(case: &Case<'_>) -> bool {
    case.call.find("cookie").is_some_and(|cookie| cookie > MOST_OFFSET) && case.gave(Inval, Success)
}

pub fn removed_directory(case: &Case<'_>) -> bool {
    const DOTS_BYTES: u64 = 2 * 24 + 3;
    let is_removed = |(entry, _)| {
        std::fs::metadata(entry).is_ok_and(|found| found.is_dir() && found.nlink() == 0)
    };
    matches!(
        (&case.ours.results, &case.theirs.results),
        (Results::Listing(0, _), Results::Listing(..=DOTS_BYTES, _))
    ) && tree::open_beneath(&case.world.twin_scratch()).into_iter().any(is_removed)
}

/// The peer fails the whole call for one descriptor, even for a file that is open the other way.
pub fn poll(case: &Case<'_>) -> bool {
    let Results::Events(events) = &case.ours.results else {
        return case.call.name == "poll_oneoff"
            && case.we_gave(Inval)
            && case.call.get("count") > 1024;
    };
    let (mut bad, mut mismatched) = (Vec::new(), false);
    for one in case.call.subscriptions().filter(|one| one[8] != ON_CLOCK) {
        let known =
            case.open.get(number(&one[16..20])).filter(|known| known.kind != Kind::Directory);
        match known
            .map(|known| (known.kind, if one[8] == ON_READ { known.reads } else { known.writes }))
        {
            Some((_, true)) => {}
            Some((Kind::File, false)) => mismatched = true,
            _ => bad.push(number(&one[..8])),
        }
    }
    let failed = events.iter().filter(|event| event.errno == Badf as u64).map(|event| event.id);
    let refused =
        (case.gave(Success, Badf) && !bad.is_empty()) || (case.gave(Success, Perm) && mismatched);
    refused && failed.eq(bad)
}

pub fn cpu_clock(case: &Case<'_>) -> bool {
    let waits = case.call.subscriptions().any(|one| one[8] == ON_CLOCK && matches!(one[16], 2 | 3));
    (waits && case.we_gave(Inval))
        || (matches!(case.call.find("clock"), Some(2 | 3)) && case.gave(Inval, Badf))
}
