//! Recovers a function's blocks, by following control from its first byte.

mod decode;
mod dominators;
mod idioms;

use std::ops::Range;

use iced_x86::Instruction;
use smallvec::SmallVec;

pub(crate) use self::decode::{Next, Role, Step};
use self::dominators::Dominators;
use crate::effort::Effort;
use crate::rejection::{Fault, Rule};

pub(crate) struct Block {
    pub steps: Range<usize>,
    /// After a conditional jump, the block that it goes to comes first.
    pub successors: SmallVec<[usize; 2]>,
    /// In order, with a repeat if both ways out of a block lead here.
    pub predecessors: SmallVec<[usize; 2]>,
}

pub(crate) struct Flow {
    pub steps: Vec<Step>,
    /// In reverse postorder. The first has no predecessor, and an edge that does not lead to a later
    /// block leads to one that dominates its source.
    pub blocks: Vec<Block>,
    pub dominators: Dominators,
}

impl Flow {
    pub fn recover(code: &[u8], effort: &Effort) -> Result<Self, Fault> {
        let (steps, blocks) = decode::blocks(code, effort)?;
        let blocks = in_order(blocks);
        let dominators = Dominators::new(&blocks);
        let flow = Self { steps, blocks, dominators };
        for (index, block) in flow.blocks.iter().enumerate() {
            let is_wild = |&next: &usize| {
                next == 0 || (next <= index && !flow.dominators.dominates(next, index))
            };
            if block.successors.iter().any(is_wild) {
                let reason =
                    "a loop is entered elsewhere than at its head, or repeats the prologue";
                return Err(Fault::new(flow.last(index), (Rule::ControlFlow, reason)));
            }
        }
        Ok(flow)
    }

    /// The offset of a block's last instruction.
    pub fn last(&self, block: usize) -> u32 {
        offset(&self.steps[self.blocks[block].steps.end - 1].instruction)
    }

    /// The only block that leads to this one, if there is only one way in.
    pub fn only_predecessor(&self, block: usize) -> Option<usize> {
        match self.blocks[block].predecessors[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    pub fn is_loop_head(&self, block: usize) -> bool {
        self.blocks[block].predecessors.last().is_some_and(|&last| last >= block)
    }
}

/// Where an instruction starts in its function.
pub(crate) fn offset(instruction: &Instruction) -> u32 {
    instruction.ip32()
}

fn in_order(mut blocks: Vec<Block>) -> Vec<Block> {
    let (mut seen, mut order) = (vec![false; blocks.len()], Vec::with_capacity(blocks.len()));
    let mut path = vec![(0, 0)];
    seen[0] = true;
    while let Some((block, tried)) = path.last_mut() {
        let next = blocks[*block].successors.get(*tried).copied();
        *tried += 1;
        match next {
            Some(next) if seen[next] => {}
            Some(next) => {
                seen[next] = true;
                path.push((next, 0));
            }
            None => order.extend(path.pop().map(|(block, _)| block)),
        }
    }
    order.reverse();
    let mut rank = vec![0; blocks.len()];
    order.iter().enumerate().for_each(|(index, &block)| rank[block] = index);
    let sorted = order.iter().map(|&block| Block {
        steps: std::mem::take(&mut blocks[block].steps),
        successors: blocks[block].successors.iter().map(|&next| rank[next]).collect(),
        predecessors: SmallVec::new(),
    });
    let mut sorted: Vec<_> = sorted.collect();
    for index in 0..sorted.len() {
        for which in 0..sorted[index].successors.len() {
            let next = sorted[index].successors[which];
            sorted[next].predecessors.push(index);
        }
    }
    sorted
}
