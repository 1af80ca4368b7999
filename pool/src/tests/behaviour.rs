//! One promise of the pool per test.

use std::time::Duration;

use super::{CAPACITY, LAYOUTS, PAGE, copying, every_cleaning, new_image, readable, skip};
use crate::{
    Cleaning, Error, Feature, GUARD_BYTES, Kernel, Layout, Options, Owner, Pool, REACH_BYTES,
    StackPool, Watch,
};

fn tearing_down(slots: usize) -> Options {
    Options { cleaning: Cleaning::Teardown, ..Options::new(Kernel::probe(&[]), slots) }
}

#[test]
fn packed_slots_touch_and_only_the_slab_is_guarded() {
    let pool = Pool::new(LAYOUTS[0], &tearing_down(2)).unwrap();
    let image = new_image(PAGE, []).unwrap();
    let (low, high) = (pool.take(0, &image).unwrap(), pool.take(0, &image).unwrap());
    let (low, high) = (low.as_ptr().addr(), high.as_ptr().addr());
    assert_eq!(high - low, CAPACITY);
    assert!(readable(low) && readable(high + CAPACITY - 8));
    assert!(!readable(low - 8) && !readable(high + CAPACITY));
}

#[test]
fn a_guarded_slot_faults_beyond_its_length_even_after_an_earlier_holder_grew_it() {
    for options in every_cleaning(1) {
        let pool = Pool::new(Layout::Guarded, &options).unwrap();
        let image = new_image(PAGE, []).unwrap();
        for _ in 0..2 {
            let mut slot = pool.take(0, &image).unwrap();
            let start = slot.as_ptr().addr();
            assert!(readable(start + PAGE - 8));
            let outside = [
                start - GUARD_BYTES,
                start - 8,
                start + PAGE,
                start + REACH_BYTES + GUARD_BYTES - 8,
            ];
            assert!(!outside.into_iter().any(readable));
            slot.grow(2 * PAGE).unwrap();
            assert!(readable(start + PAGE) && !readable(start + 2 * PAGE));
        }
    }
}

#[test]
fn nothing_larger_than_a_slot_gets_in() {
    let pool = Pool::new(LAYOUTS[0], &tearing_down(1)).unwrap();
    let too_large = new_image(CAPACITY + PAGE, []).unwrap();
    assert!(matches!(pool.take(0, &too_large), Err(Error::TooLarge { .. })));
    let mut slot = pool.take(0, &new_image(PAGE, []).unwrap()).unwrap();
    assert!(matches!(slot.grow(CAPACITY + PAGE), Err(Error::TooLarge { .. })));
    assert_eq!(slot.size(), PAGE);
    assert!(matches!(new_image(PAGE, [(PAGE, &[1][..])]), Err(Error::TooLarge { .. })));
}

#[test]
fn teardown_waits_for_a_full_batch_or_a_sweep() {
    let pool = Pool::new(LAYOUTS[0], &Options { batch: 4, ..tearing_down(16) }).unwrap();
    let image = new_image(PAGE, []).unwrap();
    (0..5).for_each(|_| drop(pool.take(0, &image).unwrap()));
    let stats = pool.stats();
    assert_eq!((stats.torn_down, stats.dirty, stats.batches[2]), (4, 1, 1));
    pool.sweep(Duration::MAX);
    assert_eq!((pool.stats().dirty, pool.stats().free), (0, 16));
}

#[test]
fn a_warm_slot_is_reused_until_it_idles_or_outgrows_the_cap() {
    let Some(options) = copying(4) else { return };
    let pool = Pool::new(LAYOUTS[0], &Options { keep_slot_bytes: 2 * PAGE, ..options }).unwrap();
    let image = new_image(8 * PAGE, []).unwrap();
    let write = |len: usize| pool.take(0, &image).unwrap().with_bytes(|bytes| bytes[..len].fill(1));
    write(PAGE);
    write(PAGE);
    pool.sweep(Duration::from_secs(3600));
    assert_eq!((pool.stats().copied, pool.stats().warm), (2, 1));
    pool.sweep(Duration::ZERO);
    assert_eq!((pool.stats().warm, pool.stats().warm_bytes), (0, 0));
    write(3 * PAGE);
    assert_eq!((pool.stats().warm, pool.stats().dirty), (0, 1));

    write(PAGE);
    assert_eq!(pool.stats().warm, 1);
    drop(image);
    pool.sweep(Duration::from_secs(3600));
    assert_eq!(pool.stats().warm, 0, "a slot is kept for an image that is gone");
}

#[test]
fn more_scattered_writes_than_one_scan_reports_are_all_undone() {
    let Some(options) = copying(1) else { return };
    let pool = Pool::new(Layout::Guarded, &options).unwrap();
    let image = new_image(1200 * PAGE, []).unwrap();
    let mut slot = pool.take(0, &image).unwrap();
    slot.with_bytes(|bytes| bytes.iter_mut().step_by(8 * PAGE / 3).for_each(|byte| *byte = 1));
    let mut reset = slot.reset();
    assert!(!reset.step(), "a large slot is cleaned in several steps");
    drop(reset);
    assert_eq!(pool.stats().copied, 1);
    assert!(
        pool.take(0, &image)
            .unwrap()
            .with_bytes(|bytes| bytes.iter().step_by(8 * PAGE / 3).all(|&byte| byte == 0))
    );
}

#[test]
#[allow(unsafe_code)]
fn a_slot_that_cannot_be_cleaned_is_mapped_anew() {
    let options = Options { batch: 1, ..tearing_down(1) };
    for (layout, is_swept) in super::layouts(&options).into_iter().zip([true, false, false]) {
        let (pool, image) = (Pool::new(layout, &options).unwrap(), new_image(PAGE, []).unwrap());
        let mut slot = pool.take(0, &image).unwrap();
        slot.with_bytes(|bytes| bytes.fill(1));
        // SAFETY: the page is the slot's own. Locking it only makes the kernel refuse to discard it.
        let lock = || unsafe { libc::mlock(slot.as_ptr().cast(), 1) };
        assert_eq!(crate::Key::only(slot.key(), lock), 0);
        drop(slot);
        assert_eq!((pool.stats().dirty, pool.stats().retired), (1, 0));
        if is_swept {
            pool.sweep(std::time::Duration::ZERO);
            assert_eq!(pool.stats().free, 1);
        }
        let mut slot = pool.take(0, &image).unwrap();
        assert!(slot.with_bytes(|bytes| bytes.iter().all(|&byte| byte == 0)));
    }
}

#[test]
fn copy_back_is_refused_without_the_scan() {
    let options = Options::new(Kernel::probe(&[Feature::PagemapScan]), 1);
    let refused = Pool::new(LAYOUTS[0], &Options { cleaning: Cleaning::Copy, ..options });
    assert!(matches!(refused, Err(Error::NoScan)));
}

#[test]
fn a_stack_is_scrubbed_for_a_new_owner_and_keeps_its_fence() {
    for options in every_cleaning(2) {
        let pool = StackPool::new(4 * PAGE, &options).unwrap();
        for _ in 0..3 {
            let owner = Owner::unique();
            let mut stacks = [pool.take(0, owner).unwrap(), pool.take(0, owner).unwrap()];
            for stack in &mut stacks {
                stack.with_bytes(|bytes| assert!(bytes.iter().all(|&byte| byte == 0)));
                assert!(!readable(stack.fence().start) && !readable(stack.fence().end - 8));
                stack.with_bytes(|bytes| bytes.fill(7));
            }
        }
    }
}

#[test]
fn a_watch_is_quiet_only_if_no_new_page_was_written_and_the_work_stayed_on_its_thread() {
    let options = tearing_down(1);
    if !options.kernel.has(Feature::FaultCounts) {
        return skip("watching for faults, since this kernel does not count them");
    }
    let pool = Pool::new(LAYOUTS[0], &options).unwrap();
    let mut slot = pool.take(0, &new_image(4 * PAGE, []).unwrap()).unwrap();
    let mut write = |at: usize| {
        let mut watch = Watch::begin(&options.kernel);
        slot.with_bytes(|bytes| bytes[at] += 1);
        watch.was_quiet()
    };
    assert!(!write(0));
    // The test's own first steps may fault too.
    assert!((0..10).any(|_| write(0)));
    assert!(!write(PAGE));

    let mut watch = Watch::begin(&options.kernel);
    std::thread::scope(|scope| scope.spawn(|| watch.visit()).join().unwrap());
    assert!(!watch.was_quiet());
    let without = Kernel::probe(&[Feature::FaultCounts]);
    assert!((0..10).all(|_| !Watch::begin(&without).was_quiet()));
}
