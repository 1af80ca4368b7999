//! The order of one tenant's tasks on one worker.
//!
//! ```text
//! arrivals ──────────────▶ fresh ──(longer than forecast)──▶ sharing ─┐
//!     └─(forecast long)─▶ held ─┘                               ▲─────┘ a slice each
//! ```
//!
//! `fresh` and `sharing` get equal time. So a short task waits for one slice of the long ones however
//! many there are, and no stream of short ones starves the long.

use std::collections::VecDeque;
use std::time::Duration;

use super::{Policy, Reason, Task};

pub(super) struct Lanes<J> {
    fresh: VecDeque<Task<J>>,
    sharing: VecDeque<Task<J>>,
    held: VecDeque<Task<J>>,
    /// How many tasks in `fresh` and `sharing` are forecast to be long.
    long: usize,
    /// The time that `fresh` and `sharing` have had since one of them was last empty.
    fresh_time: Duration,
    sharing_time: Duration,
}

impl<J> Lanes<J> {
    pub fn new() -> Self {
        let (fresh, sharing, held) = Default::default();
        Self {
            fresh,
            sharing,
            held,
            long: 0,
            fresh_time: Duration::ZERO,
            sharing_time: Duration::ZERO,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.sharing.is_empty() && self.held.is_empty()
    }

    pub fn push(&mut self, task: Task<J>, reason: Reason, policy: &Policy) {
        if reason == Reason::Arrived && task.is_long() {
            return self.held.push_back(task);
        }
        self.long += usize::from(task.is_long());
        match (reason, task.is_fresh(policy.slice)) {
            (Reason::Ending, _) | (Reason::Preempted, true) => self.fresh.push_front(task),
            (_, true) => self.fresh.push_back(task),
            (_, false) => self.sharing.push_back(task),
        }
    }

    /// Takes in a task that was next in line on another worker.
    pub fn adopt(&mut self, task: Task<J>) {
        self.long += usize::from(task.is_long());
        if task.was_fresh { &mut self.fresh } else { &mut self.sharing }.push_front(task);
    }

    pub fn pop(&mut self, now: Duration, policy: &Policy) -> Option<Task<J>> {
        let overdue = |task: &mut Task<J>| {
            task.late = task.used.is_none() && now.saturating_sub(task.arrived) > policy.patience;
            task.late
        };
        if let Some(task) = self.held.pop_front_if(overdue) {
            return Some(task);
        }
        while self.long < policy.sharing.max(1)
            && let Some(task) = self.held.pop_front()
        {
            self.long += 1;
            self.fresh.push_back(task);
        }
        if self.fresh.is_empty() || self.sharing.is_empty() {
            (self.fresh_time, self.sharing_time) = Default::default();
        }
        let fresh = self.fresh_is_next();
        let mut task = if fresh { &mut self.fresh } else { &mut self.sharing }.pop_front()?;
        self.long -= usize::from(task.is_long());
        task.was_fresh = fresh;
        overdue(&mut task);
        Some(task)
    }

    pub fn fresh_is_next(&self) -> bool {
        !self.fresh.is_empty() && self.fresh_time <= self.sharing_time
    }

    /// Whether the other lane has a task. Those in the same lane lose nothing by longer turns.
    pub fn contests(&self, is_fresh: bool) -> bool {
        !if is_fresh { &self.sharing } else { &self.fresh }.is_empty()
    }

    pub fn charge(&mut self, task: &Task<J>, cpu: Duration) {
        match task.was_fresh {
            true if !self.sharing.is_empty() => self.fresh_time += cpu,
            false if !self.fresh.is_empty() => self.sharing_time += cpu,
            _ => {}
        }
    }

    pub fn hurry(&mut self, is_it: impl Fn(&J) -> bool) -> bool {
        let take = |lane: &mut VecDeque<Task<J>>| {
            lane.remove(lane.iter().position(|task| is_it(&task.job))?)
        };
        let held = take(&mut self.held).inspect(|_| self.long += 1);
        let found = held.or_else(|| take(&mut self.fresh)).or_else(|| take(&mut self.sharing));
        found.map(|task| self.fresh.push_front(task)).is_some()
    }
}
