//! Requests per second of each workload on each backend, against `wasmtime serve`.

use std::path::Path;

use anyhow::Result;

use super::throughput::{Contender, alternate};
use crate::bench::Bench;
use crate::guests::Workload;
use crate::host::CoreSet;
use crate::load::Wrk;
use crate::results::{Row, Table};
use crate::servers::{Backends, Berth, BerthOptions, Wasmtime};

const PEER_SETTINGS: [(&str, &[&str]); 2] =
    [("wasmtime", &[]), ("wasmtime tuned", Wasmtime::TUNED)];

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let workloads = Workload::select(&bench.args.workloads)?;
    let artifacts = workloads.iter().map(|workload| bench.guests.workload(workload));
    let artifacts = artifacts.collect::<Result<Vec<_>>>()?;
    let wrk = Wrk::find(bench)?;
    let field = Field {
        bench,
        backends: Backends::discover(bench)?.chosen_or_all(),
        peer: Wasmtime::find(bench),
    };

    let mut table = Table::new("Throughput on one core, under wrk -t1 -c32");
    for (workload, artifact) in workloads.into_iter().zip(artifacts) {
        let label = format!("workloads, {}", workload.name);
        bench.progress(format_args!("{label}: compiling, which can take minutes the first time"));
        // Fills the caches with every core at work. The servers to measure then start from those.
        drop(field.start(workload, &artifact, bench.cores.all())?);

        let mut contenders = field.start(workload, &artifact, bench.cores.server(1))?;
        alternate(bench, &wrk, &label, &mut contenders, bench.rounds_or(3))?;
        let default_peer = contenders.get(field.backends.len());
        for contender in &contenders {
            let row = Row::default().text("workload", workload.name);
            table.push(contender.describe(row, default_peer));
        }
    }
    table.note("Medians of the rounds. cpu_us is the server's CPU time per right answer.");
    table.note("The ratio is to `wasmtime serve` with its default settings.");
    table.note(Wasmtime::note(field.peer.as_ref()));
    Ok(vec![table])
}

/// Everything that is compared.
struct Field<'a> {
    bench: &'a Bench<'a>,
    backends: Vec<String>,
    peer: Option<Wasmtime>,
}

impl Field<'_> {
    /// Starts a server for each backend, so that none holds another's warm slots, then the peers.
    fn start(
        &self,
        workload: &Workload,
        artifact: &Path,
        cores: CoreSet,
    ) -> Result<Vec<Contender>> {
        let mut contenders = Vec::new();
        for backend in &self.backends {
            let options = BerthOptions { cores, backend: Some(backend), settings: &[] };
            let berth = Berth::start(self.bench, options)?;
            let target = workload.target(&berth.deploy("tenant", 1, artifact)?);
            contenders.push(Contender::new(format!("berth {backend}"), berth.server, target));
        }
        if let Some(peer) = &self.peer {
            for (name, flags) in PEER_SETTINGS {
                let server = peer.serve(self.bench, artifact, flags, cores)?;
                let target = workload.target(&server.root);
                contenders.push(Contender::new(name, server, target));
            }
        }
        Ok(contenders)
    }
}
