//! A loaded function, and requests to it with no server in between.

use std::io::Write;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};

use berth_pool::{Feature, Kernel, Options, Owner};
use berth_sandbox::response::{self, Reader, Writer};
use berth_sandbox::storage::Storage;
use berth_sandbox::{
    Bare, Environment, ErrorKind, Failure, Invocation, Pending, Program, Renewal, RequestBody,
    Sandbox, Services, Stream,
};
use berth_system::Session;
use bytes::Bytes;
use http_body::{Body, Frame};
use parking_lot::Mutex;

use crate::backend::WasmBackend;
use crate::engine::Isolation;
use crate::program::{Order, WasmProgram};
use crate::sandbox::WasmSandbox;
use crate::{GUARD, HFI_MODEL, PACKED, STRIPED};

/// More than any guest here needs, unless it waits for ever.
const TURNS: usize = 200;

pub fn context() -> Context<'static> {
    Context::from_waker(Waker::noop())
}

/// Says whether this host has `feature`, and if not, that `what` is skipped.
pub fn has(feature: Feature, what: &str) -> bool {
    let has = Kernel::probe(&[]).has(feature);
    if !has {
        // Not through `eprintln!`, which the test harness hides.
        writeln!(std::io::stderr(), "skipped: {what}, since this host lacks {feature:?}").unwrap();
    }
    has
}

/// A backend of each isolation on which this host can rewind.
pub fn rewinding_backends() -> Vec<Backend> {
    let keys = has(Feature::ProtectionKeys, "striped").then_some(Isolation::Keys);
    let all = [Isolation::Checks, Isolation::Guards].into_iter().chain(keys);
    all.filter(|_| has(Feature::PagemapScan, "rewind"))
        .map(|isolation| Backend::new(isolation, 8))
        .collect()
}

pub struct Backend {
    pub inner: WasmBackend,
    isolation: Isolation,
}

impl Backend {
    pub fn new(isolation: Isolation, slots: usize) -> Self {
        let inner = WasmBackend::new(isolation, &Options::new(Kernel::probe(&[]), slots)).unwrap();
        Self { inner, isolation }
    }

    pub fn load(&self, artifact: &[u8], memory_limit: usize) -> Function {
        let registration = match self.isolation {
            Isolation::Checks => PACKED,
            Isolation::Guards => GUARD,
            Isolation::Keys => STRIPED,
            Isolation::Nothing => HFI_MODEL,
        };
        let program =
            self.inner.program(&registration.prepare_here(artifact).unwrap(), memory_limit);
        Function { program: program.unwrap(), version: Owner::unique(), memory_limit, rewind: true }
    }
}

#[derive(Clone)]
pub struct Function {
    pub program: Arc<WasmProgram>,
    version: Owner,
    memory_limit: usize,
    rewind: bool,
}

/// A request. One with a body is a `POST`.
#[derive(Clone, Debug, Default)]
pub struct Ask {
    pub path: String,
    pub body: Vec<u8>,
    /// Whether its body never ends, so that a guest that reads it all has to be cancelled.
    pub stalls: bool,
    /// The value of the guest's one variable.
    pub variable: u8,
    /// The memory that it may reserve, if that is limited.
    pub budget: Option<usize>,
}

/// All that can be seen of a request from outside.
#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    /// `None` if it was cancelled.
    pub outcome: Option<Result<(), ErrorKind>>,
    pub status: Option<u16>,
    pub body: Vec<u8>,
    pub log: Vec<u8>,
}

#[derive(Default)]
struct Witness {
    environment: Environment,
    seen: Mutex<Answer>,
    budget: AtomicUsize,
    bare: Bare,
}

impl Services for Witness {
    fn environment(&self) -> &Environment {
        &self.environment
    }

    fn log(&self, _: Stream, bytes: &[u8]) {
        self.seen.lock().log.extend_from_slice(bytes);
    }

    fn reserve(&self, bytes: usize) -> Result<(), Failure> {
        let left = self.budget.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes));
        left.map(drop).map_err(|_| ErrorKind::TenantQuota.because("the budget is spent"))
    }

    fn session(&self) -> &Arc<Session> {
        self.bare.session()
    }

    fn begun_session(&self) -> Option<&Arc<Session>> {
        self.bare.begun_session()
    }

    fn storage(&self) -> Option<&dyn Storage> {
        None
    }

    fn call(
        &self,
        function: &str,
        request: http::Request<RequestBody>,
    ) -> Pending<http::Response<RequestBody>> {
        self.bare.call(function, request)
    }
}

struct Upload(Vec<u8>, Arc<AtomicBool>);

impl Body for Upload {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        match std::mem::take(&mut self.0) {
            rest if !rest.is_empty() => Poll::Ready(Some(Ok(Frame::data(rest.into())))),
            _ if self.1.load(Relaxed) => Poll::Pending,
            _ => Poll::Ready(None),
        }
    }
}

impl Function {
    /// The same program, for a version that shares no instance with this one.
    pub fn version(&self, rewind: bool) -> Self {
        Self { version: Owner::unique(), rewind, ..self.clone() }
    }

    pub fn order(&self) -> Order {
        let Self { program, version, memory_limit, rewind } = self.clone();
        Order { program, worker: 0, version, memory_limit, rewind }
    }

    pub fn start(&self, ask: &Ask) -> Running {
        let Self { program, version, memory_limit, rewind } = self.clone();
        Running::new(ask, |request, services| {
            program
                .start(0, Invocation { request, memory_limit, version, rewind, services })
                .unwrap()
        })
    }

    /// Starts a new instance, and also returns the address of its first memory.
    pub fn start_and_locate(&self, ask: &Ask) -> (Running, usize) {
        let lease = self.order().lease_spare().unwrap();
        let address = lease.slots()[0].lock().as_ptr().addr();
        let start = |request, services| {
            Box::new(WasmSandbox::of_new(
                self.order(),
                lease,
                request,
                services,
                self.program.needs.memory_bytes,
            )) as _
        };
        (Running::new(ask, start), address)
    }

    pub fn ask(&self, ask: &Ask) -> (Answer, Renewal) {
        self.start(ask).finish(false)
    }
}

pub struct Running {
    sandbox: Box<dyn Sandbox>,
    writer: Writer,
    reader: Reader,
    witness: Arc<Witness>,
    pub stalled: Arc<AtomicBool>,
}

impl Running {
    fn new(
        ask: &Ask,
        start: impl FnOnce(http::Request<RequestBody>, Arc<dyn Services>) -> Box<dyn Sandbox>,
    ) -> Self {
        let method = if ask.body.is_empty() { http::Method::GET } else { http::Method::POST };
        let ((writer, reader), stalled) =
            (response::channel(&method), Arc::new(AtomicBool::new(ask.stalls)));
        let request =
            http::Request::builder().method(method).uri(&ask.path).header("host", "localhost");
        let request = request.body(RequestBody::new(Upload(ask.body.clone(), stalled.clone())));
        let environment = [("V".to_owned(), ask.variable.to_string())].into();
        let witness = Arc::new(Witness {
            environment,
            budget: ask.budget.unwrap_or(usize::MAX).into(),
            ..Witness::default()
        });
        Self { sandbox: start(request.unwrap(), witness.clone()), writer, reader, witness, stalled }
    }

    pub fn budget_left(&self) -> usize {
        self.witness.budget.load(Relaxed)
    }

    /// Gives the guest one turn, and says whether it has ended.
    pub fn turn(&mut self) -> bool {
        let polled = self.sandbox.poll(&mut self.writer, &mut context());
        let mut seen = self.witness.seen.lock();
        if let Poll::Ready(outcome) = polled {
            seen.outcome = Some(self.writer.close(outcome).map_err(|failure| failure.kind));
        }
        if let Poll::Ready(Ok(head)) = self.reader.poll_head(&mut context()) {
            seen.status = Some(head.status.as_u16());
        }
        while let Poll::Ready(Some(Ok(frame))) =
            Pin::new(&mut self.reader).poll_frame(&mut context())
        {
            seen.body.extend_from_slice(&frame.into_data().unwrap_or_default());
        }
        seen.outcome.is_some()
    }

    /// Runs the guest to its end, or cancels it, and then resets the sandbox.
    pub fn finish(mut self, idle: bool) -> (Answer, Renewal) {
        (0..TURNS).find(|_| self.turn());
        let renewal = std::iter::repeat_with(|| self.sandbox.reset(idle)).flatten().next().unwrap();
        let answer = std::mem::take(&mut *self.witness.seen.lock());
        (answer, renewal)
    }
}

/// Services that nobody looks at.
pub fn nobody() -> Arc<dyn Services> {
    Arc::new(Witness { budget: usize::MAX.into(), ..Witness::default() })
}
