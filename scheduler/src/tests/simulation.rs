//! Workers, timers and clients around the real [`Scheduler`], in simulated time.

use std::sync::Arc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::{Forecast, Policy, Quota, Reason, Scheduler, Task, Tenant};

pub const SLICE: Duration = Duration::from_micros(500);
pub const POLICY: Policy =
    Policy { slice: SLICE, patience: Duration::from_millis(500), sharing: 64 };
pub const FOREVER: Duration = Duration::from_secs(1000);

/// A connection that sends its next request `pause` after each answer.
#[derive(Clone)]
pub struct Client {
    pub tenant: usize,
    pub worker: usize,
    pub cost: Duration,
    pub pause: Duration,
    /// When it sends next; `None` while a request is out.
    pub due: Option<Duration>,
    pub forecast: Arc<Forecast>,
    pub cpu: Duration,
    pub answered: usize,
    pub refused: usize,
    pub slowest: Duration,
    pub cancelled: bool,
}

pub struct Request {
    pub client: usize,
    sent: Duration,
}

struct Worker {
    clock: Duration,
    tick: Duration,
    /// The task that runs until `clock`, and for how long.
    running: Option<(Task<Request>, Duration)>,
}

pub struct World {
    pub random: StdRng,
    pub scheduler: Scheduler<Request>,
    pub tenants: Vec<Arc<Tenant>>,
    pub clients: Vec<Client>,
    pub now: Duration,
    /// Time that a worker spent with nothing to run.
    pub idle: Duration,
    workers: Vec<Worker>,
}

impl World {
    pub fn new(seed: u64, workers: usize) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let worker = |_| Worker {
            clock: Duration::ZERO,
            tick: SLICE.mul_f64(random.random()),
            running: None,
        };
        Self {
            workers: (0..workers).map(worker).collect(),
            random,
            scheduler: Scheduler::new(POLICY, workers),
            tenants: Vec::new(),
            clients: Vec::new(),
            now: Duration::ZERO,
            idle: Duration::ZERO,
        }
    }

    pub fn tenant(&mut self, weight: u32) -> usize {
        self.tenants.push(Arc::new(Tenant::new(Quota { weight, ..Quota::default() })));
        self.tenants.len() - 1
    }

    /// Adds `count` clients of one new function, all on `worker`, and returns the first.
    pub fn clients(
        &mut self,
        tenant: usize,
        worker: usize,
        count: usize,
        cost: Duration,
        pause: Duration,
    ) -> usize {
        let (forecast, cpu, slowest) = Default::default();
        let due = Some(self.now);
        let client = Client {
            tenant,
            worker,
            cost,
            pause,
            due,
            forecast,
            cpu,
            answered: 0,
            refused: 0,
            slowest,
            cancelled: false,
        };
        self.clients.extend(std::iter::repeat_n(client, count));
        self.clients.len() - count
    }

    pub fn cpu_of(&self, tenant: usize) -> f64 {
        self.clients
            .iter()
            .filter(|client| client.tenant == tenant)
            .map(|client| client.cpu.as_secs_f64())
            .sum()
    }

    /// Forgets what has been measured so far.
    pub fn start_measuring(&mut self) {
        self.idle = Duration::ZERO;
        for client in &mut self.clients {
            (client.cpu, client.slowest, client.answered, client.refused) = Default::default();
        }
    }

    pub fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.now < end {
            let index =
                (0..self.workers.len()).min_by_key(|&index| self.workers[index].clock).unwrap();
            self.now = self.workers[index].clock;
            self.finish_slice(index);
            self.receive(index);
            self.start_slice(index);
        }
    }

    fn finish_slice(&mut self, worker: usize) {
        let Some((mut task, cpu)) = self.workers[worker].running.take() else { return };
        self.scheduler.charge(worker, &mut task, cpu);
        let client = &mut self.clients[task.job.client];
        client.cpu += cpu;
        if client.cancelled || task.is_late() {
            client.refused += 1;
        } else if task.cpu() < client.cost {
            return self.scheduler.push(worker, task, Reason::Preempted);
        } else {
            client.answered += 1;
            client.forecast.learn(task.cpu());
        }
        client.slowest = client.slowest.max(self.now - task.job.sent);
        client.due = (!client.cancelled).then_some(self.now + client.pause);
    }

    fn receive(&mut self, worker: usize) {
        for (index, client) in
            self.clients.iter_mut().enumerate().filter(|(_, client)| client.worker == worker)
        {
            if let Some(sent) = client.due.take_if(|due| *due <= self.now) {
                let tenant = self.tenants[client.tenant].clone();
                let task =
                    Task::new(Request { client: index, sent }, tenant, &client.forecast, self.now);
                self.scheduler.push(worker, task, Reason::Arrived);
            }
        }
    }

    fn start_slice(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        let ticked = worker.tick <= self.now;
        if ticked {
            worker.tick += SLICE;
        }
        let Some(task) = self.scheduler.next(index, self.now, ticked) else {
            let nap = (SLICE / 5).min(worker.tick - self.now);
            self.idle += nap;
            worker.clock += nap;
            return;
        };
        let client = &self.clients[task.job.client];
        let needed =
            if client.cancelled || task.is_late() { SLICE / 50 } else { client.cost - task.cpu() };
        let cpu = needed.min(worker.tick - self.now);
        worker.clock += cpu;
        worker.running = Some((task, cpu));
    }
}
