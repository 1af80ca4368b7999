//! What must hold after every call and every sequence, whatever the calls were.

mod memory;
mod refund;
mod sabotage;

use std::io::BufRead;
use std::path::PathBuf;

use berth_policy::Bounds;

pub use self::refund::quota_returns;
use crate::rig::tree::{self, Tree};
use crate::rig::words::{MEMORY_BYTES, QUOTA};
use crate::rig::{Guest, SECRET, Step, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Oracle {
    NoPanic,
    Policy,
    Guards,
    WritesAreRecorded,
    WritesAreAskedFor,
    Canaries,
    Secret,
    Assets,
    Quota,
    Refund,
    ScratchIsRemoved,
    DescriptorsAreClosed,
    Peer,
}

/// The oracle that failed, and what it saw.
#[derive(Debug)]
pub struct Breach(pub Oracle, pub String);

pub type Verdict = Result<(), Breach>;

impl Oracle {
    pub fn forbids(self, finding: Option<impl std::fmt::Debug>) -> Verdict {
        finding.map_or(Ok(()), |finding| Err(Breach(self, format!("{finding:?}"))))
    }
}

fn has_secret(mut bytes: &[u8]) -> bool {
    let (first, rest) = SECRET.as_bytes().split_first().unwrap();
    while bytes.skip_until(*first).unwrap() > 0 {
        if bytes.starts_with(rest) {
            return true;
        }
    }
    false
}

/// What was there before the guest's first call.
pub struct Watch<'a> {
    world: &'a World,
    canaries: [Tree; 2],
    assets: (PathBuf, Tree),
}

impl<'a> Watch<'a> {
    pub fn new(guest: &Guest<'a>) -> Self {
        let world = guest.world;
        let assets = (guest.assets.clone(), tree::of(&guest.assets));
        Self { world, canaries: [world.memory.canaries(), world.disk.canaries()], assets }
    }

    fn canaries(&self) -> Verdict {
        let now = [self.world.memory.canaries(), self.world.disk.canaries()];
        let mut pairs = self.canaries.iter().zip(&now);
        Oracle::Canaries.forbids(pairs.find_map(|(then, now)| tree::mismatch(then, now)))
    }

    /// Returns what is in the scratch folder.
    pub fn after_call(&self, step: &Step) -> Result<Tree, Breach> {
        let (scratch, (assets, original)) = (self.world.scratch(), &self.assets);
        let mut roots = vec![(assets.clone(), false)];
        roots.extend(scratch.clone().map(|scratch| (scratch, true)));
        let bounds = Bounds { memory_bytes: MEMORY_BYTES as usize, roots: &roots, network: None };
        Oracle::Policy.forbids(step.effects.iter().find(|effect| !bounds.allows(effect)))?;
        memory::check(step)?;
        self.canaries()?;
        Oracle::Assets.forbids(tree::mismatch(original, &tree::of(assets)))?;
        let Some(scratch) = scratch else { return Ok(Tree::new()) };
        Oracle::Quota.forbids(Some(tree::usage(&scratch)).filter(|&usage| usage > QUOTA))?;
        let contents = tree::of(&scratch);
        Oracle::Secret.forbids(contents.iter().find(|(_, node)| has_secret(&node.contents.0)))?;
        Ok(contents)
    }

    pub fn after_teardown(&self) -> Verdict {
        Oracle::ScratchIsRemoved.forbids(self.world.scratch())?;
        for yard in [&self.world.memory, &self.world.disk] {
            Oracle::DescriptorsAreClosed.forbids(tree::open_beneath(&yard.top).first())?;
        }
        self.canaries()
    }
}
