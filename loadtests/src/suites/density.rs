//! How many sandboxes one process holds in the middle of a request, and what each costs.
//!
//! It drives each backend in this process, since a connection apiece would cost more than a sandbox.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use anyhow::{Result, anyhow, bail, ensure};
use berth_pool::{Kernel, Options};
use berth_sandbox::response::{self, Reader, Writer};
use berth_sandbox::{
    Backend, Environment, Failure, Invocation, Program, Registration, RequestBody, Sandbox,
    Services, Stream,
};
use bytes::Bytes;
use hyper::body::{Body, Frame};

use crate::bench::Bench;
use crate::host::Usage;
use crate::results::{Row, Table};

const MEMORY_LIMIT: usize = 128 << 20;

/// A request's body, which is empty and ends when the gate opens.
struct Gate(Arc<AtomicBool>);

impl Body for Gate {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        if self.0.load(Relaxed) { Poll::Ready(None) } else { Poll::Pending }
    }
}

/// A server with no variables, no log and no budget.
#[derive(Default)]
struct Bare(Environment);

impl Services for Bare {
    fn environment(&self) -> &Environment {
        &self.0
    }

    fn log(&self, _: Stream, _: &[u8]) {}

    fn reserve(&self, _: usize) -> Result<(), Failure> {
        Ok(())
    }
}

struct Waiting {
    sandbox: Box<dyn Sandbox>,
    writer: Writer,
    reader: Reader,
}

fn context() -> Context<'static> {
    Context::from_waker(Waker::noop())
}

impl Waiting {
    fn start(program: &Arc<dyn Program>, open: &Arc<AtomicBool>) -> Result<Self> {
        let request = http::Request::post("/wait")
            .header("host", "localhost")
            .body(RequestBody::new(Gate(open.clone())))?;
        let (mut writer, reader) = response::channel(request.method());
        let invocation =
            Invocation { request, memory_limit: MEMORY_LIMIT, services: Arc::new(Bare::default()) };
        let mut sandbox = program.clone().start(0, invocation)?;
        if let Poll::Ready(outcome) = sandbox.poll(&mut writer, &mut context()) {
            bail!("the guest did not wait: {outcome:?}");
        }
        Ok(Self { sandbox, writer, reader })
    }

    /// Runs it to its end, which takes a few turns, and checks its answer.
    fn finish(mut self) -> Result<()> {
        let outcome = (0..100)
            .map(|_| self.sandbox.poll(&mut self.writer, &mut context()))
            .find(Poll::is_ready);
        let Some(Poll::Ready(outcome)) = outcome else { bail!("the guest did not finish") };
        self.writer.close(outcome)?;
        let answer = Pin::new(&mut self.reader)
            .poll_frame(&mut context())
            .map_ok(|frame| frame.into_data().ok());
        ensure!(
            answer == Poll::Ready(Some(Ok(Some("done\n".into())))),
            "the guest gave a wrong answer"
        );
        Ok(())
    }
}

/// The backend with the most slots, up to `wanted`, that the address space has room for.
fn open(registration: &Registration, wanted: usize) -> Result<(Box<dyn Backend>, usize)> {
    let (kernel, mut slots) = (Kernel::probe(&[]), wanted);
    loop {
        match (registration.open)(&Options::new(kernel.clone(), slots)) {
            Ok(backend) => return Ok((backend, slots)),
            Err(reason) if slots == 1 => return Err(anyhow!(reason)),
            Err(_) => slots = slots * 15 / 16,
        }
    }
}

fn fill(
    registration: &Registration,
    artifact: &[u8],
    wanted: usize,
    table: &mut Table,
) -> Result<()> {
    let (backend, slots) = open(registration, wanted)?;
    let program = backend.load(&registration.prepare_here(artifact)?, MEMORY_LIMIT)?;
    let (gate, mut held, began) =
        (Arc::new(AtomicBool::new(false)), Vec::with_capacity(slots), Instant::now());
    let mut limit = (slots < wanted).then(|| "address space".to_owned());
    let mut halfway = (0, Usage::of_this_process()?);
    while held.len() < slots {
        match Waiting::start(&program, &gate) {
            Ok(waiting) => held.push(waiting),
            Err(error) if held.is_empty() => return Err(error),
            Err(error) => {
                limit = Some(format!("{error:#}"));
                break;
            }
        }
        // The first half uses up whatever the allocator had to spare.
        if held.len() == slots / 2 {
            halfway = (held.len(), Usage::of_this_process()?);
        }
    }
    let (count, elapsed, full) = (held.len(), began.elapsed(), Usage::of_this_process()?);
    let mappings = std::fs::read_to_string("/proc/self/maps")?.lines().count();
    gate.store(true, Relaxed);
    held.into_iter().try_for_each(Waiting::finish)?;

    let each_kib = |mib: fn(&Usage) -> f64| {
        (mib(&full) - mib(&halfway.1)) * 1024.0 / (count - halfway.0) as f64
    };
    let row = Row::default().text("backend", registration.name).count("held", count);
    let row = row
        .number("resident_kib", each_kib(|usage| usage.resident_mib))
        .number("page_tables_kib", each_kib(|usage| usage.page_tables_mib));
    let row = row
        .count("mappings", mappings)
        .number("start_us", elapsed.as_secs_f64() * 1e6 / count as f64);
    table.push(row.text("stopped_by", limit.unwrap_or_else(|| "--sandboxes".to_owned())));
    Ok(())
}

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let artifact = std::fs::read(bench.guests.load()?)?;
    let mut table =
        Table::new("Sandboxes that wait in the middle of a request, with a limit of 128 MiB");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let _runtime = runtime.enter();
    for registration in bench.registrations()? {
        bench.progress(format_args!("density: {}", registration.name));
        fill(registration, &artifact, bench.args.sandboxes as usize, &mut table)?;
    }
    table.note("The sizes are for each sandbox. Every one then finished with the right answer.");
    Ok(vec![table])
}
