//! Runs random sequences, and reports a failure with its seed and the fewest calls that show it.
//!
//! `BERTH_FUZZ_SEED` is the first seed, and each sequence takes the next. With `BERTH_FUZZ_SECONDS` it
//! goes on for that long.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::generators::Generator;
use crate::oracles::{Breach, quota_returns};
use crate::rig::{Call, SIGNATURES};
use crate::trial;

const SEQUENCES: u64 = 40;
/// They have nothing to succeed at.
const ALWAYS_REFUSED: [&str; 3] = ["sock_", "proc_raise", "fd_fdstat_set_rights"];

/// By call: how often it was made, and how often it succeeded.
type Tally = BTreeMap<&'static str, (u64, u64)>;

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn sequence(seed: u64, tally: &mut Tally) {
    let mut calls = Vec::new();
    let verdict = trial::run(None, |trial| {
        let mut generator = Generator::new(seed, &trial.guest.world.memory.home);
        for _ in 0..generator.length() {
            let call = generator.call(&trial.open);
            calls.push(call.clone());
            let answer = trial.call(&call)?;
            generator.learn(&call, &answer);
            let (made, succeeded) = tally.entry(call.name).or_default();
            (*made, *succeeded) = (*made + 1, *succeeded + u64::from(answer.succeeded()));
        }
        // The rest are torn down with their files in place and open.
        if seed % 4 < 3 { quota_returns(&mut trial.guest, seed.is_multiple_of(32)) } else { Ok(()) }
    });
    if let Err(breach) = verdict {
        let (calls, Breach(oracle, finding)) = shrink(calls, breach);
        let calls: String = calls.iter().map(|call| format!("  {call:?}\n")).collect();
        panic!("BERTH_FUZZ_SEED={seed} fails the oracle {oracle:?} after\n{calls}{finding}");
    }
}

/// Leaves out ever shorter runs of calls, as long as the same oracle fails.
fn shrink(mut calls: Vec<Call>, mut breach: Breach) -> (Vec<Call>, Breach) {
    for run in [64, 16, 4, 1] {
        for start in (0..(calls.len() + 1).saturating_sub(run)).rev().step_by(run) {
            let mut fewer = calls.clone();
            fewer.drain(start..start + run);
            if let Err(again) = trial::replay(None, &fewer)
                && again.0 == breach.0
            {
                (calls, breach) = (fewer, again);
            }
        }
    }
    (calls, breach)
}

#[test]
fn random_sequences_keep_to_the_policy_and_agree_with_wasmtime() {
    let first = setting("BERTH_FUZZ_SEED").unwrap_or(0);
    let end = Instant::now() + Duration::from_secs(setting("BERTH_FUZZ_SECONDS").unwrap_or(0));
    let (mut tally, mut sequences) = (Tally::new(), 0);
    while sequences < SEQUENCES || Instant::now() < end {
        sequence(first.wrapping_add(sequences), &mut tally);
        sequences += 1;
    }
    for (name, _) in SIGNATURES {
        let (made, succeeded) = tally.get(name).copied().unwrap_or_default();
        println!("{name:24} {made:8} made {succeeded:8} succeeded");
        assert!(made > 0, "{name} was never called");
        let refused = ALWAYS_REFUSED.iter().any(|start| name.starts_with(start));
        assert!(succeeded > 0 || refused, "{name} never succeeded");
    }
    let (made, succeeded) = tally.values().fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    println!(
        "{sequences} sequences from seed {first}: {made} calls, of which {succeeded} succeeded"
    );
}
