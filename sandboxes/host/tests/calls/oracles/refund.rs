//! Checks that a guest which closes and removes everything has its whole quota again, and no more.

use berth_system::files::MAX_SCRATCH_NAMES;

use super::{Oracle, Verdict};
use crate::rig::calls::{at, create, list, mkdir, on, open, resize};
use crate::rig::words::{DIRECTORY, DIRECTORY_TYPE, Errno, QUOTA, READ, TMP};
use crate::rig::{Guest, Results};

fn empty(guest: &mut Guest<'_>, fd: u64) {
    let Results::Listing(_, entries) = guest.must(list(fd, 1 << 16, 0)).results else { panic!() };
    for entry in entries.iter().filter(|entry| !matches!(&*entry.name, "." | "..")) {
        if entry.kind == DIRECTORY_TYPE {
            let inner = guest.must(open(fd, &entry.name, DIRECTORY, READ)).number();
            empty(guest, inner);
            guest.must(on("fd_close", inner));
            guest.must(at("path_remove_directory", fd, &entry.name));
        } else {
            guest.must(at("path_unlink_file", fd, &entry.name));
        }
    }
}

/// To count the `names` too takes thousands of calls.
pub fn quota_returns(guest: &mut Guest<'_>, names: bool) -> Verdict {
    guest.restart();
    empty(guest, TMP);
    let fd = guest.must(create("all")).number();
    let sizes = [QUOTA, QUOTA + 1].map(|size| guest.errno(resize(fd, size)));
    Oracle::Refund.forbids(Some(sizes).filter(|&sizes| sizes != [Errno::Success, Errno::Dquot]))?;
    if !names {
        return Ok(());
    }
    let made = |name: &u64| guest.errno(mkdir(&name.to_string())) == Errno::Success;
    let room = 1 + (0..MAX_SCRATCH_NAMES).take_while(made).count() as u64;
    Oracle::Refund.forbids((room != MAX_SCRATCH_NAMES).then(|| format!("room for {room} names")))
}
