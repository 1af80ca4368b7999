//! That no loop or recursion goes round without looking at the epoch.
//!
//! Control passes a check when it finds the epoch short of the deadline, or asks the runtime for a new
//! deadline. With those ways closed, what is left must have no cycle, and must not lead from the entry
//! to a call of other Wasm.

use super::Subject;
use crate::artifact::{Builtin, Entry};
use crate::callees::comparison;
use crate::graph::{Op, Target, Test};
use crate::rejection::{Fault, Rule};
use crate::values::Kind;

/// How many blocks may lie between reading the epoch and branching on it.
const MAX_DISTANCE: usize = 4;

pub(super) fn check(
    subject: Subject<'_>,
    is_dead: &[bool],
    is_counted: &[bool],
) -> Result<(), Fault> {
    let Subject { flow, graph, .. } = subject;
    let mut is_closed = is_dead.to_vec();
    let mut unchecked_calls = vec![None; flow.blocks.len()];
    for call in graph.calls.iter().rev() {
        match call.target {
            Target::Entry(Entry::Builtin(Builtin::NewEpoch)) => {
                (is_closed[call.block], unchecked_calls[call.block]) = (true, None);
            }
            Target::Entry(Entry::Builtin(_)) => {}
            _ => unchecked_calls[call.block] = Some(call.at),
        }
    }
    let in_time: Vec<_> = (0..flow.blocks.len()).map(|block| in_time(subject, block)).collect();
    let open = |block: usize| {
        let (ways, is_closed) =
            (flow.blocks[block].successors.iter().enumerate(), is_closed[block]);
        let in_time = in_time[block];
        let is_open = move |&(way, &next): &(usize, &usize)| {
            !(is_closed || in_time == Some(way) || (next <= block && is_counted[next]))
        };
        ways.filter(is_open).map(|(_, &next)| next)
    };
    let fault = |at, reason| Err(Fault::new(at, (Rule::EpochCheck, reason)));

    // Start-up code is not called by Wasm, so it is in no recursion.
    let mut is_reached = vec![false; flow.blocks.len()];
    is_reached[0] = !subject.is_start_up();
    let mut ways_in = vec![0_usize; flow.blocks.len()];
    for block in 0..flow.blocks.len() {
        if let Some(at) = unchecked_calls[block].filter(|_| is_reached[block]) {
            return fault(at, "the call can be reached without an epoch check");
        }
        for next in open(block) {
            is_reached[next] |= is_reached[block];
            ways_in[next] += 1;
        }
    }
    let mut free: Vec<_> = (0..flow.blocks.len()).filter(|&block| ways_in[block] == 0).collect();
    while let Some(block) = free.pop() {
        for next in open(block) {
            ways_in[next] -= 1;
            free.extend((ways_in[next] == 0).then_some(next));
        }
    }
    let goes_back = |block| ways_in[block] > 0 && open(block).any(|next| next <= block);
    match (0..flow.blocks.len()).find(|&block| goes_back(block)) {
        Some(block) => fault(flow.last(block), "the loop can go round without an epoch check"),
        None => Ok(()),
    }
}

/// Which way out of a block is taken when an epoch that was just read is short of the deadline.
fn in_time(subject: Subject<'_>, block: usize) -> Option<usize> {
    let Subject { flow, graph, values, .. } = subject;
    let (condition, truth) = graph.blocks[block].branch?;
    let (epoch, deadline, when) = match comparison(graph, condition)? {
        (Test::Below, 8, epoch, deadline) => (epoch, deadline, true),
        (Test::BelowOrEqual, 8, deadline, epoch) => (epoch, deadline, false),
        _ => return None,
    };
    let mut way_here = std::iter::successors(Some(block), |&block| flow.only_predecessor(block));
    let is_fresh = matches!(graph.op(epoch), Op::Load { .. })
        && way_here.by_ref().take(MAX_DISTANCE).any(|block| block == graph.home(epoch));
    let is_check = values.kind(epoch) == Kind::Epoch && values.kind(deadline) == Kind::Deadline;
    (is_check && is_fresh).then_some(usize::from(truth != when))
}
