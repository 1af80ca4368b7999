//! Compares running servers under the same load, for the suites that do so.
//!
//! The servers share one core and take turns, so that a drift in the machine's speed touches them
//! all. Those that wait their turn are idle.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use crate::bench::Bench;
use crate::load::{Clients, Run, Tally, Target, Wrk, at_fixed_rate};
use crate::results::{Row, Samples};
use crate::servers::Server;

const WARM_UP: Duration = Duration::from_secs(1);

/// Requests that share a core end in waves, and the last wave of a run is lost. Unless the user chose
/// its length, a run is stretched towards this many.
const WAVES: u32 = 25;
const LONGEST_STRETCH: Duration = Duration::from_secs(30);

/// How requests are sent.
pub enum Load<'a> {
    /// By wrk, on this many connections.
    Closed(&'a Wrk, usize),
    /// At this many a second, whatever the server does.
    Open(f64),
}

/// Something else that is asked of a server, for as long as a run lasts.
type Beside = Box<dyn Fn(Duration) -> Result<()> + Sync>;

/// A server, what to ask of it, and how it has done so far.
pub struct Contender {
    pub name: String,
    pub targets: Vec<Target>,
    /// `None` if it is the user's own.
    server: Option<Rc<Server>>,
    /// Whether each request gets a fresh sandbox.
    pub isolates: &'static str,
    beside: Option<Beside>,
    code_mib: f64,
    runs: Vec<Run>,
    cpu_us: Samples,
    resident_mib: f64,
}

impl Contender {
    pub fn new(name: impl Into<String>, server: Server, target: Target) -> Self {
        Self::over(name, Rc::new(server), vec![target])
    }

    /// One whose requests go round `targets`, on a server that another contender may have too.
    pub fn over(name: impl Into<String>, server: Rc<Server>, targets: Vec<Target>) -> Self {
        Self { server: Some(server), isolates: "yes", ..Self::unknown(name.into(), targets) }
    }

    /// A server that the run did not start.
    pub fn elsewhere(name: String, target: Target) -> Self {
        Self::unknown(name, vec![target])
    }

    fn unknown(name: String, targets: Vec<Target>) -> Self {
        let (code_mib, resident_mib) = (f64::NAN, f64::NAN);
        Self {
            name,
            targets,
            server: None,
            isolates: "-",
            beside: None,
            code_mib,
            runs: Vec::new(),
            cpu_us: Samples::default(),
            resident_mib,
        }
    }

    pub fn without_isolation(self) -> Self {
        Self { isolates: "no", ..self }
    }

    pub fn beside(self, work: impl Fn(Duration) -> Result<()> + Sync + 'static) -> Self {
        Self { beside: Some(Box::new(work)), ..self }
    }

    pub fn with_code_bytes(self, bytes: f64) -> Self {
        Self { code_mib: bytes / f64::from(1 << 20), ..self }
    }

    /// Asks for each target, which loads it and explains any failure, and then sends for a while. Also
    /// returns how long a run should be.
    pub fn warm_up(&self, load: &Load) -> Result<(Run, Duration)> {
        let ask = |target| Clients::connect(target, 1)?.time_one_each();
        let warm_up = || {
            self.targets.iter().try_for_each(|target| ask(target).map(drop))?;
            let (connections, waves) = match *load {
                Load::Closed(_, 1) | Load::Open(_) => (1, 3),
                Load::Closed(_, connections) => (u32::try_from(connections)?, WAVES),
            };
            let wave = ask(&self.targets[0])?.min(ask(&self.targets[0])?) * connections;
            anyhow::Ok((
                self.send(load, WARM_UP.max(wave * 2))?,
                (wave * waves).min(LONGEST_STRETCH).max(wave * 2),
            ))
        };
        warm_up().with_context(|| format!("cannot warm up {}", self.name))
    }

    /// A wrong answer is an error, however fast it came.
    pub fn send(&self, load: &Load, duration: Duration) -> Result<Run> {
        let run = match *load {
            Load::Closed(wrk, connections) => wrk.run(&self.targets, connections, duration)?,
            Load::Open(rate) => at_fixed_rate(&self.targets[0], rate, duration)?,
        };
        ensure!(run.tally.wrong == 0, "{} gave {} wrong answers", self.name, run.tally.wrong);
        if let Some(server) = self.server.as_ref().filter(|_| run.tally.unanswered > 0) {
            server.await_idle()?;
        }
        Ok(run)
    }

    fn run(&mut self, load: &Load, duration: Duration) -> Result<()> {
        let usage = || self.server.as_ref().map(|server| server.usage()).transpose();
        let before = usage()?;
        let run = std::thread::scope(|scope| {
            let beside = self.beside.as_deref().map(|work| scope.spawn(move || work(duration)));
            let run = self.send(load, duration);
            let done = beside.map_or(Ok(Ok(())), |thread| thread.join());
            done.map_err(|_| anyhow!("what ran beside {} panicked", self.name))?.and(run)
        })?;
        let after = usage()?;
        if let Some((before, after)) = before.zip(after) {
            // A closed loop ends with a request of our own, which counts when the others are few.
            let answers = run.tally.ok + u64::from(matches!(load, Load::Closed(..)));
            self.cpu_us
                .push(after.cpu.saturating_sub(before.cpu).as_secs_f64() * 1e6 / answers as f64);
            self.resident_mib = after.resident_mib;
        }
        self.runs.push(run);
        Ok(())
    }

    /// Right answers per second, by round.
    pub fn throughput(&self) -> Samples {
        Samples::of(&self.runs, |run| run.throughput)
    }

    /// The server's CPU time for an answer.
    pub fn cpu_us(&self) -> f64 {
        self.cpu_us.median()
    }

    /// All its rounds together.
    pub fn tally(&self) -> Tally {
        self.runs.iter().fold(Tally::default(), |mut all, run| {
            all.absorb(run.tally.clone());
            all
        })
    }

    /// Appends its name and throughput to `row`, with a column for its ratio to each of `baselines`.
    pub fn describe(&self, row: Row, baselines: &[(&'static str, Option<&Self>)]) -> Row {
        let throughput = self.throughput();
        let row = row.text("server", &self.name).median("requests_per_s", throughput.clone());
        let mut row = row.number("spread_percent", throughput.spread_percent());
        for (column, baseline) in baselines {
            row = row.number(
                column,
                baseline.map_or(f64::NAN, |baseline| {
                    throughput.median() / baseline.throughput().median()
                }),
            );
        }
        row = row.median("mean_ms", Samples::of(&self.runs, |run| run.tally.mean_ms()));
        for (column, quantile) in [("p50_ms", 0.5), ("p99_ms", 0.99), ("p999_ms", 0.999)] {
            row = row.median(column, Samples::of(&self.runs, |run| run.tally.latency_ms(quantile)));
        }
        let all = self.tally();
        row.median("cpu_us", self.cpu_us.clone())
            .count("refused", all.refused)
            .count("errors", all.errors + all.unanswered)
    }

    /// Appends what it holds, and whether it isolates.
    pub fn describe_size(&self, row: Row) -> Row {
        row.number("resident_mib", self.resident_mib)
            .number("code_mib", self.code_mib)
            .text("isolates", self.isolates)
    }
}

/// Warms each contender up, then gives each one timed run per round.
pub fn alternate(
    bench: &Bench,
    load: &Load,
    label: &str,
    contenders: &mut [Contender],
    rounds: u32,
) -> Result<()> {
    let mut needed = Duration::from_secs(2);
    for contender in contenders.iter() {
        bench.progress(format_args!("{label}: warming up {}", contender.name));
        needed = needed.max(contender.warm_up(load)?.1);
    }
    let duration = bench.args.duration.unwrap_or(Duration::from_secs(needed.as_secs()));
    let count = contenders.len();
    for round in 1..=rounds {
        for turn in 0..count {
            // Every other round runs backwards, so that nobody always goes first.
            let contender = &mut contenders[if round % 2 == 1 { turn } else { count - 1 - turn }];
            bench.progress(format_args!("{label}: round {round}/{rounds}, {}", contender.name));
            contender.run(load, duration)?;
        }
    }
    Ok(())
}
