//! Finds the values that are always equal, however they were copied, spilled or computed again.
//!
//! This is Simpson's value numbering in reverse postorder. It takes values in a loop to be equal until
//! a pass shows otherwise, so only its last pass, which changes nothing, is to be believed.

use smallvec::SmallVec;

use crate::effort::Effort;
use crate::flow::Flow;
use crate::graph::{Arithmetic, Graph, Id, Op, Target, ones};
use crate::hashed::Map;
use crate::rejection::Fault;

/// Of a value that no pass has reached yet.
const UNSEEN: Id = Id(u32::MAX);

#[derive(Default)]
struct Known {
    ops: Map<Op, Id>,
    /// Those of the current block, by what they choose from.
    merges: Map<SmallVec<[Id; 4]>, Id>,
}

pub(super) fn number(graph: &mut Graph, flow: &Flow, effort: &Effort) -> Result<(), Fault> {
    let has_loops = (0..flow.blocks.len()).any(|block| flow.is_loop_head(block));
    let (mut firsts, mut known) = (vec![UNSEEN; graph.ops.len()], Known::default());
    loop {
        effort.spend(graph.ops.len() + graph.merged.len())?;
        if !pass(graph, flow, &mut firsts, &mut known) || !has_loops {
            break;
        }
    }
    let first = |value: Id| firsts[value.index()];
    graph.ops.iter_mut().for_each(|op| *op = op.map(first));
    graph.merged.iter_mut().for_each(|value| *value = first(*value));
    for (condition, _) in graph.blocks.iter_mut().filter_map(|block| block.branch.as_mut()) {
        *condition = first(*condition);
    }
    for call in &mut graph.calls {
        call.arguments.iter_mut().for_each(|(_, value)| *value = first(*value));
        call.era = first(call.era);
        if let Target::Pointer(pointer) = &mut call.target {
            *pointer = first(*pointer);
        }
    }
    graph.firsts = firsts;
    Ok(())
}

/// Says whether anything changed.
fn pass(graph: &Graph, flow: &Flow, firsts: &mut [Id], known: &mut Known) -> bool {
    let before = firsts.to_vec();
    known.ops.clear();
    for (index, block) in graph.blocks.iter().enumerate() {
        if !known.merges.is_empty() {
            known.merges = Map::default();
        }
        let forward = flow.blocks[index].predecessors.partition_point(|&from| from < index);
        for merge in block.merges.clone().map(Id) {
            // What comes round a loop is known only from the pass before.
            let (entering, returning) = graph.choices(merge).split_at(forward);
            let entering = entering.iter().map(|choice| firsts[choice.index()]);
            let returning = returning.iter().map(|choice| before[choice.index()]);
            let choices: SmallVec<_> = entering.chain(returning).collect();
            let is_trivial = choices[..forward].iter().all(|&choice| choice == choices[0])
                && choices[forward..].iter().all(|&choice| choice == before[merge.index()]);
            firsts[merge.index()] =
                if is_trivial { choices[0] } else { *known.merges.entry(choices).or_insert(merge) };
        }
        for value in block.values.clone().map(Id) {
            firsts[value.index()] = find(graph, value, |value| firsts[value.index()], known);
        }
    }
    before != firsts
}

fn find(graph: &Graph, value: Id, first: impl Fn(Id) -> Id, known: &mut Known) -> Id {
    let op = graph.op(value).map(first);
    let op = match op {
        Op::Copy(original) => return original,
        Op::Undefined => return Id::UNDEFINED,
        Op::Low(width, inner) if graph.op(inner).width() <= width => return inner,
        Op::Low(width, inner) if graph.constant(inner).is_some_and(|all| all <= ones(width)) => {
            return inner;
        }
        Op::Binary(how, width, left, right) if right < left && commutes(how) => {
            Op::Binary(how, width, right, left)
        }
        // These do not say all that their results depend on.
        Op::Era
        | Op::Parameter(_)
        | Op::Read(_)
        | Op::Merge { .. }
        | Op::Load { .. }
        | Op::Opaque { .. }
        | Op::Scramble { .. }
        | Op::Result { .. } => return value,
        _ => op,
    };
    *known.ops.entry(op).or_insert(value)
}

fn commutes(how: Arithmetic) -> bool {
    !matches!(how, Arithmetic::Subtract | Arithmetic::ShiftLeft | Arithmetic::ShiftRight)
}
