//! The cost of crossing between host and guest, beside a plain call. It runs in this process.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use berth_sandbox::Crossing;

use crate::bench::Bench;
use crate::results::{Row, Samples, Table};

/// Enough that reading the clock, and entering a guest's loop, cost nothing beside them.
const BATCH: u32 = 20_000;

fn native() -> Crossing {
    let repeat = |count| {
        let nothing: fn() = black_box(|| ());
        (0..count).for_each(|_| black_box(nothing)());
        Ok(())
    };
    Crossing { name: "call through a pointer", repeat: Box::new(repeat) }
}

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let mut table = Table::new("Transitions, there and back");
    let mut cases = vec![("native", native(), Samples::default())];
    for backend in bench.registrations(&mut table)? {
        let crossings = (backend.crossings)().map_err(|reason| anyhow!(reason));
        let crossings = crossings.with_context(|| format!("cannot measure {}", backend.name))?;
        cases.extend(
            crossings.into_iter().map(|crossing| (backend.name, crossing, Samples::default())),
        );
    }
    bench.progress("transitions");
    let duration = bench.args.duration.unwrap_or(Duration::from_millis(100));
    for _ in 0..bench.rounds_or(9) {
        for (_, crossing, each_ns) in &mut cases {
            let (began, mut done) = (Instant::now(), 0.0);
            while began.elapsed() < duration {
                (crossing.repeat)(BATCH).map_err(|reason| anyhow!(reason))?;
                done += f64::from(BATCH);
            }
            each_ns.push(began.elapsed().as_secs_f64() * 1e9 / done);
        }
    }
    let plain_ns = cases[0].2.median();
    for (backend, crossing, each_ns) in cases {
        let (spread, ratio) = (each_ns.spread_percent(), each_ns.median() / plain_ns);
        let row = Row::default()
            .text("backend", backend)
            .text("transition", crossing.name)
            .median("each_ns", each_ns);
        table.push(row.number("spread_percent", spread).number("native_calls", ratio));
    }
    table.note("The function that is called does nothing, and takes no arguments.");
    Ok(vec![table])
}
