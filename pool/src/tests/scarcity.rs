//! What the pool does as the process nears its limit of mappings.

use std::time::Duration;

use super::{LAYOUTS, PAGE, layouts, new_image};
use crate::{
    Cleaning, Error, Feature, Image, Kernel, Layout, Options, Owner, Pool, Slot, StackPool,
};

fn with_mappings(mappings: usize, without: &[Feature]) -> Options {
    Options::new(Kernel::with_mappings(without, mappings), 8)
}

/// How many mappings lie between the first of `slots` and the last.
fn mappings_among(slots: &[usize]) -> usize {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let start = |line: &str| usize::from_str_radix(line.split('-').next().unwrap(), 16).unwrap();
    maps.lines()
        .map(start)
        .filter(|start| (slots[0]..=slots[slots.len() - 1]).contains(start))
        .count()
}

#[test]
fn a_guarded_slot_is_refused_unharmed_and_a_sweep_gives_mappings_back() {
    let options = with_mappings(6, &[]);
    let [first, second] = [(); 2].map(|()| Pool::new(Layout::Guarded, &options).unwrap());
    let image = new_image(PAGE, [(0, &[1][..])]).unwrap();
    let slots: Vec<Slot> = (0..3).map(|_| first.take(0, &image).unwrap()).collect();
    let starts: Vec<_> = slots.iter().map(|slot| slot.as_ptr().addr()).collect();
    assert_eq!(mappings_among(&starts), 5);
    assert!(matches!(second.take(0, &image), Err(Error::Mappings)));
    assert_eq!((second.stats().free, second.stats().retired), (8, 0));
    drop(slots);
    first.sweep(Duration::ZERO);
    assert_eq!(mappings_among(&starts), 0);
    assert!(second.take(0, &image).is_ok());
}

#[test]
fn without_mappings_a_modest_image_is_copied_and_a_large_one_refused() {
    let pool = Pool::new(LAYOUTS[0], &with_mappings(0, &[])).unwrap();
    let size = rustix::param::page_size();
    let image = |pages: usize| new_image(pages * size, [(0, &vec![1; pages * size][..])]).unwrap();
    let mut slots = [(); 2].map(|()| pool.take(0, &image(20)).unwrap());
    assert!(slots[1].with_bytes(|bytes| bytes.iter().all(|&byte| byte == 1)));
    assert_eq!(mappings_among(&slots.each_ref().map(|slot| slot.as_ptr().addr() + 1)), 0);
    assert!(matches!(pool.take(0, &image(513)), Err(Error::Mappings)));
}

#[test]
fn stacks_without_markers_stop_at_the_limit_and_are_then_reused() {
    let pool = StackPool::new(PAGE, &with_mappings(4, &[Feature::GuardMarkers])).unwrap();
    let stack = pool.take(0, Owner::unique()).unwrap();
    assert!(pool.take(0, Owner::unique()).is_err());
    drop(stack);
    assert!(pool.take(0, Owner::unique()).is_ok());
}

#[test]
fn a_slot_takes_no_more_mappings_than_it_claims_whatever_images_it_has_had() {
    let kernel = Kernel::probe(&[]);
    let options = Options { cleaning: Cleaning::Teardown, ..Options::new(kernel, 3) };
    for layout in layouts(&options) {
        let pool = Pool::new(layout, &options).unwrap();
        let mut starts = Vec::new();
        for round in 0..20 {
            // Mapped images that end at the memory's end or lie in its middle, and copied ones.
            let data = vec![1; if round % 3 == 2 { 1 } else { 20 * PAGE }];
            let image =
                new_image((22 + round + round % 2) * PAGE, [((2 + round) * PAGE, &data[..])])
                    .unwrap();
            let mut slots = [(); 3].map(|()| pool.take(0, &image).unwrap());
            for slot in &mut slots {
                slot.grow(slot.size() + PAGE).unwrap();
                slot.with_bytes(|bytes| bytes.iter_mut().step_by(PAGE).for_each(|byte| *byte = 2));
            }
            starts = slots.iter().map(|slot| slot.as_ptr().addr()).collect();
            starts.sort_unstable();
            let claimed = 2 * (usize::from(layout != LAYOUTS[0]) + usize::from(data.len() > 1));
            assert!(mappings_among(&starts) <= 2 * claimed + 1, "{layout:?} in round {round}");
        }
        pool.sweep(Duration::ZERO);
        assert!(mappings_among(&starts) <= 1, "{layout:?}");
    }
}

#[test]
fn warm_slots_give_their_mappings_to_another_image() {
    let pool = Pool::new(Layout::Guarded, &with_mappings(4, &[])).unwrap();
    for _ in 0..10 {
        pool.take(0, &new_image(PAGE, []).unwrap()).unwrap();
    }
}

#[test]
fn images_stop_taking_files_as_those_run_out() {
    let (kernel, size) = (Kernel::with_mappings(&[], 4), rustix::param::page_size());
    let image = |pages: usize| Image::new(&kernel, pages * size, [(0, &vec![1; pages * size][..])]);
    // The first two take half of what there is, and the next do without.
    let modest: Vec<_> = (0..10).map(|_| image(20).unwrap()).collect();
    let large = [image(513).unwrap(), image(513).unwrap()];
    assert!(matches!(image(513), Err(Error::Mappings)));
    drop((modest, large));
    assert!(image(513).is_ok());
}
