//! One request's sandbox, and what it gets from the server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use berth_pool::Owner;
use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;

use crate::response::Writer;
use crate::{Failure, Renewal};

/// A request's body, streamed from the client.
pub type RequestBody = UnsyncBoxBody<Bytes, Failure>;

/// A guest's environment variables.
pub type Environment = BTreeMap<String, String>;

/// A guest's standard output or standard error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

    /// Takes output of the guest, in pieces of any size.
    fn log(&self, stream: Stream, bytes: &[u8]);

    /// Charges `bytes` beyond the program's [`Needs`](crate::Needs) to the tenant's and the server's
    /// memory budgets, until the request ends.
    fn reserve(&self, bytes: usize) -> Result<(), Failure>;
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
