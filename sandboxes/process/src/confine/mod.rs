//! Confines a tenant's process, before it is given any of the tenant's code.

mod calls;
mod files;

use std::ffi::c_long;
use std::fs;

use anyhow::{Context, Result, ensure};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::{self, Resource, Rlimit, Signal};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

pub(crate) use self::calls::forbid_timers;
use crate::sys;
use crate::wire::Charter;

/// Its part of the server's would be a sixteenth, so this allows a tenant 4,096 files and connections.
const MAX_DESCRIPTORS: u64 = 1 << 16;
/// Enough for those, and for its own.
const USUAL_DESCRIPTORS: usize = 1 << 13;

/// Says what this host lacks, and changes nothing.
pub(crate) fn check() -> Result<(), String> {
    sys::check_speculation_controls()?;
    sys::check_seccomp()?;
    files::check()
}

/// The first thing that the process does, while it has one thread and no lane.
pub(crate) fn begin() -> Result<()> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // An interrupt from the terminal comes here too, and the server has requests to finish.
    berth_sandbox::slice::block_other_signals()?;
    sys::close_inherited().context("cannot close inherited descriptors")?;
    sys::restrict_speculation().map_err(anyhow::Error::msg)?;
    // When memory runs out, one tenant's process is a smaller loss than the server.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    cap(Resource::Nofile, MAX_DESCRIPTORS)?;
    berth_system::descriptors::size_table(USUAL_DESCRIPTORS);
    Ok(())
}

/// The rest, once its slots are reserved. Threads that start later inherit it all.
pub(crate) fn finish(charter: &Charter, own_calls: &[c_long]) -> Result<()> {
    ensure!(fs::read_dir("/proc/self/task")?.count() == 1, "a thread would be left unconfined");
    let sizes = fs::read_to_string("/proc/self/statm")?;
    let pages: usize = sizes.split(' ').next().unwrap_or_default().parse()?;
    cap(Resource::As, (pages * rustix::param::page_size() + charter.heap_bytes) as u64)?;
    cap(Resource::Fsize, charter.heap_bytes as u64)?;
    [Resource::Core, Resource::Memlock, Resource::Msgqueue]
        .into_iter()
        .try_for_each(|none| cap(none, 0))?;
    // A server that is root may have its data below another user's folder. Landlock still applies.
    let kept = capabilities(None)?.effective & CapabilitySet::DAC_READ_SEARCH;
    set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
    )?;
    files::restrict(charter.locker.as_deref(), &charter.settings.scratch)
        .context("Landlock failed")?;
    calls::restrict(own_calls).context("seccomp failed")?;

    let socket = socket(AddressFamily::UNIX, SocketType::STREAM, None);
    ensure!(socket.err() == Some(Errno::NOSYS), "seccomp lets it make a socket");
    ensure!(fs::read_dir("/").is_err(), "Landlock lets it read the root");
    Ok(())
}

fn cap(resource: Resource, most: u64) -> Result<()> {
    let most = Some(most.min(process::getrlimit(resource).current.unwrap_or(u64::MAX)));
    Ok(process::setrlimit(resource, Rlimit { current: most, maximum: most })?)
}
