//! A bad day on purpose: tenants on every backend run good and bad functions while all about them changes.
//!
//! ```text
//! owners  ── deploy, roll back, delete ──▶ the server ◀── visits, some of which hang up ──  clients
//!    └──▶ each tenant's history: all that it may be answering with ──▶ the check of every answer ◀──┘
//! ```

mod changes;
mod client;
mod history;
mod levels;
mod marker;
mod tenant;
mod visits;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use self::changes::Owner;
use self::client::Client;
use self::levels::Levels;
use self::tenant::Tenant;
use super::threads::at_once;
use crate::bench::Bench;
use crate::results::{Row, Table};
use crate::servers::{Backends, Berth, BerthOptions};

/// Idle things go sooner than by default, so that the end need not wait for them. No request is shed for
/// waiting, so that every one has a right answer.
const SETTINGS: &[(&str, &str)] = &[
    ("BERTH_POOL_IDLE_MS", "2000"),
    ("BERTH_PROCESSES_IDLE_MS", "2000"),
    ("BERTH_SCHEDULER_QUEUE_MS", "60000"),
    ("BERTH_LOG_LEVEL", "error"),
];
const OWNERS: usize = 2;
const CHANGE_PAUSE: Duration = Duration::from_millis(200);

/// How often each thing was done, by its group and its name.
type Counts = BTreeMap<(&'static str, String), u64>;

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let (duration, seed) = (bench.duration_or(30 * 60), bench.args.seed);
    let length = humantime::format_duration(duration);
    let mut done = Table::new(format!("A soak of {length}, with the seed {seed}"));
    let backends = Backends::discover(bench)?.noted_in(&mut done).chosen_or_all_with_native();
    let tenants = Tenant::all(bench, backends)?;
    let options = BerthOptions { cores: bench.cores.all(), backend: None, settings: SETTINGS };
    let berth = Berth::start(bench, options)?;
    berth.admin.delete("default", "hello")?;
    let fresh = Levels::read(&berth)?;

    // The starting levels are those of a server that has done everything once, and so has its threads and buffers.
    let day = Day { bench, berth: &berth, tenants: &tenants };
    day.live("warming up", duration / 20, !seed)?;
    let start = Levels::at_rest(&berth, None)?;
    let counts = day.live("soaking", duration, seed)?;
    bench.progress("soak: waiting for the server to come to rest");
    let end = Levels::at_rest(&berth, Some(&start))?;
    berth.server.check_health()?;

    for ((group, name), count) in counts {
        done.push(Row::default().text("group", group).text("what", name).count("times", count));
    }
    done.note(format!(
        "Every answer was right, and none of the {} tenants saw another's marker. Anything else ends the run.",
        tenants.len()
    ));
    Ok(vec![done, levels::compare(&fresh, &start, &end)?])
}

struct Day<'a> {
    bench: &'a Bench<'a>,
    berth: &'a Berth,
    tenants: &'a [Tenant],
}

impl Day<'_> {
    /// Makes the tenants, has owners and clients at work for `duration`, and deletes the tenants again.
    fn live(&self, phase: &str, duration: Duration, seed: u64) -> Result<Counts> {
        let Self { bench, berth, tenants } = self;
        let lived = || {
            bench.progress(format_args!("soak: deploying for {} tenants", tenants.len()));
            let shares = tenants.chunks(tenants.len().div_ceil(OWNERS));
            let mut owners = at_once(shares, |share| {
                share.iter().map(|tenant| Owner::create(&berth.admin, tenant)).collect()
            })?;
            bench.progress(format_args!(
                "soak: {phase} for {}",
                humantime::format_duration(duration)
            ));
            let counts = self.work(&mut owners, Instant::now() + duration, seed)?;
            owners.iter_mut().flatten().try_for_each(Owner::delete).map(|()| counts)
        };
        // A crash is the cause of whatever else went wrong.
        lived().or_else(|error| {
            berth.server.check_health().context(format!("{error:#}")).and(Err(error))
        })
    }

    fn work(&self, owners: &mut [Vec<Owner<'_>>], end: Instant, seed: u64) -> Result<Counts> {
        let clients = (0..self.bench.args.connections.unwrap_or(8)).map(|_| None);
        let mut seeds = StdRng::seed_from_u64(seed);
        let parts = owners.iter_mut().map(Some).chain(clients);
        let parts = parts.map(|owners| (owners, StdRng::from_rng(&mut seeds)));
        let has_failed = AtomicBool::new(false);
        let all = at_once(parts, |(mut owners, mut random)| {
            let (client, mut counts) =
                (Client::new(self.berth.server.root.address()), Counts::new());
            let mut count =
                |group, name: &str| *counts.entry((group, name.into())).or_default() += 1;
            let mut step = || -> Result<()> {
                if let Some(owners) = &mut owners {
                    let chosen = random.random_range(..owners.len());
                    count("change", owners[chosen].change(&mut random)?);
                    std::thread::sleep(CHANGE_PAUSE);
                } else {
                    let tenant = &self.tenants[random.random_range(..self.tenants.len())];
                    count("request", visits::visit(&client, tenant, &mut random)?);
                    count("backend", &tenant.backend);
                }
                Ok(())
            };
            loop {
                step().inspect_err(|_| has_failed.store(true, Relaxed))?;
                if Instant::now() >= end || has_failed.load(Relaxed) {
                    return Ok(counts);
                }
            }
        })?;
        let mut total = Counts::new();
        all.into_iter().flatten().for_each(|(key, count)| *total.entry(key).or_default() += count);
        Ok(total)
    }
}
