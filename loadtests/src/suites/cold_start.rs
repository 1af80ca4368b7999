//! From an artifact to its first answer: compiling it, starting a server, and loading its code.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::field::{DEFAULT_PEER, Field};
use crate::bench::Bench;
use crate::guests::{Subject, Workload, novel};
use crate::load::{Clients, Target};
use crate::results::{Row, Samples, Table};
use crate::servers::{Berth, BerthOptions, Wasmtime};

/// One server's figures for one function, by round.
#[derive(Default)]
struct Timings {
    compile_ms: Samples,
    start_ms: Samples,
    first_ms: Samples,
    next_ms: Samples,
}

fn timed<T>(samples: &mut Samples, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    work().inspect(|_| samples.push(milliseconds(began.elapsed())))
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

impl Timings {
    fn ask_twice(&mut self, target: &Target) -> Result<()> {
        for samples in [&mut self.first_ms, &mut self.next_ms] {
            samples.push(milliseconds(Clients::connect(target, 1)?.time_one_each()?));
        }
        Ok(())
    }

    fn of_backend(bench: &Bench, subject: &Subject, backend: &str) -> Result<Self> {
        let (mut timings, options) = (Self::default(), BerthOptions::one_core(bench, backend));
        let (mut berth, artifact) = (Berth::start(bench, options)?, novel(&subject.bytes()?));
        timed(&mut timings.compile_ms, || berth.deploy_bytes("tenant", 1, &artifact))?;
        berth.allow_time("tenant")?;
        for _ in 0..bench.rounds_or(5) {
            let folder = berth.server.kill();
            berth = timed(&mut timings.start_ms, || Berth::start_in(options, folder))?;
            timings.ask_twice(&berth.endpoint("tenant").call(&subject.call))?;
        }
        // Its code would otherwise stay in the cache that all runs share.
        berth.delete("tenant").map(|()| timings)
    }

    fn of_peer(bench: &Bench, subject: &Subject, peer: &Wasmtime) -> Result<Self> {
        let (mut timings, artifact) = (Self::default(), subject.artifact()?);
        let serve = |flags| peer.serve(bench, artifact, flags, bench.cores.server(1));
        timed(&mut timings.compile_ms, || serve(&["-Ccache=n"]))?;
        peer.serve(bench, artifact, &[], bench.cores.all())?;
        for _ in 0..bench.rounds_or(5) {
            let server = timed(&mut timings.start_ms, || serve(&[]))?;
            timings.ask_twice(&server.root.call(&subject.call))?;
        }
        Ok(timings)
    }

    fn describe(self, subject: &Subject, server: &str) -> Row {
        let row = Row::default().text("workload", &subject.name).text("server", server);
        let row = row.median("compile_ms", self.compile_ms).median("start_ms", self.start_ms);
        row.median("first_ms", self.first_ms).median("next_ms", self.next_ms)
    }
}

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let mut table = Table::new("Cold starts on one core");
    let subjects = Subject::chosen(bench, Workload::USUAL, &mut table)?;
    let field = Field::discover(bench, &mut table)?;
    for subject in &subjects {
        subject.artifact()?;
        bench.progress(format_args!("cold-start: {}", subject.name));
        for backend in &field.backends {
            table.push(
                Timings::of_backend(bench, subject, backend)?
                    .describe(subject, &format!("berth {backend}")),
            );
        }
        if let Some(peer) = &field.wasmtime {
            table.push(Timings::of_peer(bench, subject, peer)?.describe(subject, DEFAULT_PEER));
        }
    }
    table.note("compile_ms is a deploy of new bytes, or for the peer a start without its cache.");
    table.note("start_ms is a start with the code cached. Berth loads that for the first request, the peer at its start.");
    Ok(vec![table])
}
