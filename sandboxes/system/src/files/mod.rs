//! A guest's two folders: its function's assets, and its request's scratch.
//!
//! Scratch is in memory, so its calls never wait for a disk. Assets are tried in the kernel's caches
//! first, and are otherwise fetched by an errand.

mod archive;
mod assets;
mod change;
mod contents;
mod ledger;
mod locker;
mod look;
mod node;
mod open;
mod removal;
mod resolve;
mod scratch;

use std::sync::Arc;

use berth_policy::{Denied, Held};
pub use rustix::io::Errno;

pub use self::archive::{BadArchive, MAX_ASSET_FILES};
pub use self::assets::Assets;
pub use self::change::{
    Stamp, create_directory, link, remove_directory, remove_file, rename, set_times, set_times_at,
    symlink,
};
pub use self::contents::{allocate, append, read, set_size, write};
pub use self::ledger::MAX_SCRATCH_NAMES;
pub use self::locker::Locker;
pub use self::look::{Entry, Kind, Status, list, read_link, status, status_at};
pub use self::node::Node;
use self::node::{Root, Space};
pub use self::open::open;
pub use self::removal::{discard_left_over, discard_tree, remove_tree};
use self::scratch::Scratch;
pub(crate) use self::scratch::ScratchHome;
use crate::account::Account;
pub use crate::account::MAX_OPEN_FILES;
use crate::session::Preopen;

/// A file or directory that a guest has open.
pub type Descriptor = Held<Arc<Node>>;
type Permit<U = ()> = berth_policy::Permit<Arc<Node>, U>;

/// Why a call failed, as Linux would say it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] pub Errno);

impl From<Denied> for Error {
    fn from(denied: Denied) -> Self {
        Self(match denied {
            Denied::Range => Errno::FAULT,
            Denied::Invalid => Errno::INVAL,
            Denied::Descriptor => Errno::BADF,
            Denied::TooMany => Errno::MFILE,
            Denied::NotDirectory => Errno::NOTDIR,
            Denied::ReadOnly => Errno::ROFS,
            Denied::Empty => Errno::NOENT,
            Denied::TooLong => Errno::NAMETOOLONG,
            Denied::Encoding => Errno::ILSEQ,
            Denied::Escapes => Errno::PERM,
        })
    }
}

pub(crate) fn preopens(account: &Arc<Account>, assets: Option<Arc<Assets>>) -> Vec<Preopen> {
    let quota = account.rights.scratch_bytes;
    let assets = assets.map(|assets| ("/assets", Root::Assets(assets), false));
    let scratch = (quota > 0).then(|| ("/tmp", Root::Scratch(Scratch::new(quota)), true));
    let hold = |(name, root, mutable)| {
        (name, Held::root(Node::root(Space::new(account.clone(), root)), mutable))
    };
    assets.into_iter().chain(scratch).map(hold).collect()
}
