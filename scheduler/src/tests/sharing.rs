//! What tenants and requests can count on, over many random workloads.

use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;

use super::simulation::{FOREVER, POLICY, SLICE, World};
use crate::{Forecast, Quota, Reason, Scheduler, Task, Tenant};

const NONE: Duration = Duration::ZERO;
const HELLO: Duration = Duration::from_micros(60);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Adds a tenant that has enough requests to keep every worker busy, all arriving on one of them.
fn busy_tenant(world: &mut World, workers: usize, weight: u32) -> usize {
    let tenant = world.tenant(weight);
    let cost =
        [Duration::from_micros(300), ms(2), ms(20), FOREVER][world.random.random_range(0..4)];
    let (worker, count) =
        (world.random.random_range(0..workers), world.random.random_range(3 * workers..40));
    world.clients(tenant, worker, count, cost, NONE);
    tenant
}

#[test]
fn busy_tenants_get_cpu_by_weight_and_no_worker_idles() {
    for (seed, workers) in (0..90).zip([1, 2, 4].into_iter().cycle()) {
        let mut world = World::new(seed, workers);
        let weights: Vec<u32> =
            (0..world.random.random_range(2..5)).map(|_| world.random.random_range(1..8)).collect();
        weights.iter().for_each(|&weight| _ = busy_tenant(&mut world, workers, weight));
        world.run(ms(50));
        world.start_measuring();
        world.run(ms(700));
        let per_weight = 0.7 * workers as f64 / f64::from(weights.iter().sum::<u32>());
        for (tenant, &weight) in weights.iter().enumerate() {
            let share = world.cpu_of(tenant) / (per_weight * f64::from(weight));
            assert!(
                (0.95..1.05).contains(&share),
                "seed {seed}: tenant {tenant} of {weights:?} got {share} of its share"
            );
        }
        assert_eq!(world.idle, NONE, "seed {seed}");
    }
}

#[test]
fn a_short_request_waits_about_a_slice_beside_another_tenant_or_its_own() {
    for seed in 0..24 {
        let mut world = World::new(seed, 1 + seed as usize % 2);
        let hog = world.tenant(1);
        let count = world.random.random_range(1..=200);
        world.clients(hog, 0, count, FOREVER, NONE);
        world.run(ms(250));
        let tenant = if seed % 4 < 2 { world.tenant(1) } else { hog };
        let pause = Duration::from_micros(world.random.random_range(100..3000));
        let hello = world.clients(tenant, 0, 1, HELLO, pause);
        world.run(ms(200));
        let hello = &world.clients[hello];
        assert!(
            hello.answered > 40 && hello.slowest <= 3 * SLICE,
            "seed {seed}: {:?}",
            hello.slowest
        );
    }
}

#[test]
fn a_burst_of_new_requests_does_not_delay_another_tenant() {
    let mut world = World::new(0, 1);
    let (bursty, quiet) = (world.tenant(1), world.tenant(1));
    let hello = world.clients(quiet, 0, 1, HELLO, ms(1));
    world.clients(bursty, 0, 200, SLICE * 9 / 10, ms(100));
    world.run(ms(400));
    assert!(world.clients[hello].slowest <= 2 * SLICE, "{:?}", world.clients[hello].slowest);
}

#[test]
fn nobody_starves() {
    for seed in 0..12 {
        let mut world = World::new(seed, 1);
        let (heavy, light) = (world.tenant(100), world.tenant(1));
        let count = world.random.random_range(10..50);
        world.clients(heavy, 0, count, HELLO, NONE);
        let own = world.clients(heavy, 0, 1, ms(20), NONE);
        let other = world.clients(light, 0, 1, ms(1), NONE);
        world.run(ms(300));
        assert!(
            world.clients[own].answered >= 6 && world.clients[other].answered >= 2,
            "seed {seed}"
        );
    }
}

#[test]
fn a_tenant_saves_up_only_a_few_slices() {
    for weight in [1, 1000] {
        // The saver is runnable all along, but with one request it cannot use its share of two workers.
        let mut world = World::new(0, 2);
        let (steady, saver) = (world.tenant(weight), world.tenant(weight));
        world.clients(steady, 0, 8, FOREVER, NONE);
        world.clients(saver, 1, 1, HELLO, ms(5));
        world.run(ms(1000));
        world.clients(saver, 1, 8, FOREVER, NONE);
        world.start_measuring();
        world.run(ms(50));
        let lead = world.cpu_of(saver) - world.cpu_of(steady);
        assert!(lead.abs() <= (8 * SLICE).as_secs_f64(), "weight {weight}: {lead}");
    }
}

#[test]
fn one_tenants_requests_spread_evenly_over_the_workers() {
    let mut world = World::new(0, 4);
    let tenant = world.tenant(1);
    world.clients(tenant, 0, 8, FOREVER, NONE);
    world.run(ms(400));
    assert!(world.clients.iter().all(|client| (ms(120)..ms(280)).contains(&client.cpu)));
    assert!(world.idle < ms(1));
}

#[test]
fn overload_is_shed_before_it_starts_and_throughput_holds() {
    for cost in [ms(2), ms(5), ms(10), ms(20)] {
        let mut world = World::new(0, 1);
        let tenant = world.tenant(1);
        world.clients(tenant, 0, 2, cost, NONE);
        world.run(ms(600));
        let client = world.clients[0].clone();
        world
            .clients
            .extend(vec![super::simulation::Client { due: Some(world.now), ..client }; 600]);
        world.run(ms(1500));
        world.start_measuring();
        world.run(ms(3000));
        let answered: usize = world.clients.iter().map(|client| client.answered).sum();
        assert!(cost * answered as u32 >= ms(2550), "{cost:?}: {answered}");
        assert!(world.clients.iter().any(|client| client.refused > 0));
        let bound = POLICY.patience + 2 * cost * POLICY.sharing as u32;
        assert!(world.clients.iter().all(|client| client.slowest <= bound), "{cost:?}");
    }
}

#[test]
fn a_cancelled_request_leaves_without_waiting_for_its_turn() {
    for seed in 0..12 {
        let mut world = World::new(seed, 2);
        let tenant = world.tenant(1);
        world.clients(tenant, 0, 200, FOREVER, NONE);
        world.run(ms(200));
        for victim in (world.random.random_range(0..20)..200).step_by(20) {
            world.clients[victim].cancelled = true;
            world.scheduler.hurry(&world.tenants[tenant], |request| request.client == victim);
            world.run(3 * SLICE);
            assert_eq!(world.clients[victim].refused, 1, "seed {seed}");
        }
        assert_eq!(world.scheduler.waiting(0) + world.scheduler.waiting(1), 190 - 2);
    }
}

#[test]
fn a_request_has_leave_only_while_no_other_could_have_to_wait() {
    let scheduler = Scheduler::new(POLICY, 2);
    let [own, other] = [(); 2].map(|()| Arc::new(Tenant::new(Quota::default())));
    let new = |tenant: &Arc<Tenant>| Task::new((), tenant.clone(), &Forecast::default(), NONE);
    let long = |tenant| {
        let mut task = new(tenant);
        scheduler.charge(0, &mut task, ms(20));
        task
    };
    assert_eq!(scheduler.leave(0, &new(&own)), NONE, "it may be short");
    let running = long(&own);
    let beside = |worker, task, reason| {
        scheduler.push(worker, task, reason);
        let leave = scheduler.leave(0, &running);
        scheduler.next(worker, NONE, false).unwrap();
        leave
    };
    assert_eq!(beside(0, long(&own), Reason::Preempted), 16 * SLICE);
    assert_eq!(beside(0, new(&own), Reason::Arrived), NONE);
    assert_eq!(beside(0, long(&other), Reason::Preempted), NONE);
    assert_eq!(beside(1, new(&other), Reason::Arrived), NONE, "it is behind, on another worker");
    assert_eq!(scheduler.leave(0, &running), 16 * SLICE);
}
