//! Whether `/v1/stats` agrees with a client, on a workload of known delays.

use std::iter::repeat_n;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use crate::bench::Bench;
use crate::guests::Route;
use crate::load::Clients;
use crate::results::{Row, Table};
use crate::servers::{Backends, Berth, BerthOptions};

/// Milliseconds of sleep, and how many of every 20 requests take it. Each percentile falls well
/// inside one group, where a few requests more or less cannot move it.
const MIX: [(u32, usize); 3] = [(5, 14), (20, 5), (80, 1)];

const CONNECTIONS: usize = 8;

/// The server forgets requests after 50 seconds, and the client does not.
const LONGEST_RUN: Duration = Duration::from_secs(40);

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let artifact = bench.guests.load()?;
    let mut table = Table::new("Latency as the server and a client see it, on known sleeps");
    for backend in Backends::discover(bench)?.chosen_or_default() {
        bench.progress(format_args!("percentiles, {backend}"));
        let berth = Berth::start(bench, BerthOptions::one_core(bench, &backend))?;
        let function = berth.deploy("tenant", 1, &artifact)?;
        let targets: Vec<_> = sleeps().map(|ms| Route::Sleep { ms }.target(&function)).collect();
        let clients = Clients::connect_mixed(&targets, CONNECTIONS)?;
        let client = clients.run_for(bench.duration_or(10).min(LONGEST_RUN))?;
        // The server records a request just after it has answered.
        sleep(Duration::from_millis(200));
        let server = berth.admin.stats("tenant")?;

        for (name, per_mille, server_ms) in [
            ("p50", 500, server.p50_ms),
            ("p90", 900, server.p90_ms),
            ("p99", 990, server.p99_ms),
            ("p99.9", 999, server.p999_ms),
            ("max", 1000, server.max_ms),
        ] {
            let client_ms = client.latency_ms(per_mille as f64 / 1e3);
            let row = Row::default()
                .text("backend", &backend)
                .text("percentile", name)
                .count("sleep_ms", sleep_at(per_mille))
                .number("server_ms", server_ms)
                .number("client_ms", client_ms)
                .number("ratio", server_ms / client_ms);
            table.push(row);
        }
        table.note(format!(
            "{backend}: the server counted {} requests; the client, {} right and {} not.",
            server.requests,
            client.ok,
            client.refused + client.errors + client.unanswered
        ));
    }
    Ok(vec![table])
}

/// One turn of the mix, shortest first.
fn sleeps() -> impl Iterator<Item = u32> {
    MIX.into_iter().flat_map(|(ms, count)| repeat_n(ms, count))
}

/// The sleep that this many requests in a thousand do not exceed.
fn sleep_at(per_mille: usize) -> u32 {
    let rank = (sleeps().count() * per_mille).div_ceil(1000);
    sleeps().take(rank).last().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_main_percentiles_fall_in_different_groups() {
        assert_eq!([500, 900, 990, 1000].map(sleep_at), [5, 20, 80, 80]);
    }
}
