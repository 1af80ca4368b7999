//! A hello's latency while another tenant deploys Python, on the same core.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use crate::bench::Bench;
use crate::guests::{Workload, novel};
use crate::load::{Tally, at_fixed_rate};
use crate::results::{Row, Table};
use crate::servers::{Backends, Berth, BerthOptions};

const RATE: f64 = 1000.0;
const STRETCH: Duration = Duration::from_millis(500);

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let (python, quiet) =
        (Workload::PYTHON.required(bench)?.bytes()?, Workload::HELLO.required(bench)?);
    let mut table = Table::new("A hello's latency beside a Python deploy, all on one core");
    for backend in Backends::discover(bench)?.chosen_or_default() {
        let berth = Berth::start(bench, BerthOptions::one_core(bench, &backend))?;
        let hello = berth.deploy("quiet", 1, quiet.artifact()?)?.call(&quiet.call);
        berth.admin.create_tenant("deployer", 1)?;
        let mut watch = |beside: &str, goes_on: &dyn Fn(Duration) -> bool| -> Result<()> {
            bench.progress(format_args!("deploy, {backend}: beside {beside}"));
            let (began, mut all, mut worst) = (Instant::now(), Tally::default(), 0.0_f64);
            while goes_on(began.elapsed()) {
                let tally = at_fixed_rate(&hello, RATE, STRETCH)?.tally;
                worst = worst.max(tally.latency_ms(0.99));
                all.absorb(tally);
            }
            let row = Row::default().text("backend", &backend).text("beside", beside);
            let mut row =
                row.number("seconds", began.elapsed().as_secs_f64()).count("hellos", all.ok);
            for (name, quantile) in
                [("p50_ms", 0.5), ("p99_ms", 0.99), ("p999_ms", 0.999), ("max_ms", 1.0)]
            {
                row = row.number(name, all.latency_ms(quantile));
            }
            table.push(
                row.number("worst_p99_ms", worst)
                    .count("errors", all.errors + all.refused + all.unanswered),
            );
            Ok(())
        };
        watch("nothing", &|elapsed| elapsed < bench.duration_or(5))?;

        // New to the cache, and deleted from it with its function.
        let artifact = novel(&python);
        let admin = &berth.admin;
        std::thread::scope(|scope| {
            let deploy = scope.spawn(|| {
                admin
                    .deploy("deployer", "python", &artifact)
                    .and_then(|()| admin.delete("deployer", "python"))
            });
            watch("a deploy", &|_| !deploy.is_finished())?;
            deploy.join().map_err(|_| anyhow!("the deploy panicked"))?
        })?;
    }
    table.note(format!("Open loop at {RATE} a second."));
    table.note("It covers the upload, compiling, loading and deletion. worst_p99_ms is that of the worst half second.");
    Ok(vec![table])
}
