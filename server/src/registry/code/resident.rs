//! Keeps the loaded programs within their budget, and evicts the idle ones.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Code, Loaded};
use crate::config;

pub struct Resident {
    limits: config::Code,
    loaded: Mutex<Roll>,
}

#[derive(Default)]
struct Roll {
    entries: Vec<Entry>,
    bytes: usize,
}

struct Entry {
    code: Weak<Code>,
    bytes: usize,
    used: Instant,
}

impl Resident {
    pub fn new(limits: &config::Code) -> Self {
        Self { limits: limits.clone(), loaded: Mutex::default() }
    }

    /// Gives `code` its program, having made room for it.
    pub(super) fn admit(&self, code: &Arc<Code>, new: Loaded) {
        let (mut loaded, bytes) = (self.loaded.lock(), new.program.resident_bytes());
        let (most, most_bytes) = (self.limits.loaded, self.limits.loaded_mib << 20);
        if loaded.entries.len() >= most || loaded.bytes + bytes > most_bytes {
            loaded.look();
            loaded.entries.sort_by_key(|entry| std::cmp::Reverse(entry.used));
            // A little more than is needed, so that not every load has to sort them all.
            while !loaded.entries.is_empty()
                && (loaded.entries.len() >= most - most / 64
                    || loaded.bytes + bytes > most_bytes - most_bytes / 64)
            {
                loaded.evict_last();
            }
        }
        code.loaded.store(Some(Arc::new(new)));
        loaded.entries.push(Entry { code: Arc::downgrade(code), bytes, used: Instant::now() });
        loaded.bytes += bytes;
    }

    pub fn evict_idle(&self) {
        let mut loaded = self.loaded.lock();
        loaded.look();
        let idle = Duration::from_secs(self.limits.idle_s);
        loaded.entries.sort_by_key(|entry| std::cmp::Reverse(entry.used));
        while loaded.entries.last().is_some_and(|entry| entry.used.elapsed() >= idle) {
            loaded.evict_last();
        }
    }

    /// How many programs are loaded, and their bytes.
    pub fn size(&self) -> (usize, usize) {
        let loaded = self.loaded.lock();
        let alive = loaded.entries.iter().filter(|entry| entry.code.strong_count() > 0);
        alive.fold((0, 0), |(count, bytes), entry| (count + 1, bytes + entry.bytes))
    }
}

impl Roll {
    /// Notes which have been used, and forgets those that no function has any more.
    fn look(&mut self) {
        let now = Instant::now();
        self.entries.retain_mut(|entry| {
            let code = entry.code.upgrade();
            if code.as_ref().is_some_and(|code| code.used.swap(false, Relaxed)) {
                entry.used = now;
            }
            code.is_some()
        });
        self.bytes = self.entries.iter().map(|entry| entry.bytes).sum();
    }

    /// Requests in flight keep the program until they end.
    fn evict_last(&mut self) {
        if let Some(entry) = self.entries.pop() {
            self.bytes -= entry.bytes;
            entry.code.upgrade().inspect(|code| code.loaded.store(None));
        }
    }
}
