//! The cost of growing a heap by one Wasm page, as in section 6.1 of the HFI paper.

use std::time::Duration;

use anyhow::Result;

use super::field::{BASELINE, DEFAULT_PEER, Field};
use crate::bench::Bench;
use crate::guests::Route;
use crate::load::Clients;
use crate::results::{Row, Samples, Table};
use crate::servers::{Berth, BerthOptions};

/// Nearly the 1 GiB that a tenant may have by default.
const STEPS: u32 = 16_000;
/// For the last request's slot to be cleaned, which is no part of growing.
const PAUSE: Duration = Duration::from_millis(50);

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let (artifact, mut table) =
        (bench.guests.load()?, Table::new(format!("Growing a heap by 64 KiB, {STEPS} times")));
    let (field, mut servers) = (Field::discover(bench, &mut table)?, Vec::new());
    for backend in &field.backends {
        let berth = Berth::start(bench, BerthOptions::one_core(bench, backend))?;
        let endpoint = berth.deploy("tenant", 1, &artifact)?;
        berth.allow_memory("tenant", 1024)?;
        servers.push((format!("berth {backend}"), endpoint, berth.server, Samples::default()));
    }
    if let Some(peer) = &field.wasmtime {
        let server = peer.serve(bench, &artifact, &[], bench.cores.server(1))?;
        servers.push((DEFAULT_PEER.to_owned(), server.root.clone(), server, Samples::default()));
    }
    bench.progress("growth");
    for _ in 0..bench.rounds_or(21) {
        for (_, endpoint, _, step_ns) in &mut servers {
            let time = |steps| -> Result<f64> {
                std::thread::sleep(PAUSE);
                Ok(Clients::connect(&Route::Grow { steps }.target(endpoint), 1)?
                    .time_one_each()?
                    .as_secs_f64())
            };
            step_ns.push((time(STEPS)? - time(0)?) * 1e9 / f64::from(STEPS));
        }
    }
    let baseline = servers
        .iter()
        .find(|(name, ..)| name == BASELINE)
        .map_or(f64::NAN, |(.., step_ns)| step_ns.median());
    for (name, _, _, step_ns) in servers {
        let speed = baseline / step_ns.median();
        table.push(
            Row::default()
                .text("server", name)
                .median("step_ns", step_ns)
                .number("vs_guard", speed),
        );
    }
    table.note(
        "A request that grows, less one that does not. No page is touched. The ratio is of speed.",
    );
    Ok(vec![table])
}
