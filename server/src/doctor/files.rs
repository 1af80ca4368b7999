//! Checks what guests' assets and scratch folders need.

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2, statvfs};

use super::Finding;
use crate::registry::records::Quotas;
use crate::serve::{Host, may_write};

pub(super) fn all(host: &Host) -> Vec<Finding> {
    [Some(resolving()), scratch(host)].into_iter().flatten().collect()
}

fn resolving() -> Finding {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    match openat2(CWD, "/", flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS) {
        Ok(_) => Finding::new("openat2", "works"),
        Err(error) => Finding::new("openat2", error.to_string()).warn(
            "Functions can open neither their assets nor scratch files.",
            "Use Linux 5.6 or later. Under systemd, turn off RestrictSUIDSGID and DynamicUser.",
        ),
    }
}

fn scratch(host: &Host) -> Option<Finding> {
    let (system, folder) = (host.trial_system().ok()?, &host.config.files.scratch);
    let room = match system.scratch_problem() {
        Some(problem) => Err(anyhow::Error::msg(problem.to_owned())),
        None => may_write(folder).and_then(|()| Ok(statvfs(folder)?)),
    };
    let room = match room {
        Ok(room) => room,
        Err(error) => {
            return Some(Finding::new("scratch", format!("{error:#}")).warn(
                "Functions get no /tmp.",
                "Set files.scratch to a folder on a tmpfs that this user can write to.",
            ));
        }
    };
    // A tmpfs with no cap has no blocks.
    if room.f_blocks == 0 {
        return Some(Finding::new("scratch", format!("{} has no cap", folder.display())));
    }
    let mib = room.f_blocks.saturating_mul(room.f_frsize) >> 20;
    Some(Finding::new("scratch", format!("{} holds {mib} MiB", folder.display())).warn_if(
        mib <= Quotas::default().limits.scratch_mib,
        "One request can fill it within the default quota, and then others' writes fail.",
        "Enlarge it (--shm-size for Docker), or lower tenants' quotas.limits.scratch_mib.",
    ))
}
