//! All the servers that one function is compared on: each backend, and the peers that are installed.

use anyhow::Result;

use super::throughput::Contender;
use crate::bench::Bench;
use crate::guests::{Subject, Workload};
use crate::host::CoreSet;
use crate::load::Target;
use crate::results::Table;
use crate::servers::{Backends, Berth, BerthOptions, Server, Wasmtime, Workerd, hyper};

pub const BASELINE: &str = "berth guard";
pub const DEFAULT_PEER: &str = "wasmtime";
pub const CEILING: &str = "hyper alone";

pub struct Field<'a> {
    bench: &'a Bench<'a>,
    pub backends: Vec<String>,
    pub wasmtime: Option<Wasmtime>,
    workerd: Option<Workerd>,
}

impl<'a> Field<'a> {
    /// Notes in `table` which peers are missing.
    pub fn discover(bench: &'a Bench, table: &mut Table) -> Result<Self> {
        let mut field = Self { bench, backends: Vec::new(), wasmtime: None, workerd: None };
        if bench.args.own.url.is_none() {
            field.backends = Backends::discover(bench)?.noted_in(table).chosen_or_all();
            (field.wasmtime, field.workerd) = (Wasmtime::find(bench), Workerd::find(bench));
            table.note(Wasmtime::note(field.wasmtime.as_ref()));
        }
        Ok(field)
    }

    pub fn note_hello_peers(&self, table: &mut Table) {
        table.note("workerd and hyper run only hello: in one shared JavaScript isolate, and with no guest.");
        if self.workerd.is_none() {
            table.note(Workerd::MISSING);
        }
    }

    /// Servers that share one core, and each have `subject` ready.
    pub fn start(&self, subject: &Subject, table: &mut Table) -> Result<Vec<Contender>> {
        let bench = self.bench;
        if let Some(url) = &bench.args.own.url {
            return Ok(vec![Contender::elsewhere(
                "running server".into(),
                Target::at(url, &subject.call)?,
            )]);
        }
        bench.progress(format_args!("{}: compiling", subject.name));
        // This fills the caches with every core at work. The servers to measure then start from those.
        drop(self.start_on(subject, bench.cores.all(), &mut Table::new(""))?);
        let mut contenders = self.start_on(subject, bench.cores.server(1), table)?;

        let answer = subject
            .call
            .answer
            .as_ref()
            .filter(|_| subject.name == Workload::HELLO.name && !bench.args.own.is_given());
        if let Some(answer) = answer {
            let cores = bench.cores.server(1);
            let workerd = self
                .workerd
                .as_ref()
                .map(|workerd| ("workerd", workerd.serve(bench, answer, cores)));
            let shared = workerd.into_iter().chain([(CEILING, hyper::serve(bench, answer, cores))]);
            contenders.extend(shared.filter_map(|(name, server)| {
                Some(peer(name, server, subject, table)?.without_isolation())
            }));
        }
        Ok(contenders)
    }

    /// Each backend has a server of its own, so that none holds another's warm slots.
    fn start_on(
        &self,
        subject: &Subject,
        cores: CoreSet,
        table: &mut Table,
    ) -> Result<Vec<Contender>> {
        let (bench, artifact, mut contenders) = (self.bench, subject.artifact()?, Vec::new());
        for backend in &self.backends {
            let berth =
                Berth::start(bench, BerthOptions { cores, backend: Some(backend), settings: &[] })?;
            let before = berth.admin.metrics()?.loaded_bytes();
            let target = berth
                .deploy("tenant", 1, &bench.artifact_for(backend, subject)?)?
                .call(&subject.call);
            berth.allow_time("tenant")?;
            let code = berth.admin.metrics()?.loaded_bytes() - before;
            contenders.push(
                Contender::new(format!("berth {backend}"), berth.server, target)
                    .with_code_bytes(code),
            );
        }
        for (name, flags) in [(DEFAULT_PEER, &[][..]), ("wasmtime tuned", Wasmtime::TUNED)] {
            let server = self
                .wasmtime
                .as_ref()
                .map(|wasmtime| wasmtime.serve(bench, artifact, flags, cores));
            contenders.extend(server.and_then(|server| peer(name, server, subject, table)));
        }
        Ok(contenders)
    }
}

/// A peer that does not start, as one of another version may not, is left out with its reason.
fn peer(
    name: &str,
    server: Result<Server>,
    subject: &Subject,
    table: &mut Table,
) -> Option<Contender> {
    let server = server
        .inspect_err(|error| {
            table.note(format!("{name} is left out of {}: {error:#}", subject.name))
        })
        .ok()?;
    let target = server.root.call(&subject.call);
    Some(Contender::new(name, server, target))
}
