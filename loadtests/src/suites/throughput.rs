//! Compares the throughput of running servers, for the suites that do so.
//!
//! The servers share one core and take turns, so that a drift in the machine's speed touches them
//! all. Those that wait their turn are idle.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::bench::Bench;
use crate::load::{Clients, Target, Wrk, WrkRun};
use crate::results::{Row, Samples};
use crate::servers::Server;

const WARM_UP: Duration = Duration::from_secs(1);

/// A server, what to ask of it, and how it has done so far.
pub struct Contender {
    name: String,
    server: Rc<Server>,
    targets: Vec<Target>,
    runs: Vec<WrkRun>,
    cpu_us: Samples,
}

impl Contender {
    pub fn new(name: impl Into<String>, server: Server, target: Target) -> Self {
        Self::over(name, Rc::new(server), vec![target])
    }

    /// One whose requests go round `targets`, on a server that another contender may have too.
    pub fn over(name: impl Into<String>, server: Rc<Server>, targets: Vec<Target>) -> Self {
        Self { name: name.into(), server, targets, runs: Vec::new(), cpu_us: Samples::default() }
    }

    fn run(&mut self, wrk: &Wrk, duration: Duration) -> Result<()> {
        let before = self.server.usage()?.cpu;
        let run = wrk.run(&self.targets, duration)?;
        let cpu = self.server.usage()?.cpu.saturating_sub(before);
        self.cpu_us.push(cpu.as_secs_f64() * 1e6 / run.ok as f64);
        self.runs.push(run);
        Ok(())
    }

    /// Right answers per second, by round.
    pub fn throughput(&self) -> Samples {
        Samples::of(&self.runs, WrkRun::throughput)
    }

    /// Appends this server's figures to `row`. The ratio is that of its median to `baseline`'s.
    pub fn describe(&self, row: Row, baseline: Option<&Self>) -> Row {
        let throughput = self.throughput();
        let baseline = baseline.map_or(f64::NAN, |baseline| baseline.throughput().median());
        row.text("server", &self.name)
            .median("requests_per_s", throughput.clone())
            .number("spread_percent", throughput.spread_percent())
            .number("ratio", throughput.median() / baseline)
            .median("cpu_us", self.cpu_us.clone())
            .median("p50_ms", Samples::of(&self.runs, |run| run.p50_us as f64 / 1e3))
            .median("p99_ms", Samples::of(&self.runs, |run| run.p99_us as f64 / 1e3))
            .count("refused", self.runs.iter().map(|run| run.refused).sum::<u64>())
            .count("errors", self.runs.iter().map(|run| run.errors).sum::<u64>())
    }
}

/// Warms each contender up, then gives each one timed run per round.
pub fn alternate(
    bench: &Bench,
    wrk: &Wrk,
    label: &str,
    contenders: &mut [Contender],
    rounds: u32,
) -> Result<()> {
    for Contender { name, targets, .. } in contenders.iter() {
        bench.progress(format_args!("{label}: warming up {name}"));
        let loaded = targets
            .iter()
            .try_for_each(|target| Clients::connect(target, 1)?.time_one_each().map(drop));
        loaded
            .and_then(|()| wrk.run(targets, WARM_UP))
            .with_context(|| format!("cannot warm up {name}"))?;
    }
    let count = contenders.len();
    for round in 1..=rounds {
        for turn in 0..count {
            // Every other round runs backwards, so that nobody always goes first.
            let contender = &mut contenders[if round % 2 == 1 { turn } else { count - 1 - turn }];
            bench.progress(format_args!("{label}: round {round}/{rounds}, {}", contender.name));
            contender.run(wrk, bench.duration_or(3))?;
        }
    }
    Ok(())
}
