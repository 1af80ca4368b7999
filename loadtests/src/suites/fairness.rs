//! How CPU is shared: between two weighted tenants, and between two workers.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::guests::Route;
use crate::load::{Clients, Crowd, Endpoint, Tally};
use crate::results::{Row, Samples, Table};
use crate::servers::{Backends, Berth, BerthOptions};

const HEAVY_WEIGHT: u32 = 3;

/// The requests that the heavy and the light tenant keep in progress.
const REQUEST_COUNTS: [[usize; 2]; 3] = [[8, 8], [2, 64], [64, 2]];

/// Enough for the server to notice a connection opening or closing, and to record what has ended.
const SETTLE: Duration = Duration::from_millis(50);

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let artifact = bench.guests.load()?;
    let mut shares = Table::new("CPU shares of two busy tenants weighted 3:1");
    let mut spreading = Table::new("Two long requests that arrive on one of two workers");
    for backend in Backends::discover(bench)?.chosen_or_default() {
        for workers in 1..=bench.cores.count().min(2) {
            let cores = bench.cores.server(workers);
            let options = BerthOptions { cores, backend: Some(&backend), settings: &[] };
            let berth = Berth::start(bench, options)?;
            let heavy = berth.deploy("heavy", HEAVY_WEIGHT, &artifact)?;
            let light = berth.deploy("light", 1, &artifact)?;
            berth.raise_limits("heavy")?;
            berth.raise_limits("light")?;
            let rivals = Rivals { bench, berth, heavy, light };

            let short = Route::computing_for(Duration::from_millis(5), &rivals.heavy)?;
            let row = || Row::default().text("backend", &backend).count("workers", workers);
            for (length, route) in [("5 ms", short), ("endless", Route::Spin)] {
                for counts in REQUEST_COUNTS {
                    let requests = format!("{}:{}", counts[0], counts[1]);
                    bench
                        .progress(format_args!("fairness, workers {workers}: {requests} {length}"));
                    let row = row().text("length", length).text("requests", requests);
                    shares.push(rivals.share(row, route, counts)?);
                }
            }
            if workers == 2 {
                bench.progress("fairness: two long requests");
                spreading.push(rivals.spread(row())?);
            }
        }
    }
    shares.note("cores_used is the CPU time charged to both tenants, per second.");
    shares.note("A tenant of a few short requests idles while its client turns an answer round.");
    match bench.cores.count() {
        1 => spreading.note("Left out, since it needs two cores."),
        2 => shares.note("With only two cores, the load shares one with the second worker."),
        _ => {}
    }
    Ok(vec![shares, spreading])
}

/// A server with two tenants, named `heavy` and `light`.
struct Rivals<'a> {
    bench: &'a Bench<'a>,
    berth: Berth,
    heavy: Endpoint,
    light: Endpoint,
}

impl Rivals<'_> {
    /// A request's CPU time is recorded when it ends. So both tenants start from rest and hang up
    /// together: nothing goes uncounted, and neither has the server to itself for a while.
    fn share(&self, row: Row, route: Route, counts: [usize; 2]) -> Result<Row> {
        let (mut ratio, mut cores_used) = (Samples::default(), Samples::default());
        let mut tally = Tally::default();
        for _ in 0..self.bench.rounds_or(3) {
            let before = self.cpu_at_rest()?;
            let heavy = Clients::connect(&route.target(&self.heavy), counts[0])?;
            let light = Clients::connect(&route.target(&self.light), counts[1])?;
            let start = Instant::now();
            let crowds = [heavy.keep_busy(), light.keep_busy()];
            sleep(self.bench.duration_or(3));
            tally.absorb(Crowd::hang_up_together(crowds)?);
            let seconds = start.elapsed().as_secs_f64();
            let after = self.cpu_at_rest()?;
            let [heavy, light] = [after[0] - before[0], after[1] - before[1]];
            ratio.push(heavy / light);
            cores_used.push((heavy + light) / seconds);
        }
        let off = (ratio.median() / f64::from(HEAVY_WEIGHT) - 1.0) * 100.0;
        Ok(row
            .median("cpu_ratio", ratio.clone())
            .number("off_percent", off)
            .number("spread_percent", ratio.spread_percent())
            .median("cores_used", cores_used)
            .count("refused", tally.refused)
            .count("errors", tally.errors))
    }

    /// The CPU seconds of both tenants, once no request is left.
    fn cpu_at_rest(&self) -> Result<[f64; 2]> {
        let deadline = Instant::now() + Duration::from_secs(10);
        while self.berth.admin.metrics()?.busy_slots() > 0 {
            ensure!(Instant::now() < deadline, "requests still run after their clients hung up");
            sleep(SETTLE);
        }
        sleep(SETTLE);
        let metrics = self.berth.admin.metrics()?;
        Ok(["heavy", "light"].map(|tenant| metrics.cpu_seconds(tenant)))
    }

    /// Times one long request alone, and two at once.
    fn spread(&self, row: Row) -> Result<Row> {
        let long = Route::computing_for(Duration::from_millis(500), &self.heavy)?;
        let connect = || {
            sleep(SETTLE);
            Clients::connect(&long.target(&self.heavy), 1)
        };
        let (mut one, mut two) = (Samples::default(), Samples::default());
        for _ in 0..self.bench.rounds_or(5) {
            one.push(connect()?.time_one_each()?.as_secs_f64() * 1e3);
            // A new connection goes to the worker with the fewest, so an idle one in between
            // sends the other two to the same worker.
            let (first, _idle, second) = (connect()?, connect()?, connect()?);
            two.push(first.and(second).time_one_each()?.as_secs_f64() * 1e3);
        }
        let ratio = two.median() / one.median();
        Ok(row.median("one_ms", one).median("two_ms", two).number("ratio", ratio))
    }
}
