//! Hellos that are CGI scripts, beside the one that is a component.

use anyhow::Result;

use super::throughput::{Contender, Load, alternate};
use crate::bench::Bench;
use crate::guests::Workload;
use crate::load::Wrk;
use crate::results::{Row, Table};
use crate::servers::{Backends, Berth, BerthOptions};

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let scripts = Workload::select(&bench.args.workloads, Workload::SCRIPTS)?;
    let all =
        [&Workload::HELLO].into_iter().chain(scripts).map(|workload| workload.required(bench));
    let (subjects, wrk) = (all.collect::<Result<Vec<_>>>()?, Wrk::find(bench)?);
    let mut table = Table::new("CGI hellos beside the component hello");
    for backend in Backends::discover(bench)?.chosen_or_all() {
        let mut contenders = Vec::new();
        for subject in &subjects {
            bench.progress(format_args!("cgi: compiling {}", subject.name));
            let berth = Berth::start(bench, BerthOptions::one_core(bench, &backend))?;
            let target = berth
                .deploy("tenant", 1, &bench.artifact_for(&backend, subject)?)?
                .call(&subject.call);
            contenders.push(Contender::new(&subject.name, berth.server, target));
        }
        let load = Load::Closed(&wrk, subjects[0].connections);
        alternate(bench, &load, &format!("cgi, {backend}"), &mut contenders, bench.rounds_or(5))?;
        for contender in &contenders {
            let row = Row::default().text("backend", &backend);
            table.push(contender.describe(row, &[("vs_component", contenders.first())]));
        }
    }
    table.note("hello is the Rust component. The others are the hellos in examples/, each on a Berth of its own.");
    Ok(vec![table])
}
