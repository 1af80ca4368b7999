//! Which of the newer memory calls this kernel has.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::process::{PidfdFlags, getpid, pidfd_open};
use serde::{Deserialize, Serialize};

use crate::sys::advise;
use crate::sys::pagemap::Pagemap;

/// A kernel call that the pool can do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Feature {
    /// Lists written pages (Linux 6.7). Without it, slots are cleaned by teardown.
    PagemapScan,
    /// Discards many ranges in one call (Linux 6.13). Without it, each run takes a call.
    ProcessMadvise,
    /// Guards a stack without a mapping of its own (Linux 6.13). Without it, `mprotect` does.
    GuardMarkers,
}

impl Feature {
    /// Every feature.
    pub const ALL: [Self; 3] = [Self::PagemapScan, Self::ProcessMadvise, Self::GuardMarkers];
}

/// The features that were seen to work. It describes this process, so it must not cross a `fork`.
pub struct Kernel {
    pagemap: Option<Pagemap>,
    process: Option<OwnedFd>,
    guard_markers: bool,
}

impl Kernel {
    /// Tries each feature, other than those in `without`.
    pub fn probe(without: &[Feature]) -> Arc<Self> {
        let wanted = |feature| !without.contains(&feature);
        let process = || pidfd_open(getpid(), PidfdFlags::empty()).ok().filter(advise::lists_work);
        Arc::new(Self {
            pagemap: wanted(Feature::PagemapScan).then(Pagemap::open).flatten(),
            process: wanted(Feature::ProcessMadvise).then(process).flatten(),
            guard_markers: wanted(Feature::GuardMarkers) && advise::markers_work(),
        })
    }

    /// Whether the pool uses `feature`.
    pub fn has(&self, feature: Feature) -> bool {
        match feature {
            Feature::PagemapScan => self.pagemap.is_some(),
            Feature::ProcessMadvise => self.process.is_some(),
            Feature::GuardMarkers => self.guard_markers,
        }
    }

    pub(crate) fn pagemap(&self) -> Option<&Pagemap> {
        self.pagemap.as_ref()
    }

    pub(crate) fn process(&self) -> Option<&OwnedFd> {
        self.process.as_ref()
    }
}
