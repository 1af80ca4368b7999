//! What HFI hardware would gain over each backend, going by a model of its costs.
//!
//! The model isolates nothing. So it exists only here, in the benchmark's own process, where there is no
//! socket and no tenant, and every backend is driven the same way beside it.

use std::time::{Duration, Instant};

use anyhow::Result;
use berth_pool::{Cleaning, Owner};
use berth_sandbox::Registration;
pub use berth_wasm::HFI_MODEL as MODEL;

use super::in_process::Opened;
use crate::bench::Bench;
use crate::guests::{Subject, Workload};
use crate::load::{Call, Direct};
use crate::results::{Row, Samples, Table};

const MEMORY_LIMIT: usize = 128 << 20;
/// Nearly all of that limit.
const GROWTH_STEPS: usize = 2000;

struct Entrant {
    name: &'static str,
    direct: Direct,
    version: Owner,
    each_us: Samples,
}

impl Entrant {
    fn new(bench: &Bench, backend: &Registration, subject: &Subject) -> Result<Self> {
        let (opened, artifact) = (Opened::new(backend, Cleaning::Auto)?, subject.bytes()?);
        let load = || opened.load(&artifact, subject.call.clone(), MEMORY_LIMIT);
        let direct = bench.cores.all().inherited_by(load)??;
        let entrant = Self {
            name: backend.name,
            direct,
            version: Owner::unique(),
            each_us: Samples::default(),
        };
        entrant.time(Duration::ZERO)?;
        Ok(entrant)
    }

    /// Asks at least once, and returns the microseconds that each answer and its reset took.
    fn time(&self, duration: Duration) -> Result<f64> {
        let (began, mut done) = (Instant::now(), 0.0);
        while done == 0.0 || began.elapsed() < duration {
            self.direct.finish(self.direct.start(self.version)?)?;
            done += 1.0;
        }
        Ok(began.elapsed().as_secs_f64() * 1e6 / done)
    }
}

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let mut table = Table::new("A model of HFI beside each backend, with no HTTP and no scheduler");
    let mut subjects = Subject::chosen(bench, Workload::USUAL, &mut table)?;
    if bench.args.workloads.is_empty() {
        let call = Call::get(&format!("/grow/{GROWTH_STEPS}"), "done\n");
        subjects.push(Subject {
            name: "grow".into(),
            artifact: Some(bench.guests.load()?),
            script: None,
            call,
            connections: 1,
        });
        table.note(format!("grow: grows its heap by 64 KiB, {GROWTH_STEPS} times."));
    }
    let backends = bench.registrations(&mut table)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let _runtime = runtime.enter();
    for subject in &subjects {
        bench.progress(format_args!("hfi: {}", subject.name));
        let entrants = backends
            .iter()
            .copied()
            .chain([&MODEL])
            .map(|backend| Entrant::new(bench, backend, subject));
        let mut entrants = entrants.collect::<Result<Vec<_>>>()?;
        for _ in 0..bench.rounds_or(5) {
            for entrant in &mut entrants {
                let each_us =
                    entrant.time(bench.args.duration.unwrap_or(Duration::from_millis(100)))?;
                entrant.each_us.push(each_us);
            }
        }
        let model_us = entrants.last().map_or(f64::NAN, |model| model.each_us.median());
        for Entrant { name, each_us, .. } in entrants {
            let (spread, gain) = (each_us.spread_percent(), each_us.median() / model_us);
            let row = Row::default().text("workload", &subject.name).text("backend", name);
            table.push(
                row.median("each_us", each_us)
                    .number("spread_percent", spread)
                    .number("hfi_gain", gain),
            );
        }
    }
    table.note("hfi-model is an emulation of costs, and isolates nothing: no processor has HFI. It has adjacent slots, no bounds checks, no mprotect, and a fence at each entry and exit.");
    table.note("hfi_gain is the model's speed over the backend's.");
    Ok(vec![table])
}
