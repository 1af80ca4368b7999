//! The dominator tree, from the edges that lead to later blocks.
//!
//! That is the true tree if every other edge leads to a dominator of its source, which the caller checks.

use super::Block;

pub(crate) struct Dominators {
    parents: Vec<usize>,
    /// The blocks, with each one's subtree straight after it.
    pub preorder: Vec<usize>,
    /// Where each one's subtree starts and ends in that order.
    spans: Vec<(usize, usize)>,
}

impl Dominators {
    pub(super) fn new(blocks: &[Block]) -> Self {
        let parents = parents(blocks);
        let mut sizes = vec![1; blocks.len()];
        (1..blocks.len()).rev().for_each(|block| sizes[parents[block]] += sizes[block]);
        let mut spans = vec![(0, 1); blocks.len()];
        let mut preorder = vec![0; blocks.len()];
        for block in 1..blocks.len() {
            let start = spans[parents[block]].1;
            spans[parents[block]].1 += sizes[block];
            (spans[block], preorder[start]) = ((start, start + 1), block);
        }
        Self { parents, preorder, spans }
    }

    /// The entry is its own.
    pub fn parent(&self, block: usize) -> usize {
        self.parents[block]
    }

    /// Whether every way to `block` passes `above`. Each block dominates itself.
    pub fn dominates(&self, above: usize, block: usize) -> bool {
        let (start, end) = self.spans[above];
        (start..end).contains(&self.spans[block].0)
    }
}

/// Each block also points to a farther ancestor, at distances that make any search logarithmic.
fn parents(blocks: &[Block]) -> Vec<usize> {
    let mut parents = vec![0; blocks.len()];
    let (mut depths, mut leaps) = (vec![0_usize; blocks.len()], vec![0; blocks.len()]);
    for (index, block) in blocks.iter().enumerate().skip(1) {
        let common = |mut one: usize, mut other: usize| {
            if depths[one] < depths[other] {
                (one, other) = (other, one);
            }
            while depths[one] > depths[other] {
                one = if depths[leaps[one]] >= depths[other] { leaps[one] } else { parents[one] };
            }
            while one != other {
                let way = if leaps[one] == leaps[other] { &parents } else { &leaps };
                (one, other) = (way[one], way[other]);
            }
            one
        };
        let earlier = block.predecessors.iter().copied().filter(|&from| from < index);
        let parent = earlier.reduce(common).unwrap_or(0);
        let (near, far) = (leaps[parent], leaps[leaps[parent]]);
        let is_even = depths[parent] - depths[near] == depths[near] - depths[far];
        (parents[index], depths[index]) = (parent, depths[parent] + 1);
        leaps[index] = if is_even { far } else { parent };
    }
    parents
}
