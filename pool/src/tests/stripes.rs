//! What protection keys keep from a slot's holder.

use std::time::Duration;

use super::{PAGE, STRIPED, every_cleaning, new_image, readable, skip};
use crate::{Error, Feature, GUARD_BYTES, Kernel, Key, Options, Pool, REACH_BYTES, Slot};

const SLOTS: usize = 40;

/// Checks that each slot's holder can read all of its own, and nothing else within its reach.
fn check(slots: &[Slot]) {
    let ends = |slot: &Slot| [0, PAGE, slot.size() - 8].map(|at| slot.as_ptr().addr() + at);
    for own in slots {
        let start = own.as_ptr().addr();
        let reach = start - GUARD_BYTES..start + REACH_BYTES + GUARD_BYTES;
        let others = slots.iter().filter(|other| other.as_ptr() != own.as_ptr()).flat_map(ends);
        let mut outside = others.chain([reach.start, start + own.size(), reach.end - 8]);
        Key::only(own.key(), || {
            assert!(ends(own).into_iter().all(readable));
            assert!(!outside.any(|address| reach.contains(&address) && readable(address)));
        });
        assert!(!ends(own).into_iter().any(readable), "a key is allowed after its use");
    }
}

#[test]
fn a_holder_reads_only_its_own_slot_through_growth_and_changes_of_image() {
    if !Kernel::probe(&[]).has(Feature::ProtectionKeys) {
        return skip("striped slots, since this host has no protection keys");
    }
    let (large, small) = ([(PAGE, &[1; 20 * PAGE][..])], [(PAGE, &[2][..])]);
    let images = [new_image(24 * PAGE, large).unwrap(), new_image(32 * PAGE, small).unwrap()];
    let keyed = |options: &Options| options.kernel.has(Feature::ProtectionKeys);
    for options in every_cleaning(SLOTS).into_iter().filter(keyed) {
        let pool = Pool::new(STRIPED, &options).unwrap();
        for round in 0..5 {
            let take = |_| pool.take(0, &images[round % 2]).unwrap();
            let mut slots: Vec<Slot> = (0..SLOTS).map(take).collect();
            check(&slots);
            slots.iter_mut().for_each(|slot| slot.grow(40 * PAGE).unwrap());
            check(&slots);
            drop(slots);
            if round == 2 {
                pool.sweep(Duration::ZERO);
            }
        }
    }
}

#[test]
fn there_are_no_stripes_without_keys() {
    let options = Options::new(Kernel::probe(&[Feature::ProtectionKeys]), 1);
    assert!(matches!(Pool::new(STRIPED, &options), Err(Error::NoKeys)));
}
