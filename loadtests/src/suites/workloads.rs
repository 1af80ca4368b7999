//! Latency and throughput of each workload on each backend, beside the peers.

use anyhow::Result;

use super::Suite;
use super::field::{BASELINE, DEFAULT_PEER, Field};
use super::throughput::{Load, alternate};
use crate::bench::Bench;
use crate::guests::{Subject, Workload};
use crate::load::Wrk;
use crate::results::{Plot, Row, Table};

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let wrk = bench.args.rate.is_none().then(|| Wrk::find(bench)).transpose()?;
    let mut table = Table::new(match bench.args.rate {
        Some(rate) => format!("Workloads, in an open loop at {rate} a second"),
        None => "Workloads, in a closed loop".to_owned(),
    });
    let subjects = Subject::chosen(bench, Workload::USUAL, &mut table)?;
    let field = Field::discover(bench, &mut table)?;
    // The standard run has other suites to fit into its five minutes.
    let rounds = bench.rounds_or(if bench.args.suite() == Suite::Standard { 2 } else { 3 });
    for subject in &subjects {
        let open = Load::Open(bench.args.rate.map_or(0.0, f64::from));
        let load = wrk.as_ref().map_or(open, |wrk| Load::Closed(wrk, subject.connections));
        let mut contenders = field.start(subject, &mut table)?;
        alternate(bench, &load, &subject.name, &mut contenders, rounds)?;

        let named = |name| contenders.iter().find(|contender| contender.name == name);
        let baselines = [("vs_guard", named(BASELINE)), ("vs_wasmtime", named(DEFAULT_PEER))];
        for contender in &contenders {
            table.push(contender.describe_size(
                contender.describe(Row::default().text("workload", &subject.name), &baselines),
            ));
        }
        let title = match load {
            Load::Closed(_, connections) => format!("{}, wrk -t1 -c{connections}", subject.name),
            Load::Open(_) => subject.name.clone(),
        };
        let histograms = contenders
            .iter()
            .map(|contender| (contender.name.clone(), contender.tally().histogram()));
        table.plot(Plot::Percentiles { title, histograms: histograms.collect() });
    }
    if !bench.args.own.is_given() {
        field.note_hello_peers(&mut table);
    }
    table.note("Medians of the rounds. The ratios are of throughput, and cpu_us is the server's CPU time per answer.");
    table.note("A closed loop's latencies are wrk's, which adds the requests that a stall held back. It also times refusals and errors, so a round with any has none.");
    table.note("code_mib is the compiled code and its memory image. isolates: each request gets a fresh sandbox.");
    Ok(vec![table])
}
