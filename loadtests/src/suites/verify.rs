//! What verifying adds to compiling. Both run in this process, which keeps to one core.

use std::time::Instant;

use anyhow::{Result, anyhow};

use crate::bench::Bench;
use crate::guests::{Subject, Workload};
use crate::results::{Row, Samples, Table};

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let mut table = Table::new("Compiling and verifying, on one core");
    let subjects = Subject::chosen(bench, &[Workload::HELLO, Workload::PYTHON], &mut table)?;
    let backends = bench.registrations(&mut table)?;
    for subject in &subjects {
        for backend in &backends {
            let artifact = std::fs::read(bench.artifact_for(backend.name, subject)?)?;
            bench.progress(format_args!("verify: {}, {}", subject.name, backend.name));
            let mut row = Row::default();
            let mut rounds = Vec::new();
            for _ in 0..bench.rounds_or(3) {
                let began = Instant::now();
                let prepared = (backend.prepare)(&artifact)?;
                let (compile, began) = (began.elapsed(), Instant::now());
                let checked = (backend.verifier.check)(&prepared).map_err(|rejection| {
                    anyhow!("{} is rejected for {}: {rejection:?}", subject.name, backend.name)
                })?;
                rounds.push([compile, began.elapsed()].map(|time| time.as_secs_f64() * 1e3));
                row = Row::default()
                    .text("workload", &subject.name)
                    .text("backend", backend.name)
                    .count("functions", checked.functions)
                    .number("code_mib", checked.code_bytes as f64 / f64::from(1 << 20));
            }
            let [compile, verify] = [0, 1].map(|part| Samples::of(&rounds, |round| round[part]));
            let added = 100.0 * verify.median() / compile.median();
            let row = row.median("compile_ms", compile).median("verify_ms", verify);
            table.push(row.number("added_percent", added));
        }
    }
    Ok(vec![table])
}
