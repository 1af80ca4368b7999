//! Latency against load, and the highest rate at which the p99 stays within a bound.

use std::time::Duration;

use anyhow::Result;

use super::field::{CEILING, Field};
use super::throughput::{Contender, Load};
use crate::bench::Bench;
use crate::guests::{Subject, Workload};
use crate::load::Wrk;
use crate::results::{Plot, Point, Row, Table};

/// The rates that are tried first, as shares of what a closed loop reaches.
const SHARES: [f64; 7] = [0.1, 0.3, 0.5, 0.7, 0.85, 1.0, 1.2];
/// How often the gap above the best of those is then halved.
const HALVINGS: usize = 2;

/// A slow function's run is stretched towards this many requests, so that it has a p99 at all.
const ENOUGH_REQUESTS: f64 = 100.0;
const LONGEST_STRETCH: Duration = Duration::from_secs(10);

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let (wrk, bound_ms) = (Wrk::find(bench)?, bench.args.p99.as_secs_f64() * 1e3);
    let mut table = Table::new(format!(
        "The highest rate with a p99 of at most {bound_ms} ms, in an open loop"
    ));
    let subjects = Subject::chosen(bench, &[Workload::HELLO], &mut table)?;
    let field = Field::discover(bench, &mut table)?;
    for subject in &subjects {
        let mut curves = Vec::new();
        // The client is slower than hyper alone, so that curve would be the client's.
        for contender in
            field.start(subject, &mut table)?.iter().filter(|contender| contender.name != CEILING)
        {
            bench.progress(format_args!("sweep, {}: {}", subject.name, contender.name));
            let capacity =
                contender.warm_up(&Load::Closed(&wrk, subject.connections))?.0.throughput;
            let points = search(capacity, bound_ms, |rate| try_rate(bench, contender, rate))?;
            let best = points.iter().rfind(|point| meets(point, bound_ms));
            let figure = |pick: fn(&Point) -> f64| best.map_or(f64::NAN, pick);
            let row =
                Row::default().text("workload", &subject.name).text("server", &contender.name);
            let row = row
                .number("closed_loop_per_s", capacity)
                .number("highest_per_s", figure(|best| best.rate));
            let row = row
                .number("p50_ms", figure(|best| best.p50_ms))
                .number("p99_ms", figure(|best| best.p99_ms));
            table.push(row.text("isolates", contender.isolates));
            curves.push((contender.name.clone(), points));
        }
        table.plot(Plot::Load {
            title: format!("{}, p99 against load", subject.name),
            bound_ms,
            curves,
        });
    }
    table.note("Latency counts from when a request was due. A rate with any refusal or error does not qualify.");
    table.note("Each rate is tried once, from a tenth of the closed loop's up. If none qualifies, raise --p99.");
    Ok(vec![table])
}

fn try_rate(bench: &Bench, contender: &Contender, rate: f64) -> Result<Point> {
    let stretched = Duration::from_secs_f64(ENOUGH_REQUESTS / rate).min(LONGEST_STRETCH);
    let tally = contender.send(&Load::Open(rate), bench.duration_or(1).max(stretched))?.tally;
    let failed = tally.refused + tally.errors + tally.unanswered;
    Ok(Point { rate, p50_ms: tally.latency_ms(0.5), p99_ms: tally.latency_ms(0.99), failed })
}

fn meets(point: &Point, bound_ms: f64) -> bool {
    point.failed == 0 && point.p99_ms <= bound_ms
}

/// Every point that it tried, in order of rate. One miss may be a stray stall, so it takes two to stop.
fn search(
    capacity: f64,
    bound_ms: f64,
    mut try_rate: impl FnMut(f64) -> Result<Point>,
) -> Result<Vec<Point>> {
    let mut points: Vec<Point> = Vec::new();
    for share in SHARES {
        if points
            .last_chunk::<2>()
            .is_some_and(|last| !last.iter().any(|point| meets(point, bound_ms)))
        {
            break;
        }
        points.push(try_rate(capacity * share)?);
    }
    for _ in 0..HALVINGS {
        let best = points.iter().rposition(|point| meets(point, bound_ms));
        let Some(best) = best.filter(|best| best + 1 < points.len()) else { break };
        points.insert(best + 1, try_rate(points[best].rate.midpoint(points[best + 1].rate))?);
    }
    Ok(points)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_closes_in_on_the_limit_past_a_stray_miss_and_counts_refusals_as_misses() {
        let server = |rate: f64| {
            let p99_ms = if rate == 300.0 { 50.0 } else { 1.0 };
            Ok(Point { rate, p50_ms: 1.0, p99_ms, failed: u64::from(rate > 660.0) })
        };
        let points = search(1000.0, 5.0, server).unwrap();
        let rates: Vec<_> = points.iter().map(|point| point.rate.round()).collect();
        assert_eq!(rates, [100.0, 300.0, 500.0, 600.0, 650.0, 700.0, 850.0]);
        assert_eq!(points.iter().rposition(|point| meets(point, 5.0)), Some(4));
    }
}
