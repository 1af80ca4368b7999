//! The price of more isolation: Swivel's tables of workloads and of transitions, for every backend.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use berth_native::Scheme;
use berth_pool::Cleaning;
use berth_toolchain::Target;

use super::field::DEFAULT_PEER;
use super::in_process::{Opened, Work, race};
use super::throughput::{Contender, Load, alternate};
use crate::bench::Bench;
use crate::guests::{Subject, Workload};
use crate::load::{Call, Wrk};
use crate::results::{Row, Samples, Table};
use crate::servers::{Backends, Berth, BerthOptions, Wasmtime};

/// What the others are compared with, as the paper compares with Lucet unhardened.
const STOCK: &str = "lfi";
const FENCED: &str = "lfi with fences";
const CALLS: u32 = 500_000;
const REQUESTS: u32 = 500;

/// Requests a second in Swivel's Tables 4 and 5: unhardened, and Swivel-SFI with ASLR and deterministic.
const PAPERS_RATES: [(&str, [f64; 3]); 5] = [
    ("html", [4810.0, 803.0, 2900.0]),
    ("xml", [531.0, 459.0, 350.0]),
    ("jpeg", [38.2, 36.9, 26.4]),
    ("sha256", [230.0, 215.0, 210.0]),
    ("classify", [2.05, 2.03, 1.11]),
];

/// Nanoseconds to enter a guest and for it to call the host, and whose they are. They are from Swivel's
/// Table 3, and from Table 1 of the paper on zero-cost transitions.
fn papers_transitions(backend: &str) -> (&'static str, [f64; 2]) {
    match backend {
        "guard" => ("Lucet", [2140.0, 70.0]),
        "swivel-aslr" | "swivel-det" => ("Swivel-SFI", [4500.0, 1260.0]),
        "seg32" => ("NaCl32", [714.0, 373.0]),
        _ => ("-", [f64::NAN; 2]),
    }
}

fn papers_ratio(workload: &str, server: &str) -> f64 {
    let column = [STOCK, "swivel-aslr", "swivel-det"].iter().position(|&name| name == server);
    let rates = PAPERS_RATES.iter().find(|(name, _)| *name == workload);
    column.zip(rates).map_or(f64::NAN, |(column, (_, rates))| rates[column] / rates[0])
}

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let mut table = Table::new("Workloads on every backend, in a closed loop");
    let backends = Backends::discover(bench)?.noted_in(&mut table).chosen_or_all_with_native();
    Ok(vec![workloads(bench, &backends, table)?, transitions(bench, &backends)?])
}

/// A name for the table, its backend and its artifact.
fn entries<'a>(
    bench: &Bench,
    backends: &'a [String],
    subject: &Subject,
) -> Result<Vec<(&'a str, &'a str, PathBuf)>> {
    let mut all = Vec::new();
    for backend in backends.iter().map(String::as_str) {
        all.push((backend, backend, bench.artifact_for(backend, subject)?));
        if backend == STOCK {
            all.push((
                FENCED,
                backend,
                bench.translate(Target { scheme: Scheme::Lfi, is_fenced: true }, subject)?,
            ));
        }
    }
    Ok(all)
}

fn workloads(bench: &Bench, backends: &[String], mut table: Table) -> Result<Table> {
    let (wrk, wasmtime) = (Wrk::find(bench)?, Wasmtime::find(bench));
    let mut costs: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    for subject in &Subject::chosen(bench, Workload::USUAL, &mut table)? {
        let (mut contenders, mut sizes) = (Vec::new(), Vec::new());
        for (name, backend, artifact) in entries(bench, backends, subject)? {
            bench.progress(format_args!("{}: deploying on {name}", subject.name));
            let berth = Berth::start(bench, BerthOptions::one_core(bench, backend))?;
            let target = berth.deploy("tenant", 1, &artifact)?.call(&subject.call);
            berth.allow_time("tenant")?;
            contenders.push(Contender::new(name, berth.server, target));
            sizes.push(fs::metadata(&artifact)?.len());
        }
        if let Some(wasmtime) = &wasmtime {
            let server = wasmtime.serve(bench, subject.artifact()?, &[], bench.cores.server(1))?;
            let target = server.root.call(&subject.call);
            contenders.push(Contender::new(DEFAULT_PEER, server, target));
            sizes.push(fs::metadata(subject.artifact()?)?.len());
        }
        alternate(
            bench,
            &Load::Closed(&wrk, subject.connections),
            &subject.name,
            &mut contenders,
            bench.rounds_or(3),
        )?;

        let named = |name| contenders.iter().find(|contender| contender.name == name);
        let baselines = [("vs_lfi", named(STOCK)), ("vs_wasmtime", named(DEFAULT_PEER))];
        for (contender, size) in contenders.iter().zip(sizes) {
            let row =
                contender.describe(Row::default().text("workload", &subject.name), &baselines);
            let row = row.number("artifact_mib", size as f64 / f64::from(1 << 20));
            table.push(row.number("papers_vs_stock", papers_ratio(&subject.name, &contender.name)));
            if let Some(stock) =
                named(STOCK).filter(|_| PAPERS_RATES.iter().any(|(name, _)| *name == subject.name))
            {
                costs
                    .entry(contender.name.clone())
                    .or_default()
                    .push(stock.throughput().median() / contender.throughput().median());
            }
        }
    }
    let mean = |costs: &[f64]| {
        (costs.iter().map(|cost| cost.ln()).sum::<f64>() / costs.len() as f64).exp()
    };
    let means =
        Vec::from_iter(costs.iter().map(|(name, costs)| format!("{:.2} for {name}", mean(costs))));
    if !means.is_empty() {
        table.note(format!(
            "On the workloads that compute, the geometric mean of the time over {STOCK}'s is {}.",
            means.join(", ")
        ));
    }
    table.note(format!("The native backends run each workload as a CGI script, by way of wasm2c. \"{FENCED}\" begins every block with lfence."));
    table.note("papers_vs_stock is Swivel-SFI's throughput over unhardened Lucet's, in the paper's Tables 4 and 5.");
    table.note("A tenant's process shares its server's core, and cpu_us counts both.");
    table.note(Wasmtime::note(wasmtime.as_ref()));
    Ok(table)
}

fn transitions(bench: &Bench, backends: &[String]) -> Result<Table> {
    let mut table = Table::new("Transitions on every backend, there and back");
    for backend in backends {
        bench.progress(format_args!("transitions: {backend}"));
        let registration = bench.registered.iter().find(|known| known.name == backend);
        let opened =
            Opened::new(registration.context("the backend is not known")?, Cleaning::Auto)?;
        let making = |calls: u32| -> Result<Work<'static>> {
            let module = wat::parse_str(
                include_str!("hardening.wat").replace("const COUNT", &format!("const {calls}")),
            )?;
            let mut artifact = bench.keep("module.wasm", &module)?;
            if let Some(scheme) = Scheme::named(backend) {
                artifact = bench.build_native(scheme.into(), &[artifact], &[])?;
            }
            opened.work(&artifact, Call::get("/", "done\n"))
        };
        let empty = making(0)?;
        let rounds =
            race(bench, [Box::new(|| (0..REQUESTS).try_for_each(|_| empty())), making(CALLS)?])?;
        let request_ms = |[all, _]: &[f64; 2]| all / f64::from(REQUESTS);
        let (whose, [entry_ns, call_ns]) = papers_transitions(backend);
        let row = Row::default()
            .text("backend", backend)
            .median("request_us", Samples::of(&rounds, |round| request_ms(round) * 1e3))
            .median(
                "host_call_ns",
                Samples::of(&rounds, |round| {
                    (round[1] - request_ms(round)) * 1e6 / f64::from(CALLS)
                }),
            );
        table.push(
            row.text("paper", whose)
                .number("papers_entry_us", entry_ns / 1e3)
                .number("papers_call_ns", call_ns),
        );
    }
    table.note("A request makes a sandbox, enters a guest that only answers, and cleans up, with the switches to and from any process. The papers' entry is a call alone.");
    table.note("Swivel-SFI flushes the branch predictor in every transition. Here the kernel does when it switches processes.");
    Ok(table)
}
