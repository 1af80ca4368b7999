//! Makes room in this process for many open files.

use std::io;

use rustix::io::fcntl_dupfd_cloexec;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The kernel's table takes eight bytes for each, whether or not it is open.
const MAX_TABLE_ENTRIES: usize = 1 << 20;

/// How many descriptors this process may have.
pub fn limit() -> usize {
    let limit = getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok());
    limit.unwrap_or(usize::MAX)
}

/// Takes all that the hard limit allows, since the usual soft one is only 1,024.
pub fn raise_limit() -> io::Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?)
}

/// Sizes the kernel's table of descriptors for `wanted`, as far as the limit allows.
///
/// Left alone, the table doubles as it fills. In a process with threads each doubling waits out an RCU grace
/// period, which stops the thread that opened the file for 10 ms or so. The table never shrinks.
pub fn size_table(wanted: usize) {
    let last = wanted.min(limit()).min(MAX_TABLE_ENTRIES).saturating_sub(1);
    // If this fails, the table still grows by itself.
    drop(fcntl_dupfd_cloexec(io::stderr(), last.try_into().unwrap_or(0)));
}
