//! Tests that drive sandboxes directly, since they look into instances or choose their threads.
#![allow(clippy::unwrap_used)]

mod examples;
mod generate;
mod obstacles;
mod oracle;
mod rewind;
mod rig;
pub(crate) mod script;
mod stripes;
#[cfg(target_arch = "x86_64")]
mod verified;

use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Seeded, and with no shrinking, which would compile many more guests.
pub fn runner(cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(1);
    TestRunner::new(Config {
        cases,
        rng_seed,
        max_shrink_iters: 0,
        failure_persistence: None,
        ..Config::default()
    })
}
