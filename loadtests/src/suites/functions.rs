//! Start-up, first requests and throughput on a server that has many distinct functions.
//!
//! Each artifact has a digest of its own, so that none shares code, an image or a slot with another.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::threads::at_once;
use super::throughput::{Contender, Load, alternate};
use crate::bench::Bench;
use crate::guests::{BUILT_IN_ANSWER, Workload, variant};
use crate::load::{Call, Clients, Tally, Target, Wrk};
use crate::results::{Row, Samples, Table};
use crate::servers::{Backends, Berth, BerthOptions};

const PER_TENANT: usize = 100;
/// How many of each kind have their first request timed.
const SAMPLED: usize = 200;
/// How many there are of each language runtime.
const RUNTIMES: usize = 10;

/// Functions that are all variants of one artifact.
struct Fleet {
    kind: &'static str,
    artifact: Vec<u8>,
    call: Call,
    count: usize,
}

impl Fleet {
    fn of(bench: &Bench, workload: &Workload, count: usize) -> Result<Self> {
        let subject = workload.required(bench)?;
        Ok(Self {
            kind: workload.name,
            artifact: subject.bytes()?.into(),
            call: subject.call,
            count,
        })
    }

    fn names(&self, index: usize) -> [String; 2] {
        [format!("{}-{}", self.kind, index / PER_TENANT), format!("f{index}")]
    }

    fn targets(&self, berth: &Berth) -> Vec<Target> {
        let target = |[tenant, function]: [String; 2]| {
            berth.server.root.function(&tenant, &function).call(&self.call)
        };
        (0..self.count).map(|index| target(self.names(index))).collect()
    }

    fn deploy(&self, bench: &Bench, berth: &Berth) -> Result<()> {
        let (admin, threads) = (&berth.admin, bench.cores.count() + 1);
        for first in (0..self.count).step_by(PER_TENANT) {
            bench.progress(format_args!(
                "functions: deploying {}, {first} of {}",
                self.kind, self.count
            ));
            admin.create_tenant(&self.names(first)[0], 1)?;
            let deploy = |thread| {
                (first + thread..self.count.min(first + PER_TENANT)).step_by(threads).try_for_each(
                    |index| {
                        let [tenant, function] = self.names(index);
                        admin.deploy(&tenant, &function, &variant(&self.artifact, index as u64))
                    },
                )
            };
            at_once(0..threads, deploy)?;
        }
        Ok(())
    }

    /// Times one request to each of the first few, which must not have been loaded yet.
    fn first_requests(&self, berth: &Berth, stored: usize) -> Result<Row> {
        let (before, mut tally) = (berth.server.usage()?.resident_mib, Tally::default());
        for target in self.targets(berth).iter().take(SAMPLED) {
            tally.absorb(Clients::connect(target, 1)?.run_for(Duration::ZERO)?);
        }
        let resident = berth.server.usage()?.resident_mib;
        Ok(Row::default()
            .text("kind", self.kind)
            .count("stored", stored)
            .count("loaded", tally.ok)
            .number("p50_ms", tally.latency_ms(0.5))
            .number("p99_ms", tally.latency_ms(0.99))
            .number("max_ms", tally.latency_ms(1.0))
            .number("mib_each", (resident - before) / tally.ok as f64)
            .number("resident_mib", resident)
            .count("errors", tally.errors + tally.refused + tally.unanswered))
    }
}

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let wrk = Wrk::find(bench)?;
    let mut starts = Table::new("Starting on one core, after a kill");
    let mut firsts = Table::new("A function's first request after a start");
    let mut rates = Table::new("Throughput of a hello on one core, under wrk -t1 -c32");
    for backend in Backends::discover(bench)?.chosen_or_default() {
        let (total, one_core) =
            (bench.args.functions as usize, BerthOptions::one_core(bench, &backend));
        let mut berth = start_for_compiling(bench, &backend)?;
        let rust = Fleet::of(bench, &Workload::HELLO, total.div_ceil(10))?;
        let tiny = Fleet {
            kind: "built-in",
            artifact: berth.built_in_hello()?,
            call: Call::get("/", BUILT_IN_ANSWER),
            count: total - rust.count,
        };
        [&rust, &tiny].into_iter().try_for_each(|fleet| fleet.deploy(bench, &berth))?;

        let mut alone = Berth::start(bench, one_core)?;
        let single = Fleet::of(bench, &Workload::HELLO, 1)?;
        single.deploy(bench, &alone)?;
        alone = restart(bench, alone, one_core, 1, &mut starts)?;
        berth = restart(bench, berth, one_core, total, &mut starts)?;
        firsts.push(rust.first_requests(&berth, total)?);
        firsts.push(tiny.first_requests(&berth, total)?);

        let (spread, only) = (rust.targets(&berth), single.targets(&alone));
        let crowded = Rc::new(berth.server);
        let mut contenders = [
            Contender::over("alone", Rc::new(alone.server), only),
            Contender::over(format!("one among {total}"), crowded.clone(), spread[..1].to_vec()),
            Contender::over(format!("spread over {}", spread.len()), crowded, spread),
        ];
        alternate(
            bench,
            &Load::Closed(&wrk, 32),
            &format!("functions, {backend}"),
            &mut contenders,
            bench.rounds_or(5),
        )?;
        for contender in &contenders {
            rates.push(contender.describe(
                Row::default().text("backend", &backend),
                &[("ratio", contenders.first())],
            ));
        }
        drop(contenders);
        runtimes(bench, &backend, &mut firsts)?;
    }
    starts.note("ready_ms is from starting the process until /readyz answers 200.");
    firsts.note("The compiled code is in the cache on disk, which the kernel has in memory.");
    firsts.note("mib_each is what each added to the resident size, its warm slot included.");
    rates.note(format!("A tenth of the functions are the hello workload, and the rest the built-in one. A tenant has {PER_TENANT}."));
    Ok(vec![starts, firsts, rates])
}

fn start_for_compiling(bench: &Bench, backend: &str) -> Result<Berth> {
    let jobs = (bench.cores.count() + 1).to_string();
    Berth::start(
        bench,
        BerthOptions {
            cores: bench.cores.all(),
            backend: Some(backend),
            settings: &[("BERTH_COMPILE_JOBS", &jobs)],
        },
    )
}

fn restart(
    bench: &Bench,
    mut berth: Berth,
    options: BerthOptions,
    functions: usize,
    table: &mut Table,
) -> Result<Berth> {
    let mut ready_ms = Samples::default();
    for _ in 0..bench.rounds_or(5) {
        let folder = berth.server.kill();
        let began = Instant::now();
        berth = Berth::start_in(options, folder)?;
        ready_ms.push(began.elapsed().as_secs_f64() * 1e3);
    }
    let row = Row::default()
        .text("backend", options.backend.unwrap_or_default())
        .count("functions", functions);
    table.push(
        row.median("ready_ms", ready_ms).number("resident_mib", berth.server.usage()?.resident_mib),
    );
    Ok(berth)
}

fn runtimes(bench: &Bench, backend: &str, table: &mut Table) -> Result<()> {
    let languages =
        Workload::select(&bench.args.workloads, &[Workload::PYTHON, Workload::JAVASCRIPT])?
            .into_iter();
    let fleets = languages
        .map(|workload| Fleet::of(bench, workload, RUNTIMES))
        .collect::<Result<Vec<_>>>()?;
    let berth = start_for_compiling(bench, backend)?;
    fleets.iter().try_for_each(|fleet| fleet.deploy(bench, &berth))?;
    let berth = Berth::start_in(BerthOptions::one_core(bench, backend), berth.server.kill())?;
    for fleet in &fleets {
        table.push(fleet.first_requests(&berth, fleets.len() * RUNTIMES)?);
    }
    Ok(())
}
