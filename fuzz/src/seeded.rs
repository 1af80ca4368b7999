//! The short form: the same blind mutations in every run.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

const INPUTS: usize = 4000;

pub(crate) fn run(examples: &[&[u8]], target: &dyn Fn(&[u8]) -> bool) {
    let (mut random, mut accepted) = (StdRng::seed_from_u64(1), 0);
    for example in examples.iter().cycle().take(INPUTS) {
        let mut input = example.to_vec();
        for _ in 0..random.random_range(1..4) {
            let donor = examples[random.random_range(..examples.len())];
            mutate(&mut input, donor, &mut random);
        }
        let verdict = catch_unwind(AssertUnwindSafe(|| target(&input)));
        let shown = |_| panic!("the input was b\"{}\"", input.escape_ascii());
        accepted += usize::from(verdict.unwrap_or_else(shown));
    }
    // Otherwise the mutations never get past the parser's first check, or never reach one.
    assert!((1..INPUTS).contains(&accepted), "{accepted} of {INPUTS} inputs were accepted");
}

fn mutate(input: &mut Vec<u8>, donor: &[u8], random: &mut StdRng) {
    let mut span = |len: usize| {
        let start = random.random_range(..=len);
        start..len.min(start + random.random_range(1..16))
    };
    let (own, lent) = (span(input.len()), span(donor.len()));
    match (random.random_range(0..8), input.get_mut(own.start)) {
        (0, _) => input.truncate(own.start),
        (1, _) => drop(input.drain(own)),
        (2, _) => drop(input.splice(own.start..own.start, donor[lent].iter().copied())),
        (3, Some(byte)) => *byte = if random.random() { 0 } else { 0xff },
        (4, Some(byte)) => *byte = random.random(),
        (_, Some(byte)) => *byte ^= 1 << random.random_range(0..8),
        (_, None) => input.push(random.random()),
    }
}
