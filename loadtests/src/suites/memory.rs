//! What a server with default settings holds when idle, and whether requests make it grow.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use crate::bench::Bench;
use crate::guests::BUILT_IN_ANSWER;
use crate::host::Usage;
use crate::load::{Clients, Wrk};
use crate::results::{Row, Table};
use crate::servers::{Backends, Berth, BerthOptions, Server};

/// Enough for the last request to be cleaned up, and far too short for warm slots to expire.
const SETTLE: Duration = Duration::from_millis(500);

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let wrk = Wrk::find(bench)?;
    let duration = bench.duration_or(5);
    let mut sizes = Table::new("Resident memory, with default settings and the built-in hello");
    let mut idling = Table::new("CPU use of an idle server");
    for backend in Backends::discover(bench)?.chosen_or_default() {
        let cores = bench.cores.all();
        let options = BerthOptions { cores, backend: Some(&backend), settings: &[] };
        let Berth { server, .. } = Berth::start(bench, options)?;
        let hello = server.root.function("default", "hello").target("/", BUILT_IN_ANSWER);
        let mut record = |stage: &str, sent: Sent| -> Result<()> {
            sleep(SETTLE);
            sizes.push(size_row(&backend, stage, sent, server.usage()?));
            Ok(())
        };

        bench.progress(format_args!("memory, {backend}: idle"));
        Clients::connect(&hello, 1)?.time_one_each()?;
        record("idle", Sent { ok: 1, ..Sent::default() })?;
        idling.push(idle_row(&backend, &server, duration)?);

        let send = |stage: &str, at_least: u64| -> Result<Sent> {
            let mut sent = Sent::default();
            while sent.ok < at_least {
                bench.progress(format_args!("memory, {backend}: {stage}, {} requests", sent.ok));
                let run = wrk.run(std::slice::from_ref(&hello), 32, duration)?.tally;
                sent.ok += run.ok;
                sent.refused += run.refused;
                sent.errors += run.errors;
            }
            Ok(sent)
        };
        record("warm", send("warm-up", (bench.args.requests / 10).max(1))?)?;
        record("after load", send("load", bench.args.requests)?)?;
    }
    sizes.note("Each stage's requests come on top of those before it.");
    sizes.note("Memory that is not anonymous is mostly the server's own executable.");
    idling.note("CPU time comes in clock ticks. Every wake-up of any thread is a context switch.");
    Ok(vec![sizes, idling])
}

/// The requests of one stage.
#[derive(Clone, Copy, Default)]
struct Sent {
    ok: u64,
    refused: u64,
    errors: u64,
}

fn size_row(backend: &str, stage: &str, sent: Sent, usage: Usage) -> Row {
    Row::default()
        .text("backend", backend)
        .text("stage", stage)
        .count("requests", sent.ok)
        .number("resident_mib", usage.resident_mib)
        .number("anonymous_mib", usage.anonymous_mib)
        .count("refused", sent.refused)
        .count("errors", sent.errors)
}

fn idle_row(backend: &str, server: &Server, duration: Duration) -> Result<Row> {
    let before = server.usage()?;
    sleep(duration);
    let after = server.usage()?;
    Ok(Row::default()
        .text("backend", backend)
        .number("seconds", duration.as_secs_f64())
        .count("cpu_ms", after.cpu.saturating_sub(before.cpu).as_millis())
        .count("context_switches", after.switches.saturating_sub(before.switches)))
}
