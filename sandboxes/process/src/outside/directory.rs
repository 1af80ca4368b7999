//! One backend's processes: which tenant has which, and when each is stopped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use berth_pool::{Owner, Stats};
use berth_sandbox::{ErrorKind, Failure, Setup};
use berth_system::Session;
use parking_lot::Mutex;

use super::process::{Bell, Process, Seat};
use crate::Kind;

/// After a tenant's process has failed to start, its requests are refused for this long.
const RETRY: Duration = Duration::from_millis(250);

pub(super) struct Directory {
    kind: &'static Kind,
    setup: Setup,
    /// By their tenants' shares.
    processes: Mutex<BTreeMap<Owner, Arc<Process>>>,
    /// When each tenant's last failed to start, if that was lately.
    failures: Mutex<BTreeMap<Owner, Instant>>,
    /// What those that have ended had counted.
    past: Mutex<Stats>,
    /// A process reports only when it is swept, so these two are counted here.
    pub busy: AtomicUsize,
    pub rewound: AtomicU64,
}

impl Directory {
    pub fn new(kind: &'static Kind, setup: &Setup) -> Arc<Self> {
        let (processes, failures, past) = Default::default();
        Arc::new(Self {
            kind,
            setup: setup.clone(),
            processes,
            failures,
            past,
            busy: 0.into(),
            rewound: 0.into(),
        })
    }

    /// A place for a request in its tenant's process, which is started if there is none.
    pub fn seat(&self, session: &Session, bell: &Arc<Bell>) -> Result<Seat, Failure> {
        let (tenant, mut processes) = (session.rights().share.owner, self.processes.lock());
        if let Some(seat) = processes.get(&tenant).and_then(|process| process.seat(bell)) {
            return Ok(seat);
        }
        self.remove_ended(&mut processes);
        let no_start = || ErrorKind::Overloaded.because("the tenant's process did not start");
        if self.failures.lock().contains_key(&tenant) {
            return Err(no_start());
        }
        if processes.len() >= self.setup.processes.most {
            let idle =
                processes.values().filter_map(|process| Some((process.idle_for()?, process)));
            let (_, oldest) = idle.max_by_key(|&(idle, _)| idle).ok_or_else(|| {
                ErrorKind::Overloaded
                    .because("all the processes that processes.most allows are busy")
            })?;
            oldest.stop();
            self.remove_ended(&mut processes);
        }
        let process = Process::start(self.kind, &self.setup, session)?;
        processes.insert(tenant, process.clone());
        process.seat(bell).ok_or_else(no_start)
    }

    fn remove_ended(&self, processes: &mut BTreeMap<Owner, Arc<Process>>) {
        let mut failures = self.failures.lock();
        failures.retain(|_, when| when.elapsed() < RETRY);
        for (tenant, process) in processes.extract_if(.., |_, process| process.has_ended()) {
            failures.extend((!process.was_ever_ready()).then(|| (tenant, Instant::now())));
            let (mut past, last) = (self.past.lock(), process.stats());
            *past = [*past, last].into_iter().sum();
        }
    }

    /// It holds the lock throughout, so that no request is seated in a process that was found idle.
    pub fn sweep(&self, idle: Duration) {
        let mut processes = self.processes.lock();
        processes.values().for_each(|process| process.sweep(idle, self.setup.processes.idle));
        self.remove_ended(&mut processes);
    }

    pub fn stats(&self) -> Stats {
        let processes = self.processes.lock();
        let all: Stats =
            processes.values().map(|process| process.stats()).chain([*self.past.lock()]).sum();
        let (busy, rewound) = (self.busy.load(Relaxed), self.rewound.load(Relaxed));
        let free = self.setup.pool.slots.saturating_sub(busy + all.warm + all.dirty + all.retired);
        Stats { busy, free, rewound, ..all }
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        self.processes.get_mut().values().for_each(|process| process.stop());
    }
}
