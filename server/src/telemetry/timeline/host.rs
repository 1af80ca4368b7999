//! The part of a sample that only those who may see every tenant get: pools, queues and shares of the CPU.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_pool::Stats;
use berth_scheduler::Usage;
use serde::Serialize;
use utoipa::ToSchema;

use crate::name::Name;
use crate::telemetry::interval::Interval;
use crate::time::milliseconds;

const TENANTS_SHOWN: usize = 10;

/// The gauges and the pools' counters, at one moment.
#[derive(Clone, Default)]
pub struct Reading {
    pub usage: Usage,
    /// The sandboxes that wait for a core.
    pub runnable: usize,
    /// Of each available backend, always in the same order.
    pub pools: Vec<(&'static str, Stats)>,
}

/// Its four gauges are read once a second, and a longer step has the highest.
#[derive(Serialize, ToSchema)]
#[schema(as = HostSample)]
pub(super) struct Host {
    /// Requests that wait for a slot or for memory.
    queued: usize,
    /// Sandboxes that wait for a core.
    runnable: usize,
    /// Those that admitted requests hold, on all backends.
    slots: usize,
    memory_bytes: usize,
    pools: Vec<Pool>,
    /// The ten that took the most CPU time, in order.
    tenants: Vec<Share>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = PoolSample)]
struct Pool {
    backend: &'static str,
    /// At the interval's end.
    #[schema(inline)]
    slots: Slots,
    #[schema(inline)]
    resets: Resets,
    /// How many teardown batches there were of each size.
    batches: Vec<u64>,
}

#[derive(Serialize, ToSchema)]
struct Slots {
    busy: usize,
    warm: usize,
    dirty: usize,
    free: usize,
    retired: usize,
}

#[derive(Serialize, ToSchema)]
struct Resets {
    rewind: u64,
    copy: u64,
    teardown: u64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = TenantSample)]
struct Share {
    tenant: Name,
    cpu_ms: f64,
    requests: u64,
    errors: u64,
    preemptions: u64,
}

impl Host {
    /// `readings` were taken during the interval, the last at its end.
    pub fn new(before: &Reading, readings: &[Reading], interval: &Interval) -> Self {
        let highest = |gauge: fn(&Reading) -> usize| readings.iter().map(gauge).max().unwrap_or(0);
        let pools = readings.last().into_iter().flat_map(|last| last.pools.iter().enumerate());
        let pool = |(index, (backend, now)): (usize, &(&'static str, Stats))| {
            Pool::new(
                backend,
                &before.pools.get(index).map_or_else(Stats::default, |pool| pool.1),
                now,
            )
        };
        Self {
            queued: highest(|reading| reading.usage.queue),
            runnable: highest(|reading| reading.runnable),
            slots: highest(|reading| reading.usage.slots),
            memory_bytes: highest(|reading| reading.usage.memory_bytes),
            pools: pools.map(pool).collect(),
            tenants: largest_shares(interval),
        }
    }
}

impl Pool {
    fn new(backend: &'static str, before: &Stats, now: &Stats) -> Self {
        let Stats { busy, warm, dirty, free, retired, .. } = *now;
        let batches = now.batches.iter().zip(before.batches);
        Self {
            backend,
            slots: Slots { busy, warm, dirty, free, retired },
            resets: Resets {
                rewind: now.rewound.saturating_sub(before.rewound),
                copy: now.copied.saturating_sub(before.copied),
                teardown: now.torn_down.saturating_sub(before.torn_down),
            },
            batches: batches.map(|(now, before)| now.saturating_sub(before)).collect(),
        }
    }
}

fn largest_shares(interval: &Interval) -> Vec<Share> {
    let mut all = BTreeMap::<&Name, (Duration, u64, u64, u64)>::new();
    for row in interval.rows() {
        let Some(tenant) = &row.tenant else { continue };
        let (cpu, requests, errors, preemptions) = all.entry(&tenant.name).or_default();
        *cpu += row.tally.cpu;
        *requests += row.tally.latencies.count();
        *errors += row.tally.failed.iter().sum::<u64>();
        *preemptions += row.tally.preemptions;
    }
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|(_, totals)| std::cmp::Reverse(*totals));
    let share = |(tenant, (cpu, requests, errors, preemptions)): (&Name, _)| Share {
        tenant: tenant.clone(),
        cpu_ms: milliseconds(cpu),
        requests,
        errors,
        preemptions,
    };
    all.truncate(TENANTS_SHOWN);
    all.iter().copied().map(share).collect()
}
