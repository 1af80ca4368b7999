//! What each tenant's requests have done on each backend since the timeline last asked.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_sandbox::ErrorKind;

use super::recorder::Phases;
use super::series::TenantSeries;
use super::window::Latencies;

#[derive(Default)]
pub(super) struct Tally {
    pub latencies: Latencies,
    pub failed: [u64; ErrorKind::ALL.len()],
    pub sandboxes: u64,
    pub phases: [Duration; Phases::NAMES.len()],
    pub cpu: Duration,
    pub preemptions: u64,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.latencies.add(&other.latencies);
        self.failed.iter_mut().zip(other.failed).for_each(|(total, count)| *total += count);
        self.sandboxes += other.sandboxes;
        self.phases.iter_mut().zip(other.phases).for_each(|(total, time)| *total += time);
        self.cpu += other.cpu;
        self.preemptions += other.preemptions;
    }
}

/// One tally of an interval. Requests that reached no function have no tenant.
pub(super) struct Row {
    pub tenant: Option<TenantSeries>,
    /// A position among a shard's backends.
    pub backend: usize,
    pub tally: Tally,
}

#[derive(Default)]
pub(super) struct Interval(BTreeMap<(Option<u64>, usize), Row>);

impl Interval {
    pub fn tally(&mut self, tenant: Option<&TenantSeries>, backend: usize) -> &mut Tally {
        let row = self.0.entry((tenant.map(|tenant| tenant.serial), backend));
        let new = || Row { tenant: tenant.cloned(), backend, tally: Tally::default() };
        &mut row.or_insert_with(new).tally
    }

    pub fn add(&mut self, other: &Self) {
        other.rows().for_each(|row| self.tally(row.tenant.as_ref(), row.backend).add(&row.tally));
    }

    /// In the order of their tenants' serials, and then of their backends.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.0.values()
    }
}
