//! The loops that Wasmtime writes for `table.fill`, `table.copy`, `table.init` and `table.grow`.
//!
//! Each steps pointers through tables until one of them meets an end. It has no epoch check, and its
//! accesses have no bounds checks, so both rest on counting its turns.

use super::Checker;
use crate::algebra::Form;
use crate::artifact::Region;
use crate::callees::comparison;
use crate::graph::{Id, Op, Test};
use crate::hashed::Set;
use crate::values::Kind;

/// Theirs are a few blocks long.
const MAX_BLOCKS: usize = 32;

impl Checker<'_> {
    /// Says whether the loop ends within as many turns as a table or segment has entries, and if so
    /// notes how many that is.
    pub(super) fn count_turns(&mut self, head: usize) -> bool {
        let Some((region, turns, last)) = self.last_turn(head) else { return false };
        // The turns count up from zero by ones, so they cannot pass a last that is not negative.
        let most = self.subject.lengths(region, Id::UNDEFINED).1;
        let extent = match region {
            Region::Table(_) => self.algebra.extent(region, Id::FIRST_ERA).into(),
            _ => Form::constant(most),
        };
        let settled = self.settle(last.clone());
        // The two are equal modulo 2⁶⁴, so one that is less by under that much is not less at all.
        let is_not_negative = self.prove(&last)
            && self.prove(&(settled.clone() - last + i128::from(u64::MAX)))
            || self.prove(&settled);
        let is_counted = is_not_negative && self.prove(&(extent - settled.clone()));
        if is_counted {
            self.facts.push(settled - turns);
        }
        is_counted
    }

    /// What is stepped through, the turns so far, and the number of them at which the loop is left.
    fn last_turn(&mut self, head: usize) -> Option<(Region, Form, Form)> {
        let graph = self.subject.graph;
        let pointers = graph.blocks[head].merges.clone().map(|merge| graph.first(Id(merge)));
        let mut regions = pointers.filter_map(|pointer| match self.kind(pointer) {
            Kind::Within(region @ (Region::Table(_) | Region::Elements(_))) => {
                self.algebra.stepping(pointer).map(|_| region)
            }
            _ => None,
        });
        let (region, (left, right)) = (regions.next()?, self.end_test(head)?);
        let turns = self.algebra.turns(head);
        let distance = (self.algebra.form(left) - self.algebra.form(right)).modulo(64);
        let step = distance.factor(turns.terms().first()?.0);
        let last = (turns.clone() * step - distance).divide(step)?;
        (self.algebra.atoms.home(&last) < head && self.is_simple(head))
            .then_some((region, turns, last))
    }

    /// The two values that must differ for the loop to go round again.
    fn end_test(&self, head: usize) -> Option<(Id, Id)> {
        let (flow, graph) = (self.subject.flow, self.subject.graph);
        let [_, mut from] = flow.blocks[head].predecessors[..] else { return None };
        let mut to = head;
        // Moves for the next turn may have a block of their own.
        if graph.blocks[from].branch.is_none() {
            (from, to) = (flow.only_predecessor(from)?, from);
        }
        let (condition, truth) = graph.blocks[from].branch?;
        let (Test::Equal, 8, left, right) = comparison(graph, condition)? else { return None };
        let if_equal = flow.blocks[from].successors[usize::from(!truth)];
        (if_equal != to).then_some((left, right))
    }

    /// Whether it has no loop within it, and calls nothing that takes long or changes a table.
    fn is_simple(&self, head: usize) -> bool {
        let (flow, graph) = (self.subject.flow, self.subject.graph);
        let mut body = Set::from_iter([head]);
        let mut pending = flow.blocks[head].predecessors[1..].to_vec();
        while let Some(block) = pending.pop() {
            if body.insert(block) {
                if flow.is_loop_head(block) || body.len() > MAX_BLOCKS {
                    return false;
                }
                pending.extend(&flow.blocks[block].predecessors);
            }
        }
        let mut values = body.iter().flat_map(|&block| graph.blocks[block].values.clone());
        values.all(|value| graph.op(Id(value)) != Op::Era)
    }
}
