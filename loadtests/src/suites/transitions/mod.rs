//! The cost of crossing between host and guest, by itself and in a workload. It runs in this process.

mod native;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use berth_sandbox::Crossing;

use crate::bench::Bench;
use crate::results::{Row, Samples, Table};

/// Enough that reading the clock, and entering a guest's loop, cost nothing beside them.
const BATCH: u32 = 20_000;

struct Case {
    backend: &'static str,
    crossing: Crossing,
    each_ns: Vec<f64>,
}

impl Case {
    fn new(backend: &'static str, crossing: Crossing) -> Self {
        Self { backend, crossing, each_ns: Vec::new() }
    }

    /// Runs at least one batch, and returns the nanoseconds that each repetition took.
    fn time(&mut self, duration: Duration) -> Result<f64> {
        let Crossing { name, kind, host_calls, repeat } = &mut self.crossing;
        let batch = if host_calls.is_some() { 1 } else { BATCH };
        let (began, mut done) = (Instant::now(), 0.0);
        while done == 0.0 || began.elapsed() < duration {
            repeat(batch)
                .map_err(|reason| anyhow!("{name}, {kind}, on {}: {reason}", self.backend))?;
            done += f64::from(batch);
        }
        Ok(began.elapsed().as_secs_f64() * 1e9 / done)
    }

    /// Its time over that of its zero-cost twin among `cases`, round by round.
    fn over_zero_cost(&self, cases: &[Self]) -> f64 {
        let wanted = (self.backend, self.crossing.name, Crossing::ZERO_COST);
        let twin = cases
            .iter()
            .find(|case| (case.backend, case.crossing.name, case.crossing.kind) == wanted);
        let rounds = twin.into_iter().flat_map(|twin| self.each_ns.iter().zip(&twin.each_ns));
        Samples::of(&rounds.collect::<Vec<_>>(), |&(own, twins)| own / twins).median()
    }
}

/// Twins are next to each other, so that they meet the machine in the same state.
fn cases(bench: &Bench, table: &mut Table) -> Result<Vec<Case>> {
    let mut cases = Vec::from(native::crossings().map(|crossing| Case::new("none", crossing)));
    for backend in bench.registrations(table)? {
        let Some(crossings) = backend.crossings else {
            table.note(format!(
                "The suite `hardening` measures the transitions of {}.",
                backend.name
            ));
            continue;
        };
        let crossings = crossings().map_err(|reason| anyhow!(reason));
        for crossing in crossings.with_context(|| format!("cannot measure {}", backend.name))? {
            let twin = cases.iter().rposition(|case| {
                (case.backend, case.crossing.name) == (backend.name, crossing.name)
            });
            cases.insert(twin.map_or(cases.len(), |at| at + 1), Case::new(backend.name, crossing));
        }
    }
    Ok(cases)
}

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let mut bare = Table::new("Transitions, there and back");
    let mut whole = Table::new("Transitions in a workload with many host calls");
    let mut cases = cases(bench, &mut bare)?;
    bench.progress("transitions");
    for case in &mut cases {
        case.time(Duration::ZERO)?;
    }
    let duration = bench.args.duration.unwrap_or(Duration::from_millis(100));
    for _ in 0..bench.rounds_or(9) {
        for case in &mut cases {
            let each_ns = case.time(duration)?;
            case.each_ns.push(each_ns);
        }
    }
    for case in &cases {
        let Crossing { name, kind, host_calls, .. } = case.crossing;
        let each_ns = Samples::of(&case.each_ns, |&ns| ns);
        let (spread, row) =
            (each_ns.spread_percent(), Row::default().text("backend", case.backend));
        let (table, row) = match host_calls {
            None => (
                &mut bare,
                row.text("transition", name).text("kind", kind).median("each_ns", each_ns),
            ),
            Some(calls) => {
                let row = row.text("workload", name).text("kind", kind).count("host_calls", calls);
                (&mut whole, row.median("each_us", Samples::of(&case.each_ns, |ns| ns / 1e3)))
            }
        };
        let ratio = case.over_zero_cost(&cases);
        table.push(row.number("spread_percent", spread).number("cost_vs_zero_cost", ratio));
    }
    bare.note("A direct call, an indirect call and a callback add two numbers. A system call reads the clock through the vDSO. The others do nothing.");
    bare.note("Wasmtime has no way in without its trampoline. So a direct call is to an export that was looked up before, and an indirect call goes on from one through the guest's table. A callback is to a host function in that table.");
    bare.note(if cfg!(target_arch = "x86_64") {
        "heavyweight is a model of costs, which no server uses. Around the same calls, in both directions, it saves and clears the general and SSE registers and MXCSR, and switches stacks."
    } else {
        "The heavyweight rows are left out: their wrapper is written for x86-64."
    });
    whole.note("A module reads 128 KiB through Berth's preview 1 host, and writes it in upper case. Every answer is checked. There is no HTTP, and no new sandbox for each run.");
    Ok(vec![bare, whole])
}
