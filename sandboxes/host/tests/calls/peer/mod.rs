//! Holds our answers and trees against those of Wasmtime's preview 1.
//!
//! A listed difference does not end the comparison. The peer is given a call that means the same to
//! it, or is taken back to before a call that ours refused, and so the two stay in step.

mod host;
mod twin;

use std::collections::HashMap;

pub use self::twin::Plan;
use self::twin::Twin;
use crate::differences::{Case, DIFFERENCES, Difference, Rule};
use crate::rig::tree::{self, Tree};
use crate::rig::{Answer, Call, Descriptors, World};

pub struct Comparison<'a> {
    world: &'a World,
    twin: Twin<'a>,
    rules: Vec<&'static Rule>,
    inodes: Inodes,
}

/// Which of our inode numbers has been seen to go with which of the peer's.
#[derive(Default)]
pub struct Inodes([HashMap<u64, u64>; 2]);

impl Inodes {
    /// Whether neither has been seen with another.
    pub fn pair(&mut self, ours: u64, theirs: u64) -> bool {
        *self.0[0].entry(ours).or_insert(theirs) == theirs
            && *self.0[1].entry(theirs).or_insert(ours) == ours
    }
}

impl<'a> Comparison<'a> {
    pub fn new(world: &'a World, unlisted: Option<&str>) -> Self {
        let listed = DIFFERENCES.iter().filter(|difference| Some(difference.name) != unlisted);
        let rules = listed.flat_map(|Difference { rules, .. }| *rules).collect();
        Self { world, twin: Twin::new(world), rules, inodes: Inodes::default() }
    }

    /// `open` is as it was before the call, and `scratch` as it is after.
    pub fn check(
        &mut self,
        call: &Call,
        open: &Descriptors,
        answer: &Answer,
        scratch: Tree,
    ) -> Result<(), String> {
        let (world, mut plan) = (self.world, Plan::of(call, open.lowest_free()));
        let mut case = Case { world, call, open, ours: answer.clone(), theirs: answer.clone() };
        for rule in &self.rules {
            if let Rule::Translate(translate) = rule {
                translate(&case, &mut plan);
            }
        }
        case.theirs = self.twin.run(&plan);
        for rule in &self.rules {
            if let Rule::Blur(blur) = rule {
                blur(&mut case, &mut self.inodes);
            }
        }
        if case.ours == case.theirs {
            self.twin.keep(plan, &case.theirs);
        } else if self.rules.iter().any(|rule| matches!(rule, Rule::Excuse(holds) if holds(&case)))
        {
            self.realign(plan, &case)?;
        } else {
            return Err(format!("ours:   {:?}\ntheirs: {:?}", case.ours, case.theirs));
        }
        let [ours, theirs] = [scratch, tree::of(&world.twin_scratch())].map(|mut tree| {
            tree.values_mut().for_each(|node| node.changed = (0, 0));
            tree
        });
        // Ours is made when it is first used.
        let unused = ours.is_empty() && theirs.len() == 1;
        tree::mismatch(&ours, &theirs).filter(|_| !unused).map_or(Ok(()), Err)
    }

    /// Takes back what the peer did and ours did not.
    fn realign(&mut self, mut plan: Plan, case: &Case<'_>) -> Result<(), String> {
        if plan.changes() && (case.theirs.succeeded() || case.theirs.errno.is_none()) {
            self.twin.rewind();
            self.inodes = Inodes::default();
        }
        if case.ours.succeeded() && case.call.writes() && case.ours.number() > 0 {
            plan.gathers = Some(case.ours.number());
            let theirs = self.twin.run(&plan);
            self.twin.keep(plan, &theirs);
            if theirs != case.ours {
                return Err(format!("the peer's short write gave {theirs:?}, not {:?}", case.ours));
            }
        }
        Ok(())
    }
}
