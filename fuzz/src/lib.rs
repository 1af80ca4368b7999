//! Runs a fuzz target: a test beside a parser, whose name ends in `fuzz_` and the target's.
//!
//! In an ordinary run of the tests it gets a few thousand seeded mutations of its examples. Under
//! `scripts/fuzz` libFuzzer drives it, guided by coverage.

#[cfg(fuzzing)]
mod guided;
#[cfg(not(fuzzing))]
mod seeded;

/// Feeds `target` inputs that begin as `examples`. It panics on a finding, and otherwise says whether its parser
/// accepted the input.
pub fn run(examples: &[impl AsRef<[u8]>], target: impl Fn(&[u8]) -> bool) {
    let examples = Vec::from_iter(examples.iter().map(AsRef::as_ref));
    for (place, example) in examples.iter().enumerate() {
        assert!(target(example), "the example at {place} is refused");
    }
    #[cfg(fuzzing)]
    guided::run(&examples, &target);
    #[cfg(not(fuzzing))]
    seeded::run(&examples, &target);
}
