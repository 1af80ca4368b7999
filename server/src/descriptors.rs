//! Divides the limit on open files, so that no one use leaves none for deploys and the databases.
//!
//! Images and guests each keep to a quarter, in the pool and in `berth-system`.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The usual soft limit, 1,024, is far below `limits.connections`.
pub fn raise_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

fn share(divisor: usize) -> usize {
    let limit = getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok());
    (limit.unwrap_or(usize::MAX) / divisor).max(1)
}

/// How many of the `wanted` connections the public port may have.
pub fn for_clients(wanted: usize) -> usize {
    wanted.min(share(2))
}

/// The same for the admin port.
pub fn for_admins(wanted: usize) -> usize {
    wanted.min(share(8))
}

/// The same for one backend's processes, each of which takes one for every worker and three more.
pub fn for_processes(wanted: usize, workers: usize) -> usize {
    wanted.min(share(8 * (workers + 3)))
}
