//! One request's sandbox, and what it gets from the server.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use berth_pool::Owner;
use berth_system::Session;
use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use serde::{Deserialize, Serialize};

use crate::response::Writer;
use crate::storage::Storage;
use crate::{Clock, Failure, Renewal};

/// A request's body, streamed from the client.
pub type RequestBody = UnsyncBoxBody<Bytes, Failure>;

/// Something that the server does while a guest waits.
pub type Pending<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// A guest's environment variables.
pub type Environment = BTreeMap<String, String>;

/// A guest's standard output or standard error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    /// Standard output.
    Out,
    /// Standard error.
    Err,
}

/// What the server does for one request's guest. Every call is short and never waits.
pub trait Services: Send + Sync {
    /// The guest's variables.
    fn environment(&self) -> &Environment;

    /// What the guest must be shown in place of the host's clocks, if anything.
    fn clock(&self) -> Option<&Arc<Clock>> {
        None
    }

    /// Takes output of the guest, in pieces of any size.
    fn log(&self, stream: Stream, bytes: &[u8]);

    /// Adds a line of the platform's own to the function's log.
    fn note(&self, _text: &str) {}

    /// Charges `bytes` beyond the program's [`Needs`](crate::Needs) to the tenant's and the server's
    /// memory budgets, until the request ends.
    fn reserve(&self, bytes: usize) -> Result<(), Failure>;

    /// The guest's files and connections. The first call begins the session.
    fn session(&self) -> &Arc<Session>;

    /// The same, if it has begun.
    fn begun_session(&self) -> Option<&Arc<Session>>;

    /// [Drives](Session::drive) any session. A sandbox calls it in every poll.
    fn drive(&self, context: &mut Context<'_>) {
        self.begun_session().inspect(|session| session.drive(context));
    }

    /// [Closes](Session::close) any session.
    fn close_session(&self) {
        self.begun_session().inspect(|session| session.close());
    }

    /// Logs the notes of any session, charges for its scratch folder, and adds to `cpu` the time that other
    /// threads have spent for it.
    fn settle_session(&self, cpu: &mut Duration) -> Result<(), Failure> {
        let Some(session) = self.begun_session() else { return Ok(()) };
        let report = session.report();
        report.notes.iter().for_each(|note| self.note(note));
        *cpu += report.cpu;
        if report.memory_bytes > 0 { self.reserve(report.memory_bytes) } else { Ok(()) }
    }

    /// Its tenant's key-value stores, if there are any.
    fn storage(&self) -> Option<&dyn Storage>;

    /// Sends `request` to another function of its tenant. A failure is a response, as it is for a client.
    /// Dropping the result, or its body before the end, stops that function.
    fn call(
        &self,
        function: &str,
        request: http::Request<RequestBody>,
    ) -> Pending<http::Response<RequestBody>>;
}

/// All that a sandbox is started with.
pub struct Invocation {
    /// The request. Its authority is in its URI or its `Host` header.
    pub request: http::Request<RequestBody>,
    /// The most that the guest's memories may add up to.
    pub memory_limit: usize,
    /// Only requests with the same one, and so with the same limit, may share a rewound sandbox.
    pub version: Owner,
    /// Whether the sandbox may be rewound.
    pub rewind: bool,
    /// The server's side of this request.
    pub services: Arc<dyn Services>,
}

/// One guest, serving one request. It may outlive its response, and each call may come from a
/// different worker, so a backend sets up and clears its per-thread state within each call.
///
/// Dropping a sandbox stops and cleans it in one go.
pub trait Sandbox: Send {
    /// Runs the guest until it ends, waits, or finds its [`slice`](crate::slice) expired. In that last
    /// case it wakes itself. All of its work, host calls included, happens within this call or is
    /// reported by [`Sandbox::cpu_elsewhere`].
    fn poll(
        &mut self,
        response: &mut Writer,
        context: &mut Context<'_>,
    ) -> Poll<Result<(), Failure>>;

    /// Lets a guest in another process run on from slice to slice for up to `most`, since nothing else wants the
    /// core. With zero, the next poll ends any such leave.
    fn allow_leave(&mut self, _most: Duration) {}

    /// Whether the last poll has left the guest running. It wakes the worker, which must run no other meanwhile.
    fn is_on_leave(&self) -> bool {
        false
    }

    /// When the guest's handler was entered, if it has been.
    fn entered(&self) -> Option<Instant>;

    /// Stops the guest and does a short piece of making way for the next, and says how once that is
    /// done. `idle` says that the worker has nothing else to do, so that it may work ahead.
    fn reset(&mut self, idle: bool) -> Option<Renewal>;

    /// The CPU time spent for this guest in other threads or processes since the last call.
    fn cpu_elsewhere(&mut self) -> Duration {
        Duration::ZERO
    }
}
