//! What preemption and metrics together cost a hello.

use anyhow::Result;

use super::throughput::{Contender, Load, alternate};
use crate::bench::Bench;
use crate::guests::Workload;
use crate::load::Wrk;
use crate::results::{Row, Table};
use crate::servers::{Backends, Berth, BerthOptions};

const BARE: &[(&str, &str)] =
    &[("BERTH_SCHEDULER_SLICE_US", "1000000"), ("BERTH_METRICS_ENABLED", "false")];

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let hello = Workload::HELLO.required(bench)?;
    let wrk = Wrk::find(bench)?;
    let mut table = Table::new("The cost of preemption and metrics, on a hello");
    for backend in Backends::discover(bench)?.chosen_or_default() {
        let start = |name: &str, settings| -> Result<Contender> {
            let options = BerthOptions { settings, ..BerthOptions::one_core(bench, &backend) };
            let berth = Berth::start(bench, options)?;
            let target = berth.deploy("tenant", 1, hello.artifact()?)?.call(&hello.call);
            Ok(Contender::new(name, berth.server, target))
        };
        let mut contenders = [start("bare", BARE)?, start("defaults", &[])?];
        // The difference is near the size of the noise, so it takes more rounds than others.
        let rounds = bench.rounds_or(9);
        alternate(
            bench,
            &Load::Closed(&wrk, hello.connections),
            &format!("overhead, {backend}"),
            &mut contenders,
            rounds,
        )?;
        for contender in &contenders {
            let row = Row::default().text("backend", &backend);
            table.push(contender.describe(row, &[("ratio", contenders.first())]));
        }
    }
    table.note("The ratio is to `bare`, which has slices of a second and no metrics.");
    table.note("Both keep the epoch checks in compiled code, since CPU limits rest on them.");
    Ok(vec![table])
}
