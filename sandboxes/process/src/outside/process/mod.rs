//! What the server knows of one process: its lanes, its versions and its requests.

mod seat;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::task::Wake;
use std::time::{Duration, Instant};

use berth_pool::{Owner, Stats};
use berth_sandbox::{ErrorKind, Failure, Setup};
use berth_system::{Rights, Session, Share};
use bytes::Bytes;
use futures_util::task::AtomicWaker;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, mpsc};

pub(super) use self::seat::{Refused, Seat, prefer_lane};
use super::lane::{Lane, Stall};
use super::{Code, supervisor};
use crate::Kind;
use crate::wire::{Command, Notice};

/// A process is killed when a turn has lasted for this many sweeps, which are a second apart.
const STUCK_SWEEPS: u32 = 5;
/// Or when it has answered none of this many. Loading code holds its answers up.
const SILENT_SWEEPS: u32 = 30;
/// More than any count that a process could honestly report, and too little for a sum to overflow.
const MAX_COUNT: u64 = 1 << 44;

/// Says that a sandbox needs a turn.
#[derive(Default)]
pub(super) struct Bell {
    pub is_rung: AtomicBool,
    pub waker: AtomicWaker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.is_rung.store(true, SeqCst);
        self.waker.wake();
    }
}

pub(super) struct Process {
    share: Weak<Share>,
    /// Each with the code that follows it, if any.
    commands: mpsc::UnboundedSender<(Command, Option<Bytes>)>,
    pub stopping: Notify,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    lanes: Vec<Result<Lane, Stall>>,
    /// By their code and their release.
    versions: BTreeMap<(Owner, Owner), Version>,
    bells: HashMap<u64, Arc<Bell>>,
    /// The sandboxes that wait for a lane or a version.
    waiting: BTreeSet<u64>,
    last_number: u64,
    last_used: Option<Instant>,
    silent_sweeps: u32,
    stats: Stats,
    has_ended: bool,
    has_failed: bool,
    /// It was started without one of its folders, so it makes way for another as soon as it idles.
    is_makeshift: bool,
}

struct Version {
    number: u64,
    /// It is uninstalled when either is gone.
    holders: (Weak<Code>, Weak<Rights>),
    outcome: Option<Result<(), String>>,
}

impl Process {
    pub fn start(
        kind: &'static Kind,
        setup: &Setup,
        session: &Session,
    ) -> Result<Arc<Self>, Failure> {
        let ((commands, orders), share) =
            (mpsc::unbounded_channel(), Arc::downgrade(&session.rights().share));
        let process =
            Arc::new(Self { share, commands, stopping: Notify::new(), books: Mutex::default() });
        supervisor::launch(kind, setup, session, &process, orders).map_err(|error| {
            ErrorKind::Overloaded.because(format!("cannot start a process: {error}"))
        })?;
        Ok(process)
    }

    pub fn seat(self: &Arc<Self>, bell: &Arc<Bell>) -> Option<Seat> {
        let mut books = self.books.lock();
        books.last_number += 1;
        let sandbox = Some(books.last_number).filter(|_| !books.has_ended)?;
        books.bells.insert(sandbox, bell.clone());
        Some(Seat { process: self.clone(), sandbox })
    }

    /// It fails only once the process has ended.
    pub fn command(&self, command: Command) {
        let _ = self.commands.send((command, None));
    }

    pub fn open_lanes(&self, lanes: Vec<Lane>) {
        let mut books = self.books.lock();
        books.lanes = lanes.into_iter().map(Ok).collect();
        wake_waiting(books);
    }

    pub fn hear(&self, notice: Notice) {
        let mut books = self.books.lock();
        match notice {
            Notice::Wake { sandbox } => {
                let bell = books.bells.get(&sandbox).cloned();
                drop(books);
                bell.into_iter().for_each(Wake::wake);
            }
            Notice::Installed { version, outcome } => {
                let found = books.versions.values_mut().find(|known| known.number == version);
                found.map(|known| known.outcome.get_or_insert(outcome));
                wake_waiting(books);
            }
            Notice::Swept(stats) if !books.has_ended && is_credible(&stats) => {
                (books.stats, books.silent_sweeps) = (stats, 0)
            }
            Notice::Swept(_) | Notice::Ready => {}
        }
    }

    /// The same as [`Self::stop`], for one that has failed.
    pub fn abandon(&self) {
        let mut books = self.books.lock();
        books.has_failed |= !books.has_ended;
        drop(books);
        self.stop();
    }

    pub fn mark_makeshift(&self) {
        self.books.lock().is_makeshift = true;
    }

    pub fn was_ever_ready(&self) -> bool {
        !self.books.lock().lanes.is_empty()
    }

    pub fn has_failed(&self) -> bool {
        self.books.lock().has_failed
    }

    /// Has it killed, and wakes its requests to find that out.
    pub fn stop(&self) {
        let mut books = self.books.lock();
        books.has_ended = true;
        books.stats = Stats { warm: 0, dirty: 0, retired: 0, warm_bytes: 0, ..books.stats };
        let bells = mem::take(&mut books.bells);
        drop(books);
        self.stopping.notify_one();
        bells.into_values().for_each(Wake::wake);
    }

    pub fn has_ended(&self) -> bool {
        self.books.lock().has_ended
    }

    pub fn stats(&self) -> Stats {
        self.books.lock().stats
    }

    pub fn idle_for(&self) -> Option<Duration> {
        let books = self.books.lock();
        books.last_used.filter(|_| books.bells.is_empty()).map(|when| when.elapsed())
    }

    /// Stops it if it has been idle for `most_idle`, its tenant is gone, or it is stuck.
    pub fn sweep(&self, slots_idle: Duration, most_idle: Duration) {
        let is_spent = self.share.strong_count() == 0 || self.books.lock().is_makeshift;
        let is_unwanted = self.idle_for().is_some_and(|idle| idle >= most_idle || is_spent);
        let mut books = self.books.lock();
        books.silent_sweeps += 1;
        let stalls = books.lanes.iter_mut().filter_map(|lane| lane.as_mut().err().map(Stall::age));
        let is_stuck = stalls.max() > Some(STUCK_SWEEPS) || books.silent_sweeps > SILENT_SWEEPS;
        let is_old = |_: &_, version: &mut Version| {
            version.holders.0.strong_count() == 0
                || version.holders.1.strong_count() == 0
                || matches!(version.outcome, Some(Err(_)))
        };
        for (_, version) in books.versions.extract_if(.., is_old) {
            self.command(Command::Uninstall { version: version.number });
        }
        drop(books);
        self.command(Command::Sweep { idle: slots_idle });
        if is_stuck {
            let share = self.share.upgrade();
            tracing::error!(
                tenant = share.as_ref().map(|share| &share.name),
                "a tenant's process does not answer, and is killed"
            );
        }
        if is_stuck || is_unwanted {
            self.stop();
        }
    }
}

fn is_credible(stats: &Stats) -> bool {
    let sizes = [stats.busy, stats.warm, stats.dirty, stats.free, stats.retired, stats.warm_bytes];
    let counts = [stats.rewound, stats.copied, stats.torn_down].into_iter().chain(stats.batches);
    counts.chain(sizes.map(|size| size as u64)).all(|count| count < MAX_COUNT)
}

fn wake_waiting(mut books: MutexGuard<'_, Books>) {
    let waiting = mem::take(&mut books.waiting);
    let bells: Vec<_> =
        waiting.iter().filter_map(|sandbox| books.bells.get(sandbox).cloned()).collect();
    drop(books);
    bells.into_iter().for_each(Wake::wake);
}
