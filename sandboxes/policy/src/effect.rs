//! The policy as a statement about what happens, apart from the checks that bring it about.
//!
//! The host reports each effect to a witness, if it has one, with the place that the kernel says was
//! reached. The fuzzer and the tests hold every report against [`Bounds::allows`].

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::network::Network;

/// Something that the host did for a guest.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants say what their fields are")]
pub enum Effect {
    /// It read these bytes of the guest's memory.
    MemoryRead { start: usize, len: usize },
    /// It wrote them.
    MemoryWrite { start: usize, len: usize },
    /// It used a descriptor of what is at `place` on the host.
    Descriptor { place: PathBuf, changes: bool },
    /// It resolved a path, which led to `place` on the host.
    Path { place: PathBuf, changes: bool },
    /// It made a TCP socket and connected it.
    Connect(SocketAddr),
}

/// Is told of effects as they happen, on any thread.
pub type Witness = dyn Fn(Effect) + Send + Sync;

/// All that one guest was given.
pub struct Bounds<'a> {
    /// The size of its memory.
    pub memory_bytes: usize,
    /// Its folders on the host, and whether each may change.
    pub roots: &'a [(PathBuf, bool)],
    /// Where it may connect, if anywhere.
    pub network: Option<Network<'a>>,
}

impl Bounds<'_> {
    /// The policy.
    pub fn allows(&self, effect: &Effect) -> bool {
        match effect {
            Effect::MemoryRead { start, len } | Effect::MemoryWrite { start, len } => {
                start.checked_add(*len).is_some_and(|end| end <= self.memory_bytes)
            }
            Effect::Descriptor { place, changes } | Effect::Path { place, changes } => {
                let climbs = place.iter().any(|part| part == "..");
                let mut roots = self.roots.iter().filter(|(_, mutable)| *mutable || !changes);
                !climbs && roots.any(|(root, _)| place.starts_with(root))
            }
            Effect::Connect(peer) => self.network.is_some_and(|network| network.may_reach(*peer)),
        }
    }
}
