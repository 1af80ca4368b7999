//! One worker's runnable tasks, by tenant.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::lanes::Lanes;
use super::{Policy, Reason, Task};
use crate::Tenant;

pub(super) struct Queue<J> {
    policy: Policy,
    /// By tenant id. None is empty.
    tenants: BTreeMap<u64, (Arc<Tenant>, Lanes<J>)>,
    /// Each of them as (virtual time, id). A time may be out of date, but is never too high.
    order: BTreeSet<(u64, u64)>,
    len: usize,
    /// Whether the last comparison found a tenant on another worker that was behind all those here.
    pub lagging_elsewhere: bool,
}

impl<J> Queue<J> {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            tenants: BTreeMap::new(),
            order: BTreeSet::new(),
            len: 0,
            lagging_elsewhere: false,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The tenant with the least virtual time.
    pub fn best(&mut self) -> Option<&Tenant> {
        // Bounded, since other workers keep charging these tenants.
        for _ in 1..self.order.len() {
            let &(recorded, id) = self.order.first()?;
            let current = self.tenants[&id].0.virtual_time();
            if current == recorded {
                break;
            }
            self.order.pop_first();
            self.order.insert((current, id));
        }
        self.order.first().map(|(_, id)| &*self.tenants[id].0)
    }

    /// The best tenant's virtual time after one more slice. A smaller lag is not worth a move.
    pub fn offer(&mut self) -> u64 {
        let slice = self.policy.slice;
        self.best()
            .map_or(u64::MAX, |tenant| tenant.virtual_time().saturating_add(tenant.weigh(slice)))
    }

    pub fn push(&mut self, task: Task<J>, reason: Reason) {
        let policy = self.policy;
        self.make_room(&task.tenant).push(task, reason, &policy);
    }

    pub fn adopt(&mut self, task: Task<J>) {
        self.make_room(&task.tenant).adopt(task);
    }

    fn make_room(&mut self, tenant: &Arc<Tenant>) -> &mut Lanes<J> {
        self.len += 1;
        let entry = self.tenants.entry(tenant.id).or_insert_with(|| {
            self.order.insert((tenant.virtual_time(), tenant.id));
            (tenant.clone(), Lanes::new())
        });
        &mut entry.1
    }

    pub fn pop(&mut self, now: Duration) -> Option<Task<J>> {
        let id = self.best()?.id;
        let (_, lanes) = self.tenants.get_mut(&id)?;
        let task = lanes.pop(now, &self.policy)?;
        self.len -= 1;
        if lanes.is_empty() {
            self.tenants.remove(&id);
            self.order.pop_first();
        }
        Some(task)
    }

    pub fn has_fresh(&mut self, tenant: &Tenant) -> bool {
        self.best().is_some_and(|best| best.id == tenant.id)
            && self.tenants[&tenant.id].1.fresh_is_next()
    }

    /// Whether any task here could be due before a running one of `tenant` has had several slices.
    pub fn contests(&self, tenant: &Tenant, is_fresh: bool) -> bool {
        match self.tenants.get(&tenant.id) {
            Some((_, own)) => self.tenants.len() > 1 || own.contests(is_fresh),
            None => !self.tenants.is_empty(),
        }
    }

    pub fn charge(&mut self, task: &Task<J>, cpu: Duration) {
        if let Some((_, lanes)) = self.tenants.get_mut(&task.tenant.id) {
            lanes.charge(task, cpu);
        }
    }

    pub fn hurry(&mut self, tenant: &Tenant, is_it: impl Fn(&J) -> bool) -> bool {
        self.tenants.get_mut(&tenant.id).is_some_and(|(_, lanes)| lanes.hurry(is_it))
    }
}
