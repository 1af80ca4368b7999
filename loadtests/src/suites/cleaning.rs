//! What each way of cleaning a slot costs a whole request, over HTTP.

use anyhow::{Result, ensure};
use berth_pool::{Feature, Kernel};

use super::throughput::{Contender, Load, alternate};
use crate::bench::Bench;
use crate::guests::Workload;
use crate::load::Wrk;
use crate::results::{Row, Table};
use crate::servers::{Backends, Berth, BerthOptions};

/// Each one's name, its method, and the size of its batches.
const METHODS: [(&str, &str, &str); 4] = [
    ("teardown, one each", "teardown", "1"),
    ("teardown, batched", "teardown", "64"),
    ("copy back", "copy", "64"),
    ("rewind", "rewind", "64"),
];

pub fn measure(bench: &Bench) -> Result<Table> {
    let (wrk, hello) = (Wrk::find(bench)?, Workload::HELLO.required(bench)?);
    let mut table = Table::new("A hello on one core, with each cleaning method forced");
    let can_copy = Kernel::probe(&[]).has(Feature::PagemapScan);
    for backend in Backends::discover(bench)?.chosen_or_all() {
        let (mut contenders, mut admins) = (Vec::new(), Vec::new());
        for (name, method, batch) in
            METHODS.into_iter().filter(|(_, method, _)| can_copy || *method == "teardown")
        {
            let (cleaning, rewind) =
                if method == "rewind" { ("copy", "true") } else { (method, "false") };
            let settings = [
                ("BERTH_POOL_CLEANING", cleaning),
                ("BERTH_POOL_REWIND", rewind),
                ("BERTH_POOL_BATCH", batch),
            ];
            let berth = Berth::start(
                bench,
                BerthOptions { settings: &settings, ..BerthOptions::one_core(bench, &backend) },
            )?;
            let target = berth.deploy("tenant", 1, hello.artifact()?)?.call(&hello.call);
            contenders.push(Contender::new(name, berth.server, target));
            admins.push((berth.admin, method));
        }
        alternate(
            bench,
            &Load::Closed(&wrk, hello.connections),
            &format!("teardown, {backend}"),
            &mut contenders,
            bench.rounds_or(5),
        )?;
        for (contender, (admin, method)) in contenders.iter().zip(admins) {
            let cleaned = admin.metrics()?.resets(method);
            ensure!(
                cleaned >= contender.tally().ok,
                "only {cleaned} slots were cleaned by {method}"
            );
            table.push(contender.describe(
                Row::default().text("backend", &backend),
                &[("ratio", contenders.first())],
            ));
        }
    }
    table.note("The ratio is to one madvise each. With one worker, the kernel has no other core's TLB to flush.");
    if !can_copy {
        table.note("Copying back and rewinding were skipped: this kernel lacks PAGEMAP_SCAN.");
    }
    Ok(table)
}
