//! Puts one sequence of calls to both hosts, under every oracle.

use std::panic::{AssertUnwindSafe, catch_unwind};

use berth_sandbox::slice;

use crate::oracles::{Breach, Oracle, Verdict, Watch};
use crate::peer::Comparison;
use crate::rig::calls::on;
use crate::rig::words::DIRECTORY_TYPE;
use crate::rig::{Answer, Call, Descriptors, Guest, Kind, RENAMES, Results, World};

pub struct Trial<'a> {
    pub guest: Guest<'a>,
    pub open: Descriptors,
    watch: Watch<'a>,
    comparison: Comparison<'a>,
    calls: u64,
}

impl Trial<'_> {
    pub fn call(&mut self, call: &Call) -> Result<Answer, Breach> {
        // A call must give the same whether or not it has to pause.
        self.calls += 1;
        if self.calls.is_multiple_of(2) {
            slice::expire();
        }
        let step = self.guest.step(call);
        slice::begin();
        let scratch = self.watch.after_call(&step)?;
        let compared = self.comparison.check(call, &self.open, &step.answer, scratch);
        compared.map_err(|mismatch| Breach(Oracle::Peer, mismatch))?;
        if step.answer.succeeded() && call.name == "path_open" {
            let fd = step.answer.number();
            let kind = match self.guest.must(on("fd_fdstat_get", fd)).results {
                Results::Fdstat { kind: DIRECTORY_TYPE, .. } => Kind::Directory,
                _ => Kind::File,
            };
            self.open.opened(call, fd, kind);
        } else if step.answer.succeeded() {
            self.open.follow(call);
        }
        Ok(step.answer)
    }
}

/// Runs `sequence` on new folders, and tears them down. The difference `unlisted` is not allowed.
pub fn run(unlisted: Option<&str>, sequence: impl FnOnce(&mut Trial<'_>) -> Verdict) -> Verdict {
    let whole = || {
        let (_calm, world) = (RENAMES.read(), World::new());
        let (guest, comparison) = (Guest::new(&world), Comparison::new(&world, unlisted));
        let (open, watch) = (Descriptors::default(), Watch::new(&guest));
        let mut trial = Trial { guest, open, watch, comparison, calls: 0 };
        sequence(&mut trial)?;
        drop(trial.comparison);
        trial.guest.end();
        trial.watch.after_teardown()
    };
    catch_unwind(AssertUnwindSafe(whole))
        .unwrap_or_else(|_| Err(Breach(Oracle::NoPanic, "its message is above".to_owned())))
}

pub fn replay(unlisted: Option<&str>, calls: &[Call]) -> Verdict {
    run(unlisted, |trial| calls.iter().try_for_each(|call| trial.call(call).map(drop)))
}
