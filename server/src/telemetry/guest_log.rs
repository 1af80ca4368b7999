//! Puts one request's output and failure in the log, within its limit.
//!
//! The guest's text is always a string field, which both formats quote and escape.

use berth_sandbox::{ErrorKind, Failure, Stream};

use super::RequestId;
use crate::registry::Function;

/// A shorter line is charged as this long, since each costs a whole log record.
const MIN_LINE_BYTES: usize = 32;

/// After this many lines of one write the rest go in one record, so that a host call stays short.
const MAX_RECORDS_PER_WRITE: usize = 16;

/// A backtrace has function names, whose length the tenant chooses.
const MAX_DETAIL_BYTES: usize = 16 << 10;

pub struct GuestLog {
    /// `None` once the limit has been reported.
    remaining: Option<usize>,
    /// The unfinished line of each stream.
    partial: [Vec<u8>; 2],
}

impl GuestLog {
    pub fn new(limit: usize) -> Self {
        Self { remaining: Some(limit), partial: Default::default() }
    }

    pub fn write(&mut self, id: RequestId, function: &Function, stream: Stream, mut bytes: &[u8]) {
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
                self.flush(id, function);
                tracing::info!(target: "berth::guest", request_id = %id, tenant = %function.tenant, function = %function.name,
                    "output truncated at limits.log_kib");
            } else if end.is_some() {
                self.emit(id, function, stream);
            }
            bytes = rest;
        }
    }

    /// Logs what is left, and the failure if there was one.
    pub fn close(&mut self, id: RequestId, function: &Function, failure: Option<&Failure>) {
        self.flush(id, function);
        let Some(Failure { kind, detail }) = failure else { return };
        let (tenant, name, detail) = (
            &function.tenant,
            &function.name,
            &detail[..detail.floor_char_boundary(MAX_DETAIL_BYTES)],
        );
        if matches!(kind, ErrorKind::Overloaded | ErrorKind::Cancelled) {
            // These come in floods, and at the worst of times.
            tracing::debug!(target: "berth::guest", request_id = %id, %tenant, function = %name, kind = kind.name(), detail, "failed");
        } else {
            tracing::warn!(target: "berth::guest", request_id = %id, %tenant, function = %name, kind = kind.name(), detail, "failed");
        }
    }

    fn flush(&mut self, id: RequestId, function: &Function) {
        self.emit(id, function, Stream::Out);
        self.emit(id, function, Stream::Err);
    }

    fn emit(&mut self, id: RequestId, function: &Function, stream: Stream) {
        let line = &mut self.partial[stream as usize];
        if !line.is_empty() {
            tracing::info!(target: "berth::guest", request_id = %id, tenant = %function.tenant, function = %function.name,
                text = String::from_utf8_lossy(line).trim_end_matches(['\r', '\n']),
                "{}", if stream == Stream::Out { "stdout" } else { "stderr" });
            line.clear();
        }
    }
}
