//! Three nodes on three NATS servers: how soon a deploy serves on all, and what being a node costs.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use http::Method;
use serde_json::Value;

use super::threads::at_once;
use crate::bench::Bench;
use crate::guests::{Workload, novel};
use crate::host::CoreSet;
use crate::load::{Call, Clients, Wrk};
use crate::results::{Row, Samples, Table};
use crate::servers::{Berth, BerthOptions, Nats};

const NODES: usize = 3;
/// The cluster lasts for one run, and has no secrets.
const KEY: &str = "0000000000000000000000000000000000000000000000000000000000000000";
const ROLLOUT: &str = "/v1/tenants/tenant/functions/bench/rollout";
const PATIENCE: Duration = Duration::from_secs(120);
/// In each request.
const OPERATIONS: usize = 200;

/// They share no compiled code, so each does its own work.
fn nodes(bench: &Bench, nats: &Nats, cluster: &str, cores: CoreSet) -> Result<Vec<Berth>> {
    let start = |index| {
        let name = format!("node-{index}");
        let settings = [
            ("BERTH_NATS_URL", &*nats.url),
            ("BERTH_NATS_CLUSTER", cluster),
            ("BERTH_NATS_NODE", &name),
            ("BERTH_SECRETS_KEY", KEY),
        ];
        Berth::start_in(BerthOptions { cores, backend: None, settings: &settings }, bench.folder()?)
    };
    (0..NODES).map(start).collect()
}

/// Only the throughput gains by many rounds.
fn few(bench: &Bench, most: u32) -> u32 {
    bench.rounds_or(most).min(most)
}

fn await_rollout(node: &Berth) -> Result<()> {
    let began = Instant::now();
    loop {
        let rollout: Value = serde_json::from_str(&node.admin.get(ROLLOUT)?)?;
        if rollout["complete"] == true && rollout["nodes"].as_array().map(Vec::len) == Some(NODES) {
            return Ok(());
        }
        ensure!(began.elapsed() < PATIENCE, "the rollout does not end: {rollout}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let mut table = Table::new("From a deploy on one node until all three serve it");
    let Some(program) = Nats::find() else {
        table.note("It was skipped: nats-server is not installed.");
        return Ok(vec![table]);
    };
    bench.progress("cluster: starting NATS");
    let nats = Nats::start(bench, &program, bench.cores.all())?;
    let all = nodes(bench, &nats, "spread", bench.cores.all())?;
    deploys(bench, &all, &mut table)?;
    let storage = storage(bench, &all)?;
    drop(all);
    Ok(vec![table, storage, throughput(bench, &nats)?])
}

fn deploys(bench: &Bench, all: &[Berth], table: &mut Table) -> Result<()> {
    all[0].admin.create_tenant("tenant", 1)?;
    let functions = [
        ("the built-in hello", all[0].built_in_hello()?),
        ("the Rust hello", Workload::HELLO.required(bench)?.bytes()?.to_vec()),
    ];
    for (name, artifact) in functions {
        let (mut answered, mut everywhere) = (Samples::default(), Samples::default());
        // The first round also waits for the nodes to learn of each other.
        for (round, node) in (0..=few(bench, 9)).zip(all.iter().cycle()) {
            bench.progress(format_args!("cluster: deploying {name}, round {round}"));
            let (artifact, began) = (novel(&artifact), Instant::now());
            node.admin.deploy("tenant", "bench", &artifact)?;
            let acknowledged = began.elapsed();
            await_rollout(node)?;
            for node in all {
                let any_answer = Call { answer: None, ..Call::get("/", "") };
                Clients::connect(&node.endpoint("tenant").call(&any_answer), 1)?.time_one_each()?;
            }
            if round > 0 {
                answered.push(acknowledged.as_secs_f64() * 1e3);
                everywhere.push(began.elapsed().as_secs_f64() * 1e3);
            }
        }
        let row = Row::default()
            .text("function", name)
            .number("artifact_kib", artifact.len() as f64 / 1024.0);
        table.push(row.median("answered_ms", answered).median("served_by_all_ms", everywhere));
    }
    table.note("Both count from the start of the upload. Each node compiles and verifies for itself, and all of them and NATS share this machine's cores.");
    Ok(())
}

fn storage(bench: &Bench, all: &[Berth]) -> Result<Table> {
    let mut table = Table::new("One tenant's key-value calls, one after another on each node");
    all[0].admin.deploy("tenant", "bench", &std::fs::read(bench.guests.services()?)?)?;
    all[0].allow_time("tenant")?;
    await_rollout(&all[0])?;
    for (name, line) in [("increment", "add n 1\n"), ("read", "get n\n")] {
        let body = line.repeat(OPERATIONS).into();
        let call = Call { method: Method::POST, body, answer: None, ..Call::get("/draft2", "") };
        for nodes in [&all[..1], all] {
            bench.progress(format_args!("cluster: {name} on {} nodes", nodes.len()));
            let mut rates = Samples::default();
            for _ in 0..few(bench, 3) {
                let targets =
                    Vec::from_iter(nodes.iter().map(|node| node.endpoint("tenant").call(&call)));
                let began = Instant::now();
                at_once(&targets, |target| Clients::connect(target, 1)?.time_one_each())?;
                rates.push((OPERATIONS * nodes.len()) as f64 / began.elapsed().as_secs_f64());
            }
            table.push(
                Row::default()
                    .text("call", name)
                    .count("nodes", nodes.len())
                    .median("calls_per_s", rates),
            );
        }
    }
    let wanted = (1 + NODES) * OPERATIONS * few(bench, 3) as usize;
    let sum = all[0].admin.get("/v1/tenants/tenant/kv/default/n")?;
    ensure!(sum == wanted.to_string(), "{wanted} increments gave {sum}");
    Ok(table)
}

/// The two are loaded at the same time. A machine's speed can drift between turns by more than they differ.
fn throughput(bench: &Bench, nats: &Nats) -> Result<Table> {
    let mut table = Table::new("Hellos from a single server and a node, which share one core");
    let (hello, cores) = (Workload::HELLO.required(bench)?, bench.cores.server(1));
    let all = nodes(bench, nats, "pinned", cores)?;
    let single = Berth::start(bench, BerthOptions { cores, backend: None, settings: &[] })?;
    let mut loads = Vec::new();
    for berth in [&single, &all[0]] {
        let target = berth.deploy("tenant", 1, hello.artifact()?)?.call(&hello.call);
        loads.push((Wrk::find(bench)?, target));
    }
    await_rollout(&all[0])?;

    let (duration, rounds) = (bench.duration_or(2), bench.rounds_or(15));
    let cpu = || anyhow::Ok([single.server.usage()?.cpu, all[0].server.usage()?.cpu]);
    let mut measured = Vec::new();
    // The first round warms up.
    for round in 0..=rounds {
        bench.progress(format_args!("cluster: hellos, round {round}/{rounds}"));
        let before = cpu()?;
        let runs = at_once(&loads, |(wrk, target)| {
            wrk.run(std::slice::from_ref(target), hello.connections, duration)
        })?;
        let after = cpu()?;
        ensure!(runs.iter().all(|run| run.tally.wrong == 0), "a hello was answered wrongly");
        measured.push([0, 1].map(|which| Round {
            rate: runs[which].throughput,
            cpu_us: after[which].saturating_sub(before[which]).as_secs_f64() * 1e6
                / runs[which].tally.ok as f64,
        }));
    }
    for (which, name) in ["single", "node"].into_iter().enumerate() {
        let each = |figure: &dyn Fn(&Round, &Round) -> f64| {
            Samples::of(&measured[1..], |pair| figure(&pair[which], &pair[0]))
        };
        table.push(
            Row::default()
                .text("server", name)
                .median("requests_per_s", each(&|own, _| own.rate))
                .median("vs_single", each(&|own, single| own.rate / single.rate))
                .median("cpu_us", each(&|own, _| own.cpu_us))
                .median("cpu_vs_single", each(&|own, single| own.cpu_us / single.cpu_us)),
        );
    }
    table.note("Ratios are taken within each round. CPU time counts all of a server's threads. NATS and two other nodes run meanwhile.");
    Ok(table)
}

/// How one server did in one round.
struct Round {
    rate: f64,
    cpu_us: f64,
}
