//! Says which value each block's reads get, with a merge wherever paths that differ on it meet.
//!
//! This is the usual construction of pruned SSA form, on sets of variables.

use crate::effort::Effort;
use crate::flow::Flow;
use crate::graph::{Graph, Id, Op, Variable};
use crate::rejection::Fault;

/// A set of variables for each block.
struct Sets {
    words: usize,
    bits: Vec<u64>,
}

impl Sets {
    fn new(graph: &Graph, effort: &Effort) -> Result<Self, Fault> {
        let words = graph.variables.div_ceil(64);
        effort.hold(words * graph.blocks.len() * size_of::<u64>())?;
        Ok(Self { words, bits: vec![0; words * graph.blocks.len()] })
    }

    fn of(&self, block: usize) -> &[u64] {
        &self.bits[block * self.words..][..self.words]
    }

    fn insert(&mut self, block: usize, variable: Variable) {
        self.bits[block * self.words + variable.index() / 64] |= 1 << (variable.0 % 64);
    }

    /// Says whether the set grew.
    fn extend(&mut self, block: usize, more: &[u64]) -> bool {
        let words = self.bits[block * self.words..].iter_mut().zip(more);
        words.fold(false, |grew, (word, more)| {
            std::mem::replace(word, *word | more) != *word || grew
        })
    }

    fn members(&self, block: usize) -> impl Iterator<Item = Variable> {
        (0..).step_by(64).zip(self.of(block)).flat_map(|(start, &word)| {
            let rest = std::iter::successors(Some(word), |&word| Some(word & word.wrapping_sub(1)));
            rest.take_while(|&word| word != 0)
                .map(move |word| Variable(start + word.trailing_zeros()))
        })
    }
}

pub(super) fn place(graph: &mut Graph, flow: &Flow, effort: &Effort) -> Result<(), Fault> {
    let mut written = Sets::new(graph, effort)?;
    for (index, block) in graph.blocks.iter().enumerate() {
        for &(variable, _) in &graph.writes[block.writes.clone()] {
            written.insert(index, variable);
        }
    }
    let live = live(graph, flow, &written, effort)?;
    let merged = merged(graph, flow, &written, &live, effort)?;
    for (index, block) in flow.blocks.iter().enumerate() {
        let start = graph.len();
        for _ in merged.members(index) {
            let ways = block.predecessors.len();
            effort.hold(size_of::<Op>() + ways * size_of::<Id>())?;
            let [block, first, count] = [index, graph.merged.len(), ways]
                .map(|number| u32::try_from(number).unwrap_or(u32::MAX));
            graph.merged.resize(graph.merged.len() + ways, Id::UNDEFINED);
            graph.push(Op::Merge { block, first, count });
        }
        graph.blocks[index].merges = start..graph.len();
    }
    rename(graph, flow, &merged, effort)
}

/// The variables that may be read from each block's start on, before they are written.
fn live(graph: &Graph, flow: &Flow, written: &Sets, effort: &Effort) -> Result<Sets, Fault> {
    let mut live = Sets::new(graph, effort)?;
    for (index, block) in graph.blocks.iter().enumerate() {
        for value in block.values.clone() {
            if let Op::Read(variable) = graph.op(Id(value)) {
                live.insert(index, variable);
            }
        }
    }
    let (mut through, mut grew) = (vec![0; live.words], true);
    while std::mem::take(&mut grew) {
        for (index, block) in flow.blocks.iter().enumerate().rev() {
            effort.spend(live.words * block.successors.len())?;
            for &next in &block.successors {
                let pairs = live.of(next).iter().zip(written.of(index));
                through
                    .iter_mut()
                    .zip(pairs)
                    .for_each(|(word, (live, written))| *word = live & !written);
                grew |= live.extend(index, &through);
            }
        }
    }
    Ok(live)
}

/// The live variables that get a new value on some path from each block's dominator to it.
fn merged(
    graph: &Graph,
    flow: &Flow,
    written: &Sets,
    live: &Sets,
    effort: &Effort,
) -> Result<Sets, Fault> {
    let mut merged = Sets::new(graph, effort)?;
    let (mut changed, mut grew) = (vec![0; live.words], true);
    while std::mem::take(&mut grew) {
        effort.spend(flow.blocks.len() * live.words)?;
        let mut visitor = vec![0; flow.blocks.len()];
        let joins =
            flow.blocks.iter().enumerate().filter(|(_, block)| block.predecessors.len() > 1);
        for (index, block) in joins {
            changed.fill(0);
            for mut above in block.predecessors.iter().copied() {
                while above != flow.dominators.parent(index) && visitor[above] != index {
                    effort.spend(live.words)?;
                    let pairs = written.of(above).iter().zip(merged.of(above));
                    changed
                        .iter_mut()
                        .zip(pairs)
                        .for_each(|(word, (one, other))| *word |= one | other);
                    visitor[above] = index;
                    above = flow.dominators.parent(above);
                }
            }
            changed.iter_mut().zip(live.of(index)).for_each(|(word, live)| *word &= live);
            grew |= merged.extend(index, &changed);
        }
    }
    Ok(merged)
}

fn rename(graph: &mut Graph, flow: &Flow, merged: &Sets, effort: &Effort) -> Result<(), Fault> {
    let mut current = vec![Id::UNDEFINED; graph.variables];
    let mut replaced: Vec<(Variable, Id)> = Vec::new();
    // How long that list was at the end of each block.
    let mut marks = vec![0; flow.blocks.len()];
    for &index in &flow.dominators.preorder {
        for (variable, old) in replaced.drain(marks[flow.dominators.parent(index)]..).rev() {
            current[variable.index()] = old;
        }
        let mut assign = |current: &mut [Id], variable: Variable, value| {
            replaced.push((variable, std::mem::replace(&mut current[variable.index()], value)));
        };
        let block = &graph.blocks[index];
        for (variable, merge) in merged.members(index).zip(block.merges.clone()) {
            assign(&mut current, variable, Id(merge));
        }
        for op in &mut graph.ops[block.values.start as usize..block.values.end as usize] {
            if let Op::Read(variable) = *op {
                *op = Op::Copy(current[variable.index()]);
            }
        }
        for &(variable, value) in &graph.writes[block.writes.clone()] {
            assign(&mut current, variable, value);
        }
        marks[index] = replaced.len();
        for &next in &flow.blocks[index].successors {
            effort.spend(merged.words)?;
            let from = &flow.blocks[next].predecessors;
            let ways = from.partition_point(|&from| from < index)
                ..from.partition_point(|&from| from <= index);
            for (variable, merge) in merged.members(next).zip(graph.blocks[next].merges.clone()) {
                if let Op::Merge { first, .. } = graph.op(Id(merge)) {
                    graph.merged[first as usize..][ways.clone()].fill(current[variable.index()]);
                }
            }
        }
    }
    Ok(())
}
