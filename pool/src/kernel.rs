//! Which of the newer memory calls this kernel has, and how many mappings and descriptors it allows.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::process::{PidfdFlags, Resource, getpid, getrlimit, pidfd_open};
use serde::{Deserialize, Serialize};

use crate::sys::pagemap::Pagemap;
use crate::sys::remap::Remapping;
use crate::sys::{advise, faults};
use crate::{Budget, Claim, Error, Key};

/// The kernel's default for `vm.max_map_count`.
const USUAL_MAPPINGS: usize = 65_530;
/// What libraries, threads and the allocator may need.
const SPARE_MAPPINGS: usize = 2048;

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
    /// Counts each thread's page faults. Without it, every rewind takes a scan.
    FaultCounts,
    /// Lets a thread deny itself some pages. Without it, there are no striped slots.
    ProtectionKeys,
}

impl Feature {
    /// Every feature.
    pub const ALL: [Self; 5] = [
        Self::PagemapScan,
        Self::ProcessMadvise,
        Self::GuardMarkers,
        Self::FaultCounts,
        Self::ProtectionKeys,
    ];
}

/// The features that were seen to work. It describes this process, so it must not cross a `fork`.
pub struct Kernel {
    pagemap: Option<Pagemap>,
    process: Option<OwnedFd>,
    guard_markers: bool,
    fault_counts: bool,
    keys: &'static [Key],
    mappings: Arc<Budget>,
    /// For images.
    descriptors: Arc<Budget>,
    remapping: Remapping,
}

impl Kernel {
    /// Tries each feature, other than those in `without`.
    pub fn probe(without: &[Feature]) -> Arc<Self> {
        Self::probe_leaving(without, 0)
    }

    /// The same, for pools that must leave `mappings` more to the rest of the process, or else half.
    pub fn probe_leaving(without: &[Feature], mappings: usize) -> Arc<Self> {
        let all = Self::mapping_limit();
        Self::with_mappings(without, all - (all / 2).min(SPARE_MAPPINGS + mappings))
    }

    /// `vm.max_map_count`, or its default if it is hidden.
    pub fn mapping_limit() -> usize {
        let setting = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok();
        setting.and_then(|text| text.trim().parse().ok()).unwrap_or(USUAL_MAPPINGS)
    }

    /// The limit at which `slots` can each have a stack, and split a mapping or else be a window with code
    /// and a mapped image, while `others` are left.
    pub fn mappings_for(&self, slots: usize, windowed: bool, others: usize) -> usize {
        let memory = if windowed { 6 } else { 2 };
        let stack = if self.guard_markers { 0 } else { 2 };
        slots * (memory + stack) + SPARE_MAPPINGS + others
    }

    pub(crate) fn with_mappings(without: &[Feature], mappings: usize) -> Arc<Self> {
        let descriptors =
            getrlimit(Resource::Nofile).current.and_then(|limit| limit.try_into().ok());
        let descriptors = descriptors.unwrap_or(usize::MAX);
        let wanted = |feature| !without.contains(&feature);
        let process = || pidfd_open(getpid(), PidfdFlags::empty()).ok().filter(advise::lists_work);
        Arc::new(Self {
            pagemap: wanted(Feature::PagemapScan).then(Pagemap::open).flatten(),
            process: wanted(Feature::ProcessMadvise).then(process).flatten(),
            guard_markers: wanted(Feature::GuardMarkers) && advise::markers_work(),
            fault_counts: wanted(Feature::FaultCounts) && faults::are_counted(),
            keys: if wanted(Feature::ProtectionKeys) { Key::all() } else { &[] },
            mappings: Budget::new(mappings),
            descriptors: Budget::new(descriptors / 4),
            remapping: Remapping::default(),
        })
    }

    /// Whether the pool uses `feature`.
    pub fn has(&self, feature: Feature) -> bool {
        match feature {
            Feature::PagemapScan => self.pagemap.is_some(),
            Feature::ProcessMadvise => self.process.is_some(),
            Feature::GuardMarkers => self.guard_markers,
            Feature::FaultCounts => self.fault_counts,
            Feature::ProtectionKeys => self.keys.len() > 1,
        }
    }

    pub(crate) fn keys(&self) -> &'static [Key] {
        self.keys
    }

    /// Claims the two mappings that changing the middle of another adds. At the kernel's own limit,
    /// the next allocation anywhere in the process would fail.
    pub(crate) fn split_mapping(&self) -> Result<Claim, Error> {
        self.mappings.claim(2).ok_or(Error::Mappings)
    }

    /// The same for a stack's fence, which is for good, and so must leave half to the slots.
    pub(crate) fn fence_mappings(&self) -> Result<Claim, Error> {
        if self.mappings.is_half_used() { Err(Error::Mappings) } else { self.split_mapping() }
    }

    /// Whether images should do without files of their own, if they can.
    pub(crate) fn files_are_scarce(&self) -> bool {
        self.descriptors.is_half_used() || self.mappings.is_half_used()
    }

    /// Claims the descriptor and the mapping that an image's file takes.
    pub(crate) fn image_file(&self) -> Result<[Claim; 2], Error> {
        let descriptor = self.descriptors.claim(1).ok_or(Error::Descriptors)?;
        Ok([descriptor, self.mappings.claim(1).ok_or(Error::Mappings)?])
    }

    pub(crate) fn remapping(&self) -> &Remapping {
        &self.remapping
    }

    pub(crate) fn pagemap(&self) -> Option<&Pagemap> {
        self.pagemap.as_ref()
    }

    pub(crate) fn process(&self) -> Option<&OwnedFd> {
        self.process.as_ref()
    }
}
