//! What a server on one core does at three times its capacity, and how soon it recovers.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use crate::bench::Bench;
use crate::guests::Route;
use crate::load::{Clients, Run, Tally, Target, at_fixed_rate};
use crate::results::{Row, Samples, Table};
use crate::servers::{Backends, Berth, BerthOptions, Server};

const REQUEST_CPU_MS: [u64; 2] = [2, 10];
const OVERLOAD: f64 = 3.0;

/// Enough to keep the core busy, and too few to build a queue.
const PEAK_CONNECTIONS: usize = 4;

/// The pause after the load, and the length of each latency sample.
const SECOND: Duration = Duration::from_secs(1);

/// Resident memory is read as the load starts, and after each quarter of it.
const MEMORY_COLUMNS: [&str; 5] = ["start_mib", "q1_mib", "q2_mib", "q3_mib", "end_mib"];

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let artifact = bench.guests.load()?;
    let count = bench.rounds_or(3);
    let mut throughput = Table::new("Right answers per second at three times capacity");
    let mut memory = Table::new("Resident memory through the overload");
    let mut latency = Table::new("Latency before the overload, and a second after it stops");
    for backend in Backends::discover(bench)?.chosen_or_default() {
        for cpu_ms in REQUEST_CPU_MS {
            let mut rounds = Vec::new();
            for round in 1..=count {
                bench.progress(format_args!(
                    "overload, {backend}, {cpu_ms} ms: round {round}/{count}"
                ));
                let berth = Berth::start(bench, BerthOptions::one_core(bench, &backend))?;
                let function = berth.deploy("tenant", 1, &artifact)?;
                let route = Route::computing_for(Duration::from_millis(cpu_ms), &function)?;
                let target = route.target(&function);
                rounds.push(Round::run(&berth.server, &target, bench.duration_or(8))?);
            }
            let row = || Row::default().text("backend", &backend).count("request_ms", cpu_ms);
            throughput.push(throughput_row(row(), &rounds));
            memory.push(memory_row(row(), &rounds));
            latency.push(latency_row(row(), &rounds));
            if let Some(error) = rounds.iter().find_map(|r| r.overload.tally.first_error.as_ref()) {
                throughput.note(format!("{backend}, {cpu_ms} ms: the first error was {error}."));
            }
        }
    }
    throughput.note("Open loop: latency counts from when a request was due, and omits refusals.");
    memory.note("Read as the load starts, and after each quarter of it.");
    Ok(vec![throughput, memory, latency])
}

/// One pass from quiet through peak and overload back to quiet.
struct Round {
    before: Tally,
    peak: f64,
    overload: Run,
    resident_mib: Vec<f64>,
    after: Tally,
}

impl Round {
    fn run(server: &Server, target: &Target, duration: Duration) -> Result<Self> {
        let sample_latency = || Clients::connect(target, 1)?.run_for(SECOND);
        let before = sample_latency()?;

        let start = Instant::now();
        let busy = Clients::connect(target, PEAK_CONNECTIONS)?.run_for(duration / 2)?;
        let peak = busy.ok as f64 / start.elapsed().as_secs_f64();
        ensure!(busy.ok > 0, "{} gave no right answer: {:?}", target.url(), busy.first_error);

        // The load has a thread of its own, so that waiting for its last answers cannot give the
        // server longer to recover.
        thread::scope(|scope| {
            let load = scope.spawn(|| at_fixed_rate(target, peak * OVERLOAD, duration));
            let mut resident_mib = vec![server.usage()?.resident_mib];
            for _ in 0..4 {
                sleep(duration / 4);
                resident_mib.push(server.usage()?.resident_mib);
            }
            sleep(SECOND);
            let after = sample_latency()?;
            let overload = load.join().map_err(|_| anyhow!("the load thread panicked"))??;
            Ok(Self { before, peak, overload, resident_mib, after })
        })
    }
}

fn throughput_row(row: Row, rounds: &[Round]) -> Row {
    let total =
        |count: fn(&Tally) -> u64| rounds.iter().map(|r| count(&r.overload.tally)).sum::<u64>();
    row.median("peak", Samples::of(rounds, |round| round.peak))
        .median("offered", Samples::of(rounds, |round| round.peak * OVERLOAD))
        .median("served", Samples::of(rounds, |round| round.overload.throughput))
        .median("ratio", Samples::of(rounds, |round| round.overload.throughput / round.peak))
        .median("p50_ms", Samples::of(rounds, |round| round.overload.tally.latency_ms(0.5)))
        .median("p99_ms", Samples::of(rounds, |round| round.overload.tally.latency_ms(0.99)))
        .count("refused", total(|tally| tally.refused))
        .count("errors", total(|tally| tally.errors))
        .count("unanswered", total(|tally| tally.unanswered))
}

fn memory_row(row: Row, rounds: &[Round]) -> Row {
    MEMORY_COLUMNS.into_iter().enumerate().fold(row, |row, (index, column)| {
        row.median(column, Samples::of(rounds, |round| round.resident_mib[index]))
    })
}

fn latency_row(row: Row, rounds: &[Round]) -> Row {
    let failed = |Round { after, .. }: &Round| after.refused + after.errors + after.unanswered;
    row.median("before_p50_ms", Samples::of(rounds, |round| round.before.latency_ms(0.5)))
        .median("after_p50_ms", Samples::of(rounds, |round| round.after.latency_ms(0.5)))
        .median("before_max_ms", Samples::of(rounds, |round| round.before.latency_ms(1.0)))
        .median("after_max_ms", Samples::of(rounds, |round| round.after.latency_ms(1.0)))
        .count("after_failed", rounds.iter().map(failed).sum::<u64>())
}
