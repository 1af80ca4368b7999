//! Instances that wait for their version's next request: rewound ones, and new ones made ahead.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use berth_pool::{Budget, Claim, Options, Owner, Slot};
use berth_sandbox::Obstacle;
use parking_lot::{Mutex, MutexGuard};

use crate::instance::Instance;
use crate::lease::Lease;
use crate::program::WasmProgram;

/// What Wasmtime's table and our notes keep for each handle, with room for their growth.
const HANDLE_BYTES: usize = 80;

/// A program, and the version that it runs for.
pub(crate) type Label = (Owner, Owner);

/// An instance that no request has touched, as far as any request can tell.
pub(crate) struct Ready {
    pub instance: Box<Instance>,
    pub lease: Lease,
    /// What instantiating it allocated on the host's heap.
    pub heap_bytes: usize,
    /// What its lease keeps resident.
    pub resident_bytes: usize,
}

impl Ready {
    pub fn discard(self) {
        drop(self.instance);
        drop(self.lease.end(Slot::discard));
    }
}

struct Waiting {
    ready: Ready,
    /// Its instance keeps the code in memory, so it must not long outlive this.
    program: Weak<WasmProgram>,
    since: Instant,
    _kept: Claim,
}

/// One worker's instances.
#[derive(Default)]
struct Row {
    /// Oldest first. A list may be empty until the next sweep.
    lists: BTreeMap<Label, VecDeque<Waiting>>,
    slots: usize,
    rewound: u64,
}

#[derive(Default)]
#[repr(align(128))]
struct Padded(Mutex<Row>);

pub(crate) struct Shelf {
    rows: Vec<Padded>,
    kept: Arc<Budget>,
    /// The most that one instance may keep, which bounds the pause when it is freed.
    most_bytes: usize,
}

impl Shelf {
    pub fn new(options: &Options) -> Self {
        let rows = (0..options.workers.max(1)).map(|_| Padded::default()).collect();
        Self { rows, kept: options.kept.clone(), most_bytes: options.keep_slot_bytes }
    }

    fn row(&self, worker: usize) -> MutexGuard<'_, Row> {
        self.rows[worker % self.rows.len()].0.lock()
    }

    /// Takes the newest, whose pages are the likeliest to be in the cache.
    pub fn take(&self, worker: usize, label: Label) -> Option<Ready> {
        let mut row = self.row(worker);
        let Waiting { ready, .. } = row.lists.get_mut(&label)?.pop_back()?;
        row.slots -= ready.lease.slots().len();
        Some(ready)
    }

    /// Keeps `ready`, or gives it back if there is no room.
    pub fn put(
        &self,
        worker: usize,
        label: Label,
        program: &Arc<WasmProgram>,
        ready: Ready,
        rewound: bool,
    ) -> Option<(Ready, Obstacle)> {
        if ready.resident_bytes > self.most_bytes {
            return Some((ready, Obstacle::Memory));
        }
        let heap_bytes = ready.heap_bytes + ready.instance.most_handles * HANDLE_BYTES;
        let Some(kept) = self.kept.claim(heap_bytes + ready.resident_bytes) else {
            return Some((ready, Obstacle::NoRoom));
        };
        let (mut row, slots) = (self.row(worker), ready.lease.slots().len());
        row.slots += slots;
        row.rewound += if rewound { slots as u64 } else { 0 };
        let waiting =
            Waiting { ready, program: Arc::downgrade(program), since: Instant::now(), _kept: kept };
        row.lists.entry(label).or_default().push_back(waiting);
        None
    }

    /// Frees the oldest instance of `worker`, or else of another, that has slots of `class` or of any.
    /// Says whether there was one.
    pub fn evict(&self, worker: usize, class: Option<usize>) -> bool {
        (worker..worker + self.rows.len()).any(|worker| {
            let mut row = self.row(worker);
            let lists = row.lists.values_mut().filter(|list| {
                list.front()
                    .is_some_and(|first| class.is_none_or(|class| class == first.ready.lease.class))
            });
            let oldest = lists.min_by_key(|list| list[0].since).and_then(VecDeque::pop_front);
            oldest.map(|oldest| row.discard(oldest)).is_some()
        })
    }

    /// Frees the instances that have waited for `idle`, and those whose program is gone.
    pub fn sweep(&self, idle: Duration) {
        let now = Instant::now();
        let is_stale = |waiting: &mut Waiting| {
            now.checked_duration_since(waiting.since).is_some_and(|age| age >= idle)
                || waiting.program.strong_count() == 0
        };
        for worker in 0..self.rows.len() {
            let mut row = self.row(worker);
            row.lists.retain(|_, list| !list.is_empty());
            let due = row
                .lists
                .iter_mut()
                .filter_map(|(label, list)| is_stale(&mut list[0]).then_some(*label));
            for label in due.collect::<Vec<_>>() {
                while let Some(stale) =
                    row.lists.get_mut(&label).and_then(|list| list.pop_front_if(is_stale))
                {
                    row.discard(stale);
                    MutexGuard::bump(&mut row);
                }
            }
        }
    }

    /// How many slots it holds, and how many have been rewound so far.
    pub fn count(&self) -> (usize, u64) {
        let rows = self.rows.iter().map(|row| row.0.lock());
        rows.fold((0, 0), |(slots, rewound), row| (slots + row.slots, rewound + row.rewound))
    }
}

impl Row {
    /// The row stays locked meanwhile, so that whoever finds it empty also finds its slots in the pool.
    fn discard(&mut self, Waiting { ready, .. }: Waiting) {
        self.slots -= ready.lease.slots().len();
        ready.discard();
    }
}
