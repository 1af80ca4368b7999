//! Where each slot lies in its slab: pure arithmetic.
//!
//! ```text
//! packed    │ guard │ slot 0 │ slot 1 │ slot 2 │ … │ guard │
//! guarded   │ guard │ guard │ slot 0: 4 GiB │ guard │ slot 1: 4 GiB │ … │ guard │
//! striped   │ guard │ slot 0: key 1 │ slot 1: key 2 │ … │ slot 15: key 1 │ … │ 4 GiB │ guard │
//! windowed  │ guard │ edge, code, slot 0, edge: 4 GiB │ edge, code, slot 1, edge: 4 GiB │ … │ guard │
//! stacks    │ guard │ fence │ stack 0 │ fence │ stack 1 │ … │ guard │
//! ```

use rustix::param::page_size;

use crate::Error;

/// How far a 32-bit address reaches.
pub const REACH_BYTES: usize = 4 << 30;

/// The inaccessible space at both ends of every slab, and on both sides of a guarded slot.
pub const GUARD_BYTES: usize = 32 << 20;

/// Nothing is ever accessible this near to either end of a window.
pub const EDGE_BYTES: usize = 64 << 10;

/// A page of page table maps this many pages.
pub(crate) const PAGES_PER_TABLE: usize = 512;

/// The inaccessible space below each stack. A whole page at every page size that Linux offers.
const STACK_FENCE_BYTES: usize = 64 << 10;

/// A whole number of pages at every page size that Linux offers.
const STRIDE_UNIT_BYTES: usize = 64 << 10;

/// How a pool's slots are kept apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Slots touch, and all of each is readable and writable. The code that runs in one must check
    /// every access itself.
    Packed {
        /// The size of each slot.
        capacity: usize,
    },
    /// Each slot spans [`REACH_BYTES`] with [`GUARD_BYTES`] on both sides, and faults beyond its
    /// current length.
    Guarded,
    /// Slots touch, and each faults beyond its current length. All else within [`REACH_BYTES`] and
    /// [`GUARD_BYTES`] of a slot's start is inaccessible or has another protection key.
    Striped {
        /// The least size of each slot. They are larger if the keys would otherwise repeat too soon.
        capacity: usize,
    },
    /// Each slot lies in a window of [`REACH_BYTES`] that is aligned to that, and faults beyond its
    /// current length. Windows touch. An image's code starts [`EDGE_BYTES`] into the window.
    Windowed {
        /// How far into its window each slot starts.
        offset: usize,
        /// Whether the slots have a protection key, which is the same for all.
        keyed: bool,
    },
}

/// What the gap below each slot, and the slot's unused tail, are made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protection {
    /// The slots are accessible throughout. A gap is fenced off when its slot is first used.
    Open,
    /// Only a slot's current length is accessible.
    Exact,
    /// As `Exact`, and only under the slot's key. This many keys take turns.
    Keyed(usize),
}

/// The measurements of one slab.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    pub slots: usize,
    pub capacity: usize,
    pub gap: usize,
    pub protection: Protection,
    pub total: usize,
    /// Whether each gap has the top edge of one window, and then the start of the next.
    pub has_windows: bool,
}

impl Geometry {
    pub fn of_memories(layout: Layout, slots: usize, keys: usize) -> Result<Self, Error> {
        match layout {
            Layout::Packed { capacity } => Self::new(slots, capacity, 0, Protection::Open),
            Layout::Guarded => Self::new(slots, REACH_BYTES, GUARD_BYTES, Protection::Exact),
            Layout::Windowed { keyed: true, .. } if keys == 0 => Err(Error::NoKeys),
            Layout::Windowed { offset, keyed } => {
                let protection = if keyed { Protection::Keyed(1) } else { Protection::Exact };
                let gap = offset.saturating_add(EDGE_BYTES);
                let too_large = Error::TooLarge { wanted: gap, capacity: REACH_BYTES };
                let capacity = REACH_BYTES.checked_sub(gap).ok_or(too_large)?;
                Ok(Self { has_windows: true, ..Self::new(slots, capacity, gap, protection)? })
            }
            Layout::Striped { .. } if keys < 2 => Err(Error::NoKeys),
            Layout::Striped { capacity } => {
                let least = (REACH_BYTES + GUARD_BYTES).div_ceil(keys);
                let stride = least.next_multiple_of(STRIDE_UNIT_BYTES).max(capacity);
                Self::new(slots, stride, 0, Protection::Keyed(keys))
            }
        }
    }

    pub fn of_stacks(size: usize, slots: usize) -> Result<Self, Error> {
        Self::new(slots, size, STACK_FENCE_BYTES, Protection::Open)
    }

    fn new(
        slots: usize,
        capacity: usize,
        gap: usize,
        protection: Protection,
    ) -> Result<Self, Error> {
        whole_pages(capacity)?;
        let tail = if let Protection::Keyed(_) = protection { REACH_BYTES } else { 0 };
        let total = capacity
            .checked_add(gap)
            .and_then(|stride| stride.checked_mul(slots))
            .and_then(|body| body.checked_add(tail + 2 * GUARD_BYTES))
            .ok_or(Error::TooLarge { wanted: capacity, capacity: usize::MAX / slots.max(1) })?;
        Ok(Self { slots, capacity, gap, protection, total, has_windows: false })
    }

    /// The distance from the slab's start to the first byte of slot `index`.
    pub fn offset(&self, index: usize) -> usize {
        assert!(index < self.slots, "slot {index} is outside its slab");
        GUARD_BYTES + index * (self.gap + self.capacity) + self.gap
    }

    /// How far past `address` the slab must start, which is less than its slack.
    pub fn skip(&self, address: usize) -> usize {
        let window = address + GUARD_BYTES + EDGE_BYTES;
        if self.has_windows { window.next_multiple_of(REACH_BYTES) - window } else { 0 }
    }

    pub fn slack(&self) -> usize {
        if self.has_windows { REACH_BYTES } else { 0 }
    }

    /// The most code that fits below each slot, which is also how far below it the code starts.
    pub fn code_room(&self) -> usize {
        if self.has_windows { self.gap.saturating_sub(2 * EDGE_BYTES) } else { 0 }
    }

    /// Whether the gap below each slot must be fenced off before the slot is used.
    pub fn is_fenced(&self) -> bool {
        self.protection == Protection::Open && self.gap > 0
    }

    /// Which of the keys slot `index` has.
    pub fn colour(&self, index: usize) -> Option<usize> {
        if let Protection::Keyed(keys) = self.protection { Some(index % keys) } else { None }
    }

    /// Checks that a slot can have the length `len`.
    pub fn admit(&self, len: usize) -> Result<(), Error> {
        if len > self.capacity {
            return Err(Error::TooLarge { wanted: len, capacity: self.capacity });
        }
        whole_pages(len)
    }
}

pub(crate) fn whole_pages(len: usize) -> Result<(), Error> {
    if len.is_multiple_of(page_size()) { Ok(()) } else { Err(Error::Unaligned(len)) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn nothing_within_reach_of_a_striped_slot_has_its_key_or_lies_outside_the_slab(
            keys in 2..16usize,
            slots in 1..80usize,
            pages in prop_oneof![0..5000usize, 0..=65_536usize],
        ) {
            let slab = Geometry::of_memories(Layout::Striped { capacity: pages << 16 }, slots, keys).unwrap();
            assert!(slab.capacity >= pages << 16);
            for own in 0..slots {
                let reach = slab.offset(own) - GUARD_BYTES..slab.offset(own) + REACH_BYTES + GUARD_BYTES;
                assert!(reach.end <= slab.total);
                for twin in (0..slots).filter(|&other| other != own && slab.colour(other) == slab.colour(own)) {
                    assert!(slab.offset(twin) >= reach.end || slab.offset(twin) + slab.capacity <= reach.start);
                }
            }
        }
    }

    #[test]
    fn fifteen_keys_give_touching_slots_of_4404_wasm_pages() {
        let slab = Geometry::of_memories(Layout::Striped { capacity: 0 }, 2, 15).unwrap();
        assert_eq!((slab.capacity, slab.offset(1) - slab.offset(0)), (4404 << 16, 4404 << 16));
    }

    #[test]
    fn slots_keep_their_distance_from_each_other_and_from_the_slab_ends() {
        for slots in [1, 2, 7, 4096] {
            let packed = Layout::Packed { capacity: 128 << 20 };
            for (layout, distance) in [(packed, 0), (Layout::Guarded, GUARD_BYTES)] {
                let slab = Geometry::of_memories(layout, slots, 0).unwrap();
                let end = |index| slab.offset(index) + slab.capacity;
                assert!(slab.offset(0) >= GUARD_BYTES);
                assert_eq!(slab.total - end(slots - 1), GUARD_BYTES);
                assert!((1..slots).all(|index| slab.offset(index) - end(index - 1) == distance));
            }
        }
    }

    #[test]
    fn windows_are_aligned_and_touch_and_keep_their_edges_clear() {
        let slab =
            Geometry::of_memories(Layout::Windowed { offset: 128 << 20, keyed: false }, 3, 0)
                .unwrap();
        for address in [0, 4096, REACH_BYTES - GUARD_BYTES, 0x7f12_3456_7000] {
            assert!(slab.skip(address) < slab.slack());
            let start = |index| address + slab.skip(address) + slab.offset(index);
            for index in 0..3 {
                assert_eq!(start(index) % REACH_BYTES, 128 << 20);
                assert_eq!((start(index) - slab.code_room()) % REACH_BYTES, EDGE_BYTES);
                assert_eq!((start(index) + slab.capacity + EDGE_BYTES) % REACH_BYTES, 0);
            }
            assert_eq!(start(2) - start(0), 2 * REACH_BYTES);
        }
    }

    #[test]
    fn a_slab_beyond_the_address_space_is_refused() {
        let refused = Geometry::of_memories(Layout::Guarded, usize::MAX / 2, 0);
        assert!(matches!(refused, Err(Error::TooLarge { .. })));
    }
}
