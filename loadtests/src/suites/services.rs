//! What a call to another function and a read of a cached key add to a request.

use anyhow::Result;

use super::throughput::{Contender, Load, alternate};
use crate::bench::Bench;
use crate::load::{Call, Wrk};
use crate::results::{Row, Table};
use crate::servers::{Backends, Berth, BerthOptions};

/// Each with its path, its answer, and how often a request does it.
const CASES: [(&str, &str, &str, f64); 3] = [
    ("hello request", "/", "hello\n", 0.0),
    ("chained call", "/call/1", "done\n", 1.0),
    ("cached read", "/read/200", "done\n", 200.0),
];
const CONNECTIONS: usize = 32;

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let (guest, wrk) = (std::fs::read(bench.guests.services()?)?, Wrk::find(bench)?);
    let mut table = Table::new("Chained calls and key-value reads");
    for backend in Backends::discover(bench)?.chosen_or_default() {
        let mut contenders = Vec::new();
        for (name, path, answer, _) in CASES {
            let berth = Berth::start(bench, BerthOptions::one_core(bench, &backend))?;
            let target = berth.deploy_bytes("tenant", 1, &guest)?.call(&Call::get(path, answer));
            berth.admin.deploy("tenant", "callee", &guest)?;
            contenders.push(Contender::new(name, berth.server, target));
        }
        let load = Load::Closed(&wrk, CONNECTIONS);
        alternate(
            bench,
            &load,
            &format!("services, {backend}"),
            &mut contenders,
            bench.rounds_or(5),
        )?;
        let hello_us = contenders[0].cpu_us();
        for (contender, (.., count)) in contenders.iter().zip(CASES) {
            let each_us =
                if count > 0.0 { (contender.cpu_us() - hello_us) / count } else { hello_us };
            let row = contender.describe(Row::default().text("backend", &backend), &[]);
            table.push(row.number("each_us", each_us).number("hellos", each_us / hello_us));
        }
    }
    table.note("each_us is the server's CPU time for one: for a call or a read, beyond that of the request that makes it. The callee is a hello, and the value has 100 bytes.");
    Ok(vec![table])
}
