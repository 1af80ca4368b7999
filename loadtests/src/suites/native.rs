//! What a native backend costs: beside the same C with no sandbox and as Wasm, for a runtime call, and to verify.
//!
//! The sandboxes are driven within this process, with no HTTP and no scheduler.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use berth_pool::Cleaning;
use berth_sandbox::{Format, Registration};

use super::in_process::{Opened, Work, race};
use crate::bench::Bench;
use crate::load::Call;
use crate::results::{Row, Samples, Table};

/// They were chosen before any was measured.
const PROGRAMS: [&str; 6] = ["zlib", "sqlite", "bzip2", "lz4", "zstd", "expat"];
/// The quickest of the Wasm backends at running code.
const WASM: &str = "guard";
/// A process has to fault its pages in on each run, so these must too.
const CLEANING: Cleaning = Cleaning::Teardown;
const CALLS: u32 = 2_000_000;

fn unsandboxed(program: PathBuf, call: Call) -> Work<'static> {
    Box::new(move || {
        let output = Command::new(&program).env_clear().env("PATH_INFO", &call.path).output()?;
        let is_right = call.answer.as_ref().is_some_and(|answer| output.stdout.ends_with(answer));
        ensure!(output.status.success() && is_right, "{} gave a wrong answer", program.display());
        Ok(())
    })
}

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let mut programs =
        Table::new("C programs: with no sandbox, as native code in one, and as Wasm");
    let mut calls = Table::new("A call that does nothing, there and back");
    let mut verifier = Table::new("The verifier, on one core");
    let named = |name: &str| bench.registered.iter().find(|known| known.name == name);
    let wasm = Opened::new(named(WASM).context("there is no Wasm backend")?, CLEANING)?;
    let chosen = bench.args.backends();
    let backends = bench.registered.iter().filter(|known| known.takes == Format::Native);
    let is_chosen = |known: &&Registration| {
        if chosen.is_empty() {
            !known.is_apart
        } else {
            chosen.iter().any(|name| name == known.name)
        }
    };
    for registration in backends.filter(is_chosen) {
        let native = Opened::new(registration, CLEANING)?;
        measure_programs(bench, [&native, &wasm], &mut programs, &mut verifier)?;
        calls.push(measure_calls(bench, &native)?);
    }
    programs.note("Each time is of a whole run, with the start of its process or sandbox. A cost is the median of the rounds' ratios to no sandbox.");
    programs.note(format!("GCC compiles the first two with the same flags, for glibc and for musl. Clang compiles the Wasm, with SIMD, for {WASM}."));
    calls.note("The system call is getppid.");
    Ok(vec![programs, calls, verifier])
}

fn measure_programs(
    bench: &Bench,
    [native, wasm]: [&Opened<'_>; 2],
    table: &mut Table,
    verifier: &mut Table,
) -> Result<()> {
    let (backend, mut costs) = (native.registration.name, Vec::new());
    let chosen = &bench.args.workloads;
    let unknown = chosen.iter().find(|name| !PROGRAMS.contains(&name.as_str()));
    ensure!(unknown.is_none(), "the workloads of this suite are {}", PROGRAMS.join(", "));
    for name in PROGRAMS
        .into_iter()
        .filter(|name| chosen.is_empty() || chosen.iter().any(|one| one == name))
    {
        bench.progress(format_args!("native: {name}"));
        let Some(program) = bench.guests.program(name)? else {
            table.note(format!("{name} was skipped: its source package cannot be downloaded."));
            continue;
        };
        let artifact = bench.build_native(native.target()?, &program.inputs, &program.flags)?;
        let answer = Some(fs::read(program.folder.join("answer"))?.into());
        let call = Call { answer, ..Call::get("/", "") };
        let works = [
            unsandboxed(program.folder.join("native"), call.clone()),
            native.work(&artifact, call.clone())?,
            wasm.work(&program.folder.join("module.wasm"), call)?,
        ];
        let rounds = race(bench, works)?;
        let [plain, own, of_wasm] = [0, 1, 2].map(|way| Samples::of(&rounds, |round| round[way]));
        let cost = [1, 2].map(|way| Samples::of(&rounds, |round| round[way] / round[0]).median());
        let row = Row::default()
            .text("program", name)
            .text("backend", backend)
            .median("unsandboxed_ms", plain);
        table.push(
            row.median("native_ms", own)
                .median("wasm_ms", of_wasm)
                .number("native_cost", cost[0])
                .number("wasm_cost", cost[1]),
        );
        costs.push(cost);
        verifier
            .push(measure_verifier(bench, native.registration, &artifact)?.text("program", name));
    }
    let [own, of_wasm] = [0, 1].map(|way| {
        (costs.iter().map(|cost| cost[way].ln()).sum::<f64>() / costs.len() as f64).exp()
    });
    table.note(format!(
        "The geometric means of the costs are {own:.3} for {backend}, and {of_wasm:.3} for Wasm."
    ));
    Ok(())
}

fn measure_calls(bench: &Bench, native: &Opened<'_>) -> Result<Row> {
    bench.progress("native: calls");
    let source = bench.load_source()?;
    let (plain, artifact) = (
        source.with_extension(""),
        bench.build_native(native.target()?, std::slice::from_ref(&source), &[])?,
    );
    ensure!(
        Command::new("gcc").arg("-O2").arg(&source).arg("-o").arg(&plain).status()?.success(),
        "gcc failed"
    );
    let call = Call::get(&format!("/calls/{CALLS}"), "done\n");
    let rounds = race(bench, [unsandboxed(plain, call.clone()), native.work(&artifact, call)?])?;
    let [system, runtime] =
        [0, 1].map(|way| Samples::of(&rounds, |round| round[way] * 1e6 / f64::from(CALLS)));
    let row =
        Row::default().text("backend", native.registration.name).median("system_call_ns", system);
    Ok(row
        .median("runtime_call_ns", runtime)
        .number("times_faster", Samples::of(&rounds, |round| round[0] / round[1]).median()))
}

fn measure_verifier(bench: &Bench, backend: &Registration, artifact: &Path) -> Result<Row> {
    let (prepared, check) = ((backend.prepare)(&fs::read(artifact)?)?, backend.verifier.check);
    let verify = || check(&prepared).map_err(|rejection| anyhow!("it is rejected: {rejection:?}"));
    let bytes = verify()?.code_bytes as f64;
    let rounds = race(bench, [Box::new(|| verify().map(drop))])?;
    let row = Row::default().text("backend", backend.name).number("code_kib", bytes / 1024.0);
    Ok(row.median("mb_per_s", Samples::of(&rounds, |[ms]| bytes / ms / 1e3)))
}
