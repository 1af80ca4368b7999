//! Drives the pool with random operations against a model in which a slot is a `Vec<u8>`.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{CAPACITY, PAGE, every_cleaning, layouts, new_image};
use crate::{Budget, Error, Image, Options, Pool, Reset, Slot};

const SLOTS: usize = 5;
const KEEP_TOTAL: usize = 14 * PAGE;

#[derive(Clone, Debug)]
enum Operation {
    Take {
        worker: usize,
        image: usize,
    },
    Write {
        slot: usize,
        at: usize,
        len: usize,
        byte: u8,
    },
    Grow {
        slot: usize,
        pages: usize,
    },
    /// Marks it the first time, and rewinds it afterwards.
    Rewind {
        slot: usize,
    },
    Drop {
        slot: usize,
    },
    StartReset {
        slot: usize,
    },
    Step,
    Sweep {
        all: bool,
    },
}

fn operation() -> impl Strategy<Value = Operation> {
    let slot = 0..SLOTS;
    prop_oneof![
        5 => (0..2usize, 0..4usize).prop_map(|(worker, image)| Operation::Take { worker, image }),
        6 => (slot.clone(), 0..CAPACITY, 1..4 * PAGE, 1..=255u8)
            .prop_map(|(slot, at, len, byte)| Operation::Write { slot, at, len, byte }),
        2 => (slot.clone(), 1..40usize).prop_map(|(slot, pages)| Operation::Grow { slot, pages }),
        6 => slot.clone().prop_map(|slot| Operation::Rewind { slot }),
        4 => slot.clone().prop_map(|slot| Operation::Drop { slot }),
        1 => slot.prop_map(|slot| Operation::StartReset { slot }),
        2 => Just(Operation::Step),
        1 => any::<bool>().prop_map(|all| Operation::Sweep { all }),
    ]
}

/// An empty image, one that is copied, and two that are mapped at different places.
fn images() -> Vec<(std::sync::Arc<Image>, Vec<u8>)> {
    let recipes = [
        (0, vec![]),
        (2, vec![(10, vec![1; 5000]), (4000, vec![2; 200])]),
        (24, vec![(PAGE + 7, vec![3; 18 * PAGE]), (2 * PAGE, vec![0; PAGE])]),
        (40, vec![(0, vec![4; 17 * PAGE]), (40 * PAGE - 1, vec![5])]),
    ];
    let build = |(pages, segments): (usize, Vec<(usize, Vec<u8>)>)| {
        let mut model = vec![0; pages * PAGE];
        for (offset, bytes) in &segments {
            model[*offset..offset + bytes.len()].copy_from_slice(bytes);
        }
        let image =
            new_image(model.len(), segments.iter().map(|(offset, bytes)| (*offset, &bytes[..])));
        (image.unwrap(), model)
    };
    recipes.into_iter().map(build).collect()
}

fn holds(slot: &mut Slot, model: &[u8]) -> bool {
    slot.with_bytes(|bytes| bytes == model)
}

fn drive(pool: &Pool, operations: &[Operation]) {
    let images = images();
    let mut live: Vec<(Slot, Vec<u8>, Option<Vec<u8>>)> = Vec::new();
    let mut resets: Vec<Reset> = Vec::new();
    for operation in operations {
        let count = live.len();
        match *operation {
            Operation::Take { worker, image } => match pool.take(worker, &images[image].0) {
                Ok(mut slot) => {
                    assert!(
                        holds(&mut slot, &images[image].1),
                        "a new slot differs from its image"
                    );
                    live.push((slot, images[image].1.clone(), None));
                }
                Err(Error::Exhausted) => assert_eq!(count + resets.len(), SLOTS),
                Err(error) => panic!("{error}"),
            },
            Operation::Step => resets.retain_mut(|reset| !reset.step()),
            Operation::Sweep { all } => {
                pool.sweep(if all { Duration::ZERO } else { Duration::MAX })
            }
            _ if count == 0 => {}
            Operation::Write { slot, at, len, byte } => {
                let (slot, model, _) = &mut live[slot % count];
                let start = at % model.len().max(1);
                let range = start..model.len().min(start + len);
                slot.with_bytes(|bytes| bytes[range.clone()].fill(byte));
                model[range].fill(byte);
            }
            Operation::Grow { slot, pages } => {
                let (slot, model, _) = &mut live[slot % count];
                let len = CAPACITY.min(model.len() + pages * PAGE);
                slot.grow(len).unwrap();
                model.append(&mut vec![0; len - model.len()]);
                assert!(holds(slot, model), "growth showed something other than zeros");
            }
            Operation::Rewind { slot: index } => {
                let (slot, model, baseline) = &mut live[index % count];
                let mut step = || {
                    if baseline.is_some() { slot.rewind(false) } else { slot.mark(&mut (3 * PAGE)) }
                };
                match std::iter::repeat_with(&mut step).find(|step| *step != Ok(false)) {
                    Some(Err(_)) => drop(live.swap_remove(index % count)),
                    _ => {
                        *model = baseline.get_or_insert_with(|| model.clone()).clone();
                        assert!(holds(slot, model), "a rewound slot differs from its baseline");
                    }
                }
            }
            Operation::Drop { slot } | Operation::StartReset { slot } => {
                let (mut slot, model, _) = live.swap_remove(slot % count);
                assert!(holds(&mut slot, &model), "a live slot was changed by someone else");
                if matches!(operation, Operation::StartReset { .. }) {
                    resets.push(slot.reset());
                }
            }
        }
        let stats = pool.stats();
        assert_eq!(stats.busy, live.len() + resets.len());
        assert_eq!(stats.busy + stats.warm + stats.dirty + stats.free, SLOTS);
        assert!(stats.warm_bytes <= KEEP_TOTAL);
    }
}

proptest! {
    #![proptest_config(Config { cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_slot_starts_as_its_image_and_changes_only_by_its_holder(
        operations in prop::collection::vec(operation(), 80..160),
        batch in 1..5usize,
    ) {
        for options in every_cleaning(SLOTS) {
            for layout in layouts(&options) {
                let options = Options {
                    workers: 2,
                    batch,
                    keep_slot_bytes: 6 * PAGE,
                    kept: Budget::new(KEEP_TOTAL),
                    ..options.clone()
                };
                drive(&Pool::new(layout, &options).unwrap(), &operations);
            }
        }
    }
}
