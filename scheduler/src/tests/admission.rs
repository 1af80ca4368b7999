//! The bounds that admission keeps.

use std::sync::Arc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::{Admission, Capacity, Demand, Denial, Permit, Quota, Tenant};

const ONE: Demand = Demand { slots: 1, memory_bytes: 10, awaited: false };
const ROOMY: Capacity = Capacity { slots: 1000, memory_bytes: 100_000, queue: 0 };

fn tenant(quota: Quota) -> Arc<Tenant> {
    Arc::new(Tenant::new(quota))
}

fn admit(admission: &Arc<Admission>, tenant: &Arc<Tenant>, now_ms: u64) -> Result<Permit, Denial> {
    admission.admit(tenant, (&Arc::default(), 1), ONE, Duration::from_millis(now_ms))
}

#[test]
fn each_quota_refuses_by_name_and_recovers() {
    let admission = Admission::new(ROOMY);
    for (quota, denial) in [
        (Quota { concurrency: Some(2), ..Quota::default() }, Denial::TenantConcurrency),
        (Quota { memory_bytes: Some(25), ..Quota::default() }, Denial::TenantMemory),
        (Quota { requests_per_s: Some(2), ..Quota::default() }, Denial::TenantRate),
    ] {
        let tenant = tenant(quota);
        let held = [admit(&admission, &tenant, 0).unwrap(), admit(&admission, &tenant, 0).unwrap()];
        assert_eq!(admit(&admission, &tenant, 499).err(), Some(denial));
        drop(held);
        assert!(admit(&admission, &tenant, 500).is_ok());
    }
}

#[test]
fn greedy_tenants_always_leave_a_slot_for_one_more() {
    let admission = Admission::new(Capacity { slots: 256, ..ROOMY });
    let mut held = Vec::new();
    for expected in [192, 48, 12, 3, 1] {
        let greedy = tenant(Quota::default());
        let before = held.len();
        held.extend(std::iter::from_fn(|| admit(&admission, &greedy, 0).ok()));
        assert_eq!(held.len() - before, expected);
    }
}

#[test]
fn a_freed_slot_goes_to_the_waiting_tenant_that_holds_the_fewest() {
    let admission = Admission::new(Capacity { slots: 2, queue: 8, ..ROOMY });
    let tenants: Vec<_> = (0..3).map(|_| tenant(Quota::default())).collect();
    let [_first, second, again, newcomer] =
        [0, 1, 0, 2].map(|index| admit(&admission, &tenants[index], 0).unwrap());
    assert!(!again.is_seated() && !newcomer.is_seated());
    drop(second);
    assert!(!again.is_seated() && newcomer.is_seated());
}

#[test]
fn random_arrivals_growth_and_cancellation_stay_within_every_bound_and_leak_nothing() {
    for seed in 0..200 {
        let mut random = StdRng::seed_from_u64(seed);
        let capacity = Capacity {
            slots: random.random_range(3..30),
            memory_bytes: random.random_range(100..1000),
            queue: random.random_range(0..10),
        };
        let admission = Admission::new(capacity);
        let quota = Quota {
            concurrency: Some(random.random_range(1..30)),
            memory_bytes: Some(300),
            ..Quota::default()
        };
        let owners: Vec<_> =
            (0..3).map(|_| (tenant(quota), Arc::default(), random.random_range(1..30))).collect();
        let mut live: Vec<(usize, Demand, Permit)> = Vec::new();
        for _ in 0..300 {
            let (owner, pick) =
                (random.random_range(0..3), random.random_range(0..live.len().max(1)));
            let demand = Demand {
                awaited: random.random_bool(0.2),
                slots: random.random_range(1..=3),
                memory_bytes: random.random_range(0..60),
            };
            let (tenant, function, concurrency) = &owners[owner];
            match random.random_range(0..6) {
                0 | 1 if !live.is_empty() => drop(live.swap_remove(pick)),
                2 if live.get(pick).is_some_and(|(.., permit)| permit.is_seated()) => {
                    let (_, held, permit) = &mut live[pick];
                    held.memory_bytes +=
                        permit.grow(demand.memory_bytes).map_or(0, |()| demand.memory_bytes);
                }
                _ => {
                    let permit =
                        admission.admit(tenant, (function, *concurrency), demand, Duration::ZERO);
                    live.extend(permit.map(|permit| (owner, demand, permit)));
                }
            }

            let seated = || live.iter().filter(|(.., permit)| permit.is_seated());
            let usage = admission.usage();
            assert_eq!(usage.slots, seated().map(|(_, held, _)| held.slots).sum::<usize>());
            assert_eq!(
                usage.memory_bytes,
                seated().map(|(_, held, _)| held.memory_bytes).sum::<usize>()
            );
            assert_eq!(usage.queue, live.len() - seated().count());
            assert!(
                usage.slots <= capacity.slots
                    && usage.memory_bytes <= capacity.memory_bytes
                    && usage.queue <= capacity.queue
            );
            assert!(
                usage.queue == 0 || usage.slots > 0,
                "seed {seed}: a request waits on an empty server"
            );
            let requests = live.iter().filter(|(other, ..)| *other == owner).count();
            assert!(requests <= *concurrency && Some(requests) <= quota.concurrency);
            let memory: usize = seated()
                .filter(|(other, ..)| *other == owner)
                .map(|(_, held, _)| held.memory_bytes)
                .sum();
            assert!(Some(memory) <= quota.memory_bytes);
        }
        drop(live);
        let usage = admission.usage();
        assert_eq!((usage.slots, usage.memory_bytes, usage.queue), (0, 0, 0));
    }
}

#[test]
fn a_request_that_another_waits_for_passes_its_tenants_queue() {
    let (admission, tenant) =
        (Admission::new(Capacity { slots: 1, queue: 1000, ..ROOMY }), tenant(Quota::default()));
    let admit = |awaited| {
        admission
            .admit(&tenant, (&Arc::default(), 1), Demand { awaited, ..ONE }, Duration::ZERO)
            .unwrap()
    };
    let [running, earlier, first, second] = [false, false, true, true].map(admit);
    drop(running);
    assert_eq!([&first, &second, &earlier].map(Permit::is_seated), [true, false, false]);
    drop(first);
    assert_eq!([&second, &earlier].map(Permit::is_seated), [true, false]);
}
