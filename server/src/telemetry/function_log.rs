//! A function's newest output and failures, kept in memory for its tenant to read.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::RequestId;
use crate::config::Retention;
use crate::time::Time;

/// What a function keeps however much the others have taken.
const ASSURED_BYTES: usize = 16 << 10;

/// The size of all the logs together.
static KEPT_BYTES: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct LogEntry {
    /// On a single server they are consecutive, so that a gap shows where entries were dropped.
    pub id: u64,
    pub time: Time,
    pub version: u64,
    #[schema(value_type = String)]
    pub request_id: RequestId,
    /// `stdout`, `stderr`, or `berth` for what the server says of the request.
    #[schema(value_type = String)]
    pub stream: Cow<'static, str>,
    /// The kind of the failure, if it is one.
    #[schema(value_type = Option<String>)]
    pub error: Option<Cow<'static, str>>,
    #[schema(value_type = String)]
    pub text: Arc<str>,
}

impl LogEntry {
    fn bytes(&self) -> usize {
        size_of::<(u64, Self)>() + self.text.len()
    }
}

/// Some of a log, by the times of its entries.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Excerpt {
    /// After this many microseconds, up to this many.
    After(u64, usize),
    Newest(usize),
}

#[derive(Default)]
pub struct FunctionLog(Mutex<Ring>);

#[derive(Default)]
struct Ring {
    /// Each with its time in microseconds, which rises from one to the next.
    entries: VecDeque<(u64, LogEntry)>,
    bytes: usize,
}

impl FunctionLog {
    /// Numbers `entry` and adds it. The oldest make room, though the newest always stays.
    pub fn push(&self, mut entry: LogEntry, retention: &Retention) {
        let ring = &mut *self.0.lock();
        let now =
            SystemTime::UNIX_EPOCH.elapsed().ok().and_then(|time| time.as_micros().try_into().ok());
        let (now, last) = (now.unwrap_or(1), ring.entries.back());
        // Counting from the time keeps a follower's place valid across a restart.
        entry.id = last.map_or(now, |(_, last)| last.id + 1);
        let moment = last.map_or(now, |(last, _)| now.max(last + 1));
        let (before, most) = (ring.bytes, retention.function_log_kib << 10);
        let crowded = KEPT_BYTES.load(Relaxed) + entry.bytes() > retention.all_logs_mib << 20;
        let room = if crowded { most.min(before.max(ASSURED_BYTES)) } else { most };
        ring.bytes += entry.bytes();
        while let Some((_, oldest)) = ring.entries.pop_front_if(|_| ring.bytes > room) {
            ring.bytes -= oldest.bytes();
        }
        ring.entries.push_back((moment, entry));
        KEPT_BYTES.fetch_add(ring.bytes.wrapping_sub(before), Relaxed);
    }

    /// The id of the newest entry, or zero.
    pub fn newest(&self) -> u64 {
        self.0.lock().entries.back().map_or(0, |(_, entry)| entry.id)
    }

    /// Up to `count` entries after the id `after`, oldest first.
    pub fn read(&self, after: u64, count: usize, request: Option<RequestId>) -> Vec<LogEntry> {
        let entries = &self.0.lock().entries;
        let later = entries.range(entries.partition_point(|(_, entry)| entry.id <= after)..);
        later
            .map(|(_, entry)| entry)
            .filter(|entry| request.is_none_or(|id| id == entry.request_id))
            .take(count)
            .cloned()
            .collect()
    }

    /// Each entry has its time as its id, so that several nodes' can be merged.
    pub fn read_timed(&self, excerpt: Excerpt, request: Option<RequestId>) -> Vec<LogEntry> {
        let entries = &self.0.lock().entries;
        let (first, count) = match excerpt {
            Excerpt::After(after, count) => {
                (entries.partition_point(|(moment, _)| *moment <= after), count)
            }
            Excerpt::Newest(count) => (entries.len().saturating_sub(count), count),
        };
        let chosen = entries
            .range(first..)
            .filter(|(_, entry)| request.is_none_or(|id| id == entry.request_id));
        chosen
            .take(count)
            .map(|(moment, entry)| LogEntry { id: *moment, ..entry.clone() })
            .collect()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        KEPT_BYTES.fetch_sub(self.bytes, Relaxed);
    }
}
