//! What a call may do to the guest's memory.

use std::ops::Range;

use berth_policy::Effect;

use super::{Oracle, Verdict, has_secret};
use crate::rig::Step;
use crate::rig::words::GUARD_BYTES;

pub fn check(step: &Step) -> Verdict {
    let inside = GUARD_BYTES..step.after.len() - GUARD_BYTES;
    let guards = [0..inside.start, inside.end..step.after.len()];
    let broken = |guard: &Range<usize>| step.before[guard.clone()] != step.after[guard.clone()];
    Oracle::Guards.forbids(guards.into_iter().find(broken))?;

    let (before, after) = (&step.before[inside.clone()], &step.after[inside]);
    let recorded = step.effects.iter().filter_map(|effect| match *effect {
        Effect::MemoryWrite { start, len } => Some(start..start + len),
        _ => None,
    });
    Oracle::WritesAreRecorded.forbids(changed_outside(before, after, recorded))?;
    Oracle::Secret.forbids(has_secret(after).then_some("in the guest's memory"))?;

    // A call that fails has asked for nothing.
    let outputs = step.call.all_ranges().into_iter();
    let outputs = outputs.filter(|range| range.output && range.fits() && step.answer.succeeded());
    Oracle::WritesAreAskedFor.forbids(changed_outside(
        before,
        after,
        outputs.map(|one| one.indices()),
    ))
}

/// The first address that changed and is in none of `ranges`.
fn changed_outside(
    before: &[u8],
    after: &[u8],
    ranges: impl Iterator<Item = Range<usize>>,
) -> Option<usize> {
    let mut restored = after.to_vec();
    ranges.for_each(|range| restored[range.clone()].copy_from_slice(&before[range]));
    (restored != before).then(|| (0..).find(|&at| restored[at] != before[at]).unwrap())
}
