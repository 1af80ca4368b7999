//! Calls that mean to the peer what another means to our host.

use super::Case;
use super::case::greatest;
use crate::peer::Plan;
use crate::rig::Kind;
use crate::rig::calls::{at, list, on, resize};
use crate::rig::words::{APPEND, DATA, MEMORY_BYTES, NONBLOCK, SYNCS};

pub fn align(case: &Case<'_>, plan: &mut Plan) {
    for range in case.call.ranges().into_iter().filter(|range| range.fits()) {
        plan.call.set(range.parameter, range.start - range.start % range.alignment);
    }
}

pub fn drop_unused(case: &Case<'_>, plan: &mut Plan) {
    let call = case.call;
    for &(parameter, _) in call.parameters {
        let unused = call.name.starts_with("sock_")
            || ["rights", "inheriting", "base", "signal"].contains(&parameter);
        if unused && let Some(known) = greatest(call, parameter) {
            plan.call.set(parameter, call.get(parameter) & known);
        }
    }
}

pub fn allocate(case: &Case<'_>, plan: &mut Plan) {
    let call = case.call;
    if call.name == "fd_allocate" && case.kind() == Some(Kind::File) {
        plan.call = resize(call.get("fd"), call.get("offset").saturating_add(call.get("len")));
        plan.never_shortens = true;
    }
}

pub fn gather(case: &Case<'_>, plan: &mut Plan) {
    let (call, buffers) = (case.call, case.call.iovecs());
    let is_long = call.name == "fd_pread" && buffers.iter().any(|&(_, len)| len > 1 << 16);
    if (call.reads() || call.writes()) && call.fits() && (buffers.len() > 1 || is_long) {
        plan.gathers = Some(u64::MAX);
    }
}

fn without_append(case: &Case<'_>, plan: &mut Plan) {
    if let Some(known) = case.known().filter(|known| known.kind == Kind::File)
        && known.flags & APPEND != 0
    {
        let set = |flags| on("fd_fdstat_set_flags", case.call.get("fd")).with("flags", flags);
        (plan.before, plan.after) = (Some(set(0)), Some(set(known.flags & (APPEND | NONBLOCK))));
    }
}

pub fn empty_append(case: &Case<'_>, plan: &mut Plan) {
    if case.call.name == "fd_write" && case.call.iovecs().is_empty() {
        without_append(case, plan);
    }
}

pub fn positioned_append(case: &Case<'_>, plan: &mut Plan) {
    if case.call.name == "fd_pwrite" {
        without_append(case, plan);
    }
}

pub fn drop_syncs(case: &Case<'_>, plan: &mut Plan) {
    if case.call.is(&["path_open", "fd_fdstat_set_flags"]) {
        plan.call.set("flags", case.call.get("flags") & !SYNCS);
    }
}

pub fn touch_root(case: &Case<'_>, plan: &mut Plan) {
    let is_root = case.known().is_some_and(|known| known.given && known.kind == Kind::Directory);
    if case.call.name == "fd_filestat_set_times" && is_root {
        plan.call = at("path_filestat_set_times", 0, ".");
        for &(parameter, _) in case.call.parameters {
            plan.call.set(parameter, case.call.get(parameter));
        }
    }
}

pub fn trailing_slash(case: &Case<'_>, plan: &mut Plan) {
    let Some(path) = case.call.paths().pop().filter(|_| case.call.fits()) else { return };
    if case.call.name == "path_remove_directory" {
        let len = path.iter().rposition(|&byte| byte != b'/').map_or(0, |last| last + 1);
        plan.call = plan.call.clone().text("path", &path[..len]);
    } else if case.call.name == "path_filestat_get"
        && (path.ends_with(b"/") || path.ends_with(b"/."))
    {
        plan.call.set("lookup", case.call.get("lookup") | 1);
    }
}

/// Any part of a listing is held against the whole of the peer's.
pub fn list_all(case: &Case<'_>, plan: &mut Plan) {
    if case.call.name == "fd_readdir" && case.call.fits() {
        plan.call = list(case.call.get("fd"), MEMORY_BYTES - DATA, 0);
    }
}
