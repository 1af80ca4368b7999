//! That every frame is compared with the stack's limit.
//!
//! Below that limit there is room for the host's own frames, of which this lends a little.

use super::{Checker, Verdict, require};
use crate::callees::comparison;
use crate::graph::{Arithmetic, Id, Op, Test};
use crate::rejection::{Breach, Rule};
use crate::values::Kind;

/// How far a function may go below what it has checked. A probe rounds up to a page.
const SLACK: i64 = 4096;
/// Start-up code has no check. It cannot recurse, and runs near the top of its stack.
const START_UP_FRAME: i64 = 128 << 10;

const UNCHECKED: Breach =
    (Rule::StackCheck, "the frame has not been compared with the stack's limit");

impl Checker<'_> {
    /// Notes a branch that is taken when `limit + bytes <= rsp`.
    pub(super) fn lower_floor(&mut self, condition: Id, truth: bool) {
        let graph = self.subject.graph;
        let Some((Test::BelowOrEqual, 8, sum, pointer)) = comparison(graph, condition) else {
            return;
        };
        let (Op::Stack(depth), true) = (graph.op(pointer), truth) else { return };
        let is_limit = |value| self.kind(value) == Kind::StackLimit;
        let bytes = match graph.op(sum) {
            _ if is_limit(sum) => Some(0),
            Op::Binary(Arithmetic::Add, 8, limit, bytes) if is_limit(limit) => {
                graph.constant(bytes)
            }
            Op::Binary(Arithmetic::Add, 8, bytes, limit) if is_limit(limit) => {
                graph.constant(bytes)
            }
            _ => None,
        };
        // The limit is an address in user space, so adding so little cannot wrap.
        if let Some(bytes) = bytes.and_then(|bytes| u32::try_from(bytes).ok()) {
            let floor = i64::from(depth) - i64::from(bytes);
            self.standing.floor = Some(self.standing.floor.map_or(floor, |old| old.min(floor)));
        }
    }

    fn floor(&self) -> Option<i64> {
        self.standing.floor.or(self.subject.is_start_up().then_some(-START_UP_FRAME))
    }

    pub(super) fn descend(&self, depth: i32) -> Verdict {
        require(i64::from(depth) >= self.floor().unwrap_or(0) - SLACK, UNCHECKED)
    }

    /// No slack is lent to a caller, or it would add up in a recursion.
    pub(super) fn may_call_from(&self, depth: i32) -> Verdict {
        require(self.floor().is_some_and(|floor| i64::from(depth) >= floor), UNCHECKED)
    }
}
