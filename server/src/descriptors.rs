//! Divides the limit on open files, so that no one use leaves none for deploys and the databases.
//!
//! Images and guests each keep to a quarter, in the pool and in `berth-system`.

use berth_system::descriptors;

/// For the admin port's connections, the databases and the compilers' pipes.
const SPARE: usize = 1024;

/// The limit at which the public port may have all its `connections`. Images may take a quarter, and guests another.
pub fn wanted(connections: usize) -> usize {
    2 * (connections + SPARE)
}

/// Sees to it that no worker is held up by a burst of `connections`. It is quickest before any thread has started.
pub fn make_room(connections: usize) {
    let _ = descriptors::raise_limit();
    descriptors::size_table(wanted(connections));
}

fn share(divisor: usize) -> usize {
    (descriptors::limit() / divisor).max(1)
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
