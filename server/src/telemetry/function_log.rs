//! A function's newest output and failures, kept in memory for its tenant to read.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use super::RequestId;
use crate::config::Retention;
use crate::time::Time;

/// What a function keeps however much the others have taken.
const ASSURED_BYTES: usize = 16 << 10;

/// The size of all the logs together.
static KEPT_BYTES: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Serialize, ToSchema)]
pub struct LogEntry {
    /// Consecutive, so that a gap shows where entries were dropped.
    pub id: u64,
    pub time: Time,
    pub version: u64,
    #[schema(value_type = String)]
    pub request_id: RequestId,
    /// `stdout`, `stderr`, or `berth` for what the server says of the request.
    pub stream: &'static str,
    /// The kind of the failure, if it is one.
    pub error: Option<&'static str>,
    #[schema(value_type = String)]
    pub text: Arc<str>,
}

impl LogEntry {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.text.len()
    }
}

#[derive(Default)]
pub struct FunctionLog(Mutex<Ring>);

#[derive(Default)]
struct Ring {
    entries: VecDeque<LogEntry>,
    bytes: usize,
}

impl FunctionLog {
    /// Numbers `entry` and adds it. The oldest make room, though the newest always stays.
    pub fn push(&self, mut entry: LogEntry, retention: &Retention) {
        let ring = &mut *self.0.lock();
        // Counting from the time keeps a follower's place valid across a restart.
        let first = || u64::try_from(entry.time.since(Time::default()).as_micros()).unwrap_or(1);
        entry.id = ring.entries.back().map_or_else(first, |last| last.id + 1);
        let (before, most) = (ring.bytes, retention.function_log_kib << 10);
        let crowded = KEPT_BYTES.load(Relaxed) + entry.bytes() > retention.all_logs_mib << 20;
        let room = if crowded { most.min(before.max(ASSURED_BYTES)) } else { most };
        ring.bytes += entry.bytes();
        while let Some(oldest) = ring.entries.pop_front_if(|_| ring.bytes > room) {
            ring.bytes -= oldest.bytes();
        }
        ring.entries.push_back(entry);
        KEPT_BYTES.fetch_add(ring.bytes.wrapping_sub(before), Relaxed);
    }

    /// The id of the newest entry, or zero.
    pub fn newest(&self) -> u64 {
        self.0.lock().entries.back().map_or(0, |entry| entry.id)
    }

    /// Up to `count` entries after the id `after`, oldest first.
    pub fn read(&self, after: u64, count: usize, request: Option<RequestId>) -> Vec<LogEntry> {
        let entries = &self.0.lock().entries;
        let later = entries.range(entries.partition_point(|entry| entry.id <= after)..);
        later
            .filter(|entry| request.is_none_or(|id| id == entry.request_id))
            .take(count)
            .cloned()
            .collect()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        KEPT_BYTES.fetch_sub(self.bytes, Relaxed);
    }
}
