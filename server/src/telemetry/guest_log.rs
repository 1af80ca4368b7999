//! Puts one request's output and failure in its function's log and the server's, within its limit.
//!
//! The guest's text is always a string field, which both formats of the server's log quote and escape.

use std::sync::Arc;

use berth_sandbox::{ErrorKind, Failure, Stream};

use super::{LogEntry, RequestId};
use crate::config::Retention;
use crate::registry::Release;
use crate::time::Time;

/// A shorter line is charged as this long, since each costs a whole log record.
const MIN_LINE_BYTES: usize = 32;

/// After this many lines of one write the rest go in one record, so that a host call stays short.
const MAX_RECORDS_PER_WRITE: usize = 16;

/// A backtrace has function names, whose length the tenant chooses.
const MAX_DETAIL_BYTES: usize = 16 << 10;

pub struct GuestLog {
    id: RequestId,
    retention: Retention,
    /// `None` once the limit has been reached.
    remaining: Option<usize>,
    /// The unfinished line of each stream.
    partial: [Vec<u8>; 2],
}

impl GuestLog {
    pub fn new(id: RequestId, limit: usize, retention: &Retention) -> Self {
        Self {
            id,
            retention: retention.clone(),
            remaining: Some(limit),
            partial: Default::default(),
        }
    }

    pub fn write(&mut self, release: &Release, stream: Stream, mut bytes: &[u8]) {
        let mut records = 0;
        while let Some(remaining) = self.remaining.filter(|_| !bytes.is_empty()) {
            records += 1;
            let newline = |byte: &u8| *byte == b'\n';
            let end = if records < MAX_RECORDS_PER_WRITE {
                bytes.iter().position(newline)
            } else {
                bytes.iter().rposition(newline)
            };
            let (line, rest) = bytes.split_at(end.map_or(bytes.len(), |end| end + 1));
            let partial = &mut self.partial[stream as usize];
            partial.extend_from_slice(&line[..line.len().min(remaining)]);
            let padding = end.map_or(0, |_| MIN_LINE_BYTES.saturating_sub(partial.len()));
            self.remaining = remaining
                .checked_sub(line.len())
                .map(|remaining| remaining.saturating_sub(padding));
            if self.remaining.is_none() {
                self.flush(release, true);
                self.record(release, "berth", None, "output truncated at limits.log_kib");
            } else if end.is_some() {
                self.emit(release, stream, false);
            }
            bytes = rest;
        }
    }

    /// Logs a line of Berth's own. It may quote the guest, so secrets are hidden in it too.
    pub fn note(&self, release: &Release, text: &str) {
        self.record(release, "berth", None, &release.secrets.mask.hide(text, false));
    }

    /// Logs what is left, and the failure if there was one.
    pub fn close(&mut self, release: &Release, failure: Option<&Failure>) {
        self.flush(release, failure.is_some());
        if let Some(Failure { kind, detail }) = failure {
            let kept = &detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)];
            self.record(
                release,
                "berth",
                Some(*kind),
                &release.secrets.mask.hide(kept, kept.len() < detail.len()),
            );
        }
    }

    fn flush(&mut self, release: &Release, cut: bool) {
        self.emit(release, Stream::Out, cut);
        self.emit(release, Stream::Err, cut);
    }

    fn emit(&mut self, release: &Release, stream: Stream, cut: bool) {
        let line = std::mem::take(&mut self.partial[stream as usize]);
        if !line.is_empty() {
            let text = String::from_utf8_lossy(&line);
            let text = release.secrets.mask.hide(text.trim_end_matches(['\r', '\n']), cut);
            self.record(
                release,
                if stream == Stream::Out { "stdout" } else { "stderr" },
                None,
                &text,
            );
        }
    }

    fn record(
        &self,
        release: &Release,
        stream: &'static str,
        error: Option<ErrorKind>,
        text: &str,
    ) {
        let (request_id, version) = (self.id, release.version.number);
        let (tenant, function, kind) =
            (&release.function.tenant, &release.function.name, error.map(ErrorKind::name));
        match error {
            None => {
                tracing::info!(target: "berth::guest", %request_id, %tenant, %function, version, text, "{stream}")
            }
            // These come in floods, and at the worst of times.
            Some(ErrorKind::Overloaded | ErrorKind::Cancelled) => {
                tracing::debug!(target: "berth::guest", %request_id, %tenant, %function, version, kind, detail = text, "failed");
            }
            Some(_) => {
                tracing::warn!(target: "berth::guest", %request_id, %tenant, %function, version, kind, detail = text, "failed")
            }
        }
        let entry = LogEntry {
            id: 0,
            time: Time::now(),
            version,
            request_id,
            stream: stream.into(),
            error: kind.map(Into::into),
            text: Arc::from(text),
        };
        release.function.log.push(entry, &self.retention);
    }
}
