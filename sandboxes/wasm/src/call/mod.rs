//! One call of an instance, by the ABI that it has, and the passing on of its response.

mod handler;
mod p2;
mod p3;
mod script;
mod spin;

use std::task::{Context, Poll};

use berth_sandbox::response::Writer;
use berth_sandbox::{ErrorKind, Failure, RequestBody};

use self::handler::HandlerCall;
use self::script::ScriptCall;
use crate::host::Host;
use crate::instance::Instance;
use crate::lease::Lease;
use crate::linked::Exports;

type Request = http::Request<RequestBody>;

pub(crate) enum Call {
    Handler(HandlerCall),
    Script(ScriptCall),
}

/// A call that is over.
pub(crate) struct Return {
    /// `None` if the guest was cut short. Dropping it makes an unfinished body look finished, so it
    /// must be kept until the response is closed.
    pub instance: Option<Box<Instance>>,
    /// Whether the guest came to its proper end, from which it can be rewound.
    pub orderly: bool,
    pub outcome: Result<(), Failure>,
}

impl Return {
    fn cut_short(failure: Failure) -> Poll<Self> {
        Poll::Ready(Self { instance: None, orderly: false, outcome: Err(failure) })
    }
}

/// What a trap means for its request.
pub(crate) fn failure(host: &Host, error: &wasmtime::Error) -> Failure {
    if let Some(failure) = error.downcast_ref::<Failure>() {
        return failure.clone();
    }
    // Wasmtime puts the backtrace first, where a list of failures wants the cause.
    let causes: Vec<_> = error.chain().map(ToString::to_string).collect();
    let causes = Vec::from_iter(causes.iter().rev().map(String::as_str)).join("\n");
    match host.refusal() {
        Some(refusal) => refusal.kind.because(format!("{}, and then: {causes}", refusal.detail)),
        None => ErrorKind::Trap.because(causes),
    }
}

impl Call {
    pub fn new(mut instance: Box<Instance>, request: Request) -> Self {
        instance.store.set_epoch_deadline(1);
        match instance.exports {
            Exports::Component { .. } => Self::Handler(HandlerCall::new(instance, request)),
            Exports::Module { .. } => Self::Script(ScriptCall::new(instance, request)),
        }
    }

    pub fn poll(
        &mut self,
        lease: &mut Lease,
        response: &mut Writer,
        context: &mut Context<'_>,
    ) -> Poll<Return> {
        match self {
            Self::Handler(call) => call.poll(lease, response, context),
            Self::Script(call) => call.poll(lease, response, context),
        }
    }
}
