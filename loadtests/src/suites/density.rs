//! How many sandboxes one process holds, and what each costs.
//!
//! Each count is taken by a child process that drives one backend directly, since a connection
//! apiece would cost more than a sandbox, and what an earlier count had freed would hide their cost.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use berth_pool::{Budget, Error, Kernel, Options, Owner};
use berth_sandbox::{Backend, Registration, Renewal};
use serde::{Deserialize, Serialize};

use crate::bench::Bench;
use crate::guests::Workload;
use crate::host::{self, Process, Usage};
use crate::load::{Call, Direct};
use crate::results::{Row, Table};

/// The hidden subcommand that runs [`hold`].
pub const COMMAND: &str = "internal-hold";

const MEMORY_LIMIT: usize = 128 << 20;
/// How many are started when they answer, and when they wait, unless the user says.
const USUAL: [u32; 2] = [256_000, 100_000];

/// What the host must have left. It is looked at once in this many starts.
const SPARE_MEMORY_MIB: f64 = 1024.0;
const STARTS_PER_LOOK: usize = 1024;

#[derive(Serialize, Deserialize)]
struct Held {
    count: usize,
    resident_kib: f64,
    page_tables_kib: f64,
    mappings: usize,
    descriptors: usize,
    start_us: f64,
    stopped_by: String,
}

/// The backend with the most slots, up to `wanted`, that the address space has room for.
fn open(registration: &Registration, wanted: usize) -> Result<(Box<dyn Backend>, usize)> {
    let (kernel, mut slots) = (Kernel::probe(&[]), wanted);
    loop {
        let options =
            Options { kept: Budget::new(usize::MAX), ..Options::new(kernel.clone(), slots) };
        match (registration.open)(&options.into()) {
            Ok(backend) => return Ok((backend, slots)),
            Err(reason) if slots == 1 => return Err(anyhow!(reason)),
            Err(_) => slots = slots * 15 / 16,
        }
    }
}

/// Calls `start` up to `wanted` times, and measures the process before it lets go of the results.
fn fill<T>(
    slots: usize,
    wanted: usize,
    mut start: impl FnMut() -> Result<T>,
) -> Result<(Vec<T>, Held)> {
    let (before, began, mut all) =
        (Usage::of_this_process()?, Instant::now(), Vec::with_capacity(slots));
    let mut stopped_by = if slots < wanted { "address space" } else { "--sandboxes" }.to_owned();
    while all.len() < slots {
        let is_short = all.len() % STARTS_PER_LOOK == 1 && host::available_mib() < SPARE_MEMORY_MIB;
        match if is_short { Err(anyhow!("the host's memory")) } else { start() } {
            Ok(one) => all.push(one),
            Err(error) if all.is_empty() => return Err(error),
            Err(error) => {
                stopped_by = format!("{error:#}");
                break;
            }
        }
    }
    let (count, elapsed, full) = (all.len(), began.elapsed(), Usage::of_this_process()?);
    let each_kib = |mib: fn(&Usage) -> f64| (mib(&full) - mib(&before)) * 1024.0 / count as f64;
    let held = Held {
        count,
        resident_kib: each_kib(|usage| usage.resident_mib),
        page_tables_kib: each_kib(|usage| usage.page_tables_mib),
        mappings: std::fs::read_to_string("/proc/self/maps")?.lines().count(),
        descriptors: std::fs::read_dir("/proc/self/fd")?.count(),
        start_us: elapsed.as_secs_f64() * 1e6 / count as f64,
        stopped_by,
    };
    Ok((all, held))
}

/// Holds sandboxes of `artifact`, and prints what they took. With an `answer` they give it, and without
/// one they wait in mid-request.
pub fn hold(
    registration: &Registration,
    wanted: usize,
    artifact: &Path,
    answer: Option<&Path>,
) -> Result<()> {
    let (backend, slots) = open(registration, wanted)?;
    let program =
        backend.load(&registration.prepare_here(&std::fs::read(artifact)?)?, MEMORY_LIMIT)?;
    let call = match answer {
        Some(answer) => Call { answer: Some(std::fs::read(answer)?.into()), ..Call::get("/", "") },
        None => Call { method: http::Method::POST, ..Call::get("/wait", "done\n") },
    };
    let direct = Direct::new(program, call, MEMORY_LIMIT);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let _runtime = runtime.enter();

    let held = if answer.is_some() {
        let ask = |version| {
            let renewal = direct.finish(direct.start(version)?)?;
            ensure!(renewal == Renewal::Rewind, "the sandbox was not kept: {renewal:?}");
            Ok(version)
        };
        // A version apiece gives each request a sandbox of its own.
        let (mut count, mut usurper) = (0, None);
        let (mut versions, held) = fill(slots, wanted, || {
            let version = ask(Owner::unique())?;
            count += 1;
            // With slots to spare, only a lack of mappings makes the oldest give way.
            if backend.stats().warm < count {
                usurper = Some(version);
                return Err(Error::Mappings.into());
            }
            Ok(version)
        })?;
        versions[0] = usurper.unwrap_or(versions[0]);
        versions.into_iter().try_for_each(|version| ask(version).map(drop))?;
        ensure!(backend.stats().warm == held.count, "the backend does not hold them all");
        held
    } else {
        let version = Owner::unique();
        direct.gate.set_shut(true);
        let (waiting, held) = fill(slots, wanted, || direct.start(version)?.suspend())?;
        ensure!(backend.stats().busy == held.count, "the backend does not hold them all");
        direct.gate.set_shut(false);
        waiting.into_iter().try_for_each(|started| direct.finish(started).map(drop))?;
        held
    };
    println!("{}", serde_json::to_string(&held)?);
    // The kernel frees them far sooner than dropping each would.
    std::process::exit(0)
}

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let hello = Workload::HELLO.required(bench)?.artifact()?.to_owned();
    let cases = [
        (
            "have each answered a request",
            "answered again",
            Some(vec![hello.clone(), hello.with_extension("answer")]),
        ),
        ("wait in the middle of a request", "finished", None),
    ];
    let mut tables = Vec::new();
    for ((state, end, files), usual) in cases.into_iter().zip(USUAL) {
        let mut table = Table::new(format!("Sandboxes that {state}, with a limit of 128 MiB"));
        for backend in bench.registrations(&mut table)? {
            let files = match &files {
                Some(_) if bench.is_native(backend.name) => {
                    table.note(format!("{} keeps no sandbox once it has answered.", backend.name));
                    continue;
                }
                Some(files) => files.clone(),
                None => vec![bench.load_guest(backend.name)?],
            };
            bench.progress(format_args!("density: {}", backend.name));
            let mut command = host::tethered("/proc/self/exe");
            let wanted = bench.args.sandboxes.unwrap_or(usual).to_string();
            command.args(["bench", COMMAND, backend.name, &wanted]).args(&files);
            let output = Process::output(command, bench.cores.all())?;
            let held: Held = serde_json::from_str(&output)
                .ok()
                .with_context(|| format!("{}: {output}", backend.name))?;
            let row = Row::default().text("backend", backend.name).count("held", held.count);
            let row = row
                .number("resident_kib", held.resident_kib)
                .number("page_tables_kib", held.page_tables_kib);
            let row = row.count("mappings", held.mappings).count("descriptors", held.descriptors);
            table.push(row.number("start_us", held.start_us).text("stopped_by", held.stopped_by));
        }
        table.note(format!(
            "The sizes are for each sandbox. Every one then {end}, and was checked."
        ));
        tables.push(table);
    }
    Ok(tables)
}
