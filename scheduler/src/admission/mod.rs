//! Decides whether a request gets in, waits for room, or is refused.
//!
//! A tenant's own limits refuse at once. The server's slots and memory are waited for, in a bounded
//! queue whose lock is taken only while someone waits. The caller keeps the deadline, by dropping
//! the [`Permit`].

mod budget;
mod permit;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;

use self::budget::{Budget, add_within};
pub use self::permit::Permit;
use crate::Tenant;

/// What the whole server has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capacity {
    /// Slots.
    pub slots: usize,
    /// Memory for sandboxes.
    pub memory_bytes: usize,
    /// Places for requests that wait for either.
    pub queue: usize,
}

/// How much of the [`Capacity`] is in use.
pub type Usage = Capacity;

/// What one request needs in order to start.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// Slots.
    pub slots: usize,
    /// Memory.
    pub memory_bytes: usize,
    /// Whether a request that has its slots is waiting for this one. It then goes before its tenant's
    /// other waiters, which would take the room only to wait in their turn.
    pub awaited: bool,
}

/// The limit that refused a request, or its guest's growth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    /// The function's concurrency.
    FunctionConcurrency,
    /// The tenant's concurrency.
    TenantConcurrency,
    /// The tenant's request rate.
    TenantRate,
    /// The tenant's memory.
    TenantMemory,
    /// The server's memory, or this tenant's part of it.
    ServerMemory,
    /// The queue, or this tenant's part of it.
    QueueFull,
}

/// Counts one function's requests, across its versions.
#[derive(Debug, Default)]
pub struct InFlight(AtomicUsize);

/// The gate in front of the scheduler.
pub struct Admission {
    slots: Budget,
    memory: Budget,
    places: Budget,
    /// By tenant id, those that are awaited and then the rest, each oldest first. No list is empty.
    waiters: Mutex<BTreeMap<u64, VecDeque<Arc<Waiter>>>>,
}

struct Waiter {
    tenant: Arc<Tenant>,
    demand: Demand,
    /// Changes only under the lock of `waiters`.
    seated: AtomicBool,
    waker: Mutex<Option<Waker>>,
}

impl Admission {
    /// A gate that has admitted nobody yet.
    pub fn new(capacity: Capacity) -> Arc<Self> {
        Arc::new(Self {
            slots: Budget::new(capacity.slots),
            memory: Budget::new(capacity.memory_bytes),
            places: Budget::new(capacity.queue),
            waiters: Mutex::default(),
        })
    }

    /// What is in use now.
    pub fn usage(&self) -> Usage {
        Usage {
            slots: self.slots.used(),
            memory_bytes: self.memory.used(),
            queue: self.places.used(),
        }
    }

    /// Admits a request to a function that allows `concurrency` at once. It may start when
    /// [`Permit::poll_seated`] says so.
    pub fn admit(
        self: &Arc<Self>,
        tenant: &Arc<Tenant>,
        (function, concurrency): (&Arc<InFlight>, usize),
        demand: Demand,
        now: Duration,
    ) -> Result<Permit, Denial> {
        if !add_within(&function.0, 1, concurrency) {
            return Err(Denial::FunctionConcurrency);
        }
        if !add_within(&tenant.requests, 1, tenant.max_requests.load(Relaxed)) {
            function.0.fetch_sub(1, SeqCst);
            return Err(Denial::TenantConcurrency);
        }
        // From here on, dropping the permit undoes what has been counted.
        let mut permit = Permit::new(self.clone(), tenant.clone(), function.clone(), demand);
        if !tenant.pace(now) {
            return Err(Denial::TenantRate);
        }
        permit.take_seat()?;
        Ok(permit)
    }

    fn seat(&self, tenant: &Tenant, demand: Demand) -> Result<(), Denial> {
        self.take_memory(tenant, demand.memory_bytes)?;
        if !self.slots.take_into(&tenant.slots, demand.slots) {
            self.memory.give_back(&tenant.memory, demand.memory_bytes);
            return Err(Denial::QueueFull);
        }
        Ok(())
    }

    fn take_memory(&self, tenant: &Tenant, bytes: usize) -> Result<(), Denial> {
        if !add_within(&tenant.memory, bytes, tenant.max_memory.load(Relaxed)) {
            return Err(Denial::TenantMemory);
        }
        if !self.memory.take(tenant.memory.load(SeqCst) - bytes, bytes) {
            tenant.memory.fetch_sub(bytes, SeqCst);
            return Err(Denial::ServerMemory);
        }
        Ok(())
    }

    fn enqueue(&self, tenant: &Arc<Tenant>, demand: Demand) -> Result<Arc<Waiter>, Denial> {
        if !self.places.take_into(&tenant.waiting, 1) {
            return Err(Denial::QueueFull);
        }
        let waiter = Arc::new(Waiter {
            tenant: tenant.clone(),
            demand,
            seated: false.into(),
            waker: Mutex::default(),
        });
        let mut waiters = self.waiters.lock();
        let list = waiters.entry(tenant.id).or_default();
        let place = if demand.awaited {
            list.partition_point(|other| other.demand.awaited)
        } else {
            list.len()
        };
        list.insert(place, waiter.clone());
        drop(waiters);
        // Room may have been made before anyone could see this waiter.
        self.dispatch();
        Ok(waiter)
    }

    /// Takes `waiter` out of the queue, and says whether it had been seated first.
    fn withdraw(&self, waiter: &Arc<Waiter>) -> bool {
        if waiter.seated.load(SeqCst) {
            return true;
        }
        let mut waiters = self.waiters.lock();
        if waiter.seated.load(SeqCst) {
            return true;
        }
        if let Some(list) = waiters.get_mut(&waiter.tenant.id) {
            list.retain(|other| !Arc::ptr_eq(other, waiter));
        }
        waiters.retain(|_, list| !list.is_empty());
        self.places.give_back(&waiter.tenant.waiting, 1);
        false
    }

    /// Seats every waiter that fits, from the tenant that holds the fewest slots up.
    fn dispatch(&self) {
        if self.places.used() == 0 {
            return;
        }
        let mut waiters = self.waiters.lock();
        let mut lists: Vec<_> = waiters.values_mut().collect();
        lists
            .sort_by_cached_key(|list| list.front().map(|waiter| waiter.tenant.slots.load(SeqCst)));
        while !lists.is_empty() {
            lists.retain_mut(|list| {
                let fits =
                    |waiter: &mut Arc<Waiter>| self.seat(&waiter.tenant, waiter.demand).is_ok();
                let Some(waiter) = list.pop_front_if(fits) else { return false };
                self.places.give_back(&waiter.tenant.waiting, 1);
                waiter.seated.store(true, SeqCst);
                if let Some(waker) = waiter.waker.lock().take() {
                    waker.wake();
                }
                true
            });
        }
        waiters.retain(|_, list| !list.is_empty());
    }
}
