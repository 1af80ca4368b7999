//! What a server holds when it has no tenants, before the soak and after it.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::results::{Row, Table};
use crate::servers::Berth;

/// Longer than an idle thread is kept, or deleted code goes uncounted.
const REST: Duration = Duration::from_secs(16);
/// How much longer the levels get to come back.
const PATIENCE: Duration = Duration::from_secs(30);

/// Each level, and by how much it may exceed its start. With `None` it must not at all, or the run fails.
///
/// The allocators keep some of what is freed, and the C library keeps ended threads' stacks. The timeline
/// takes an hour to fill, and the audit log grows.
const LEVELS: [(&str, Option<f64>); 7] = [
    ("resident MiB, without files", Some(1.25)),
    ("mappings", Some(1.25)),
    ("threads", Some(1.25)),
    ("descriptors", None),
    ("slots that are not free", None),
    ("processes", None),
    ("files", None),
];

pub struct Levels([f64; LEVELS.len()]);

impl Levels {
    pub fn read(berth: &Berth) -> Result<Self> {
        // The admin client drops connections that have idled through a rest, and the server needs a moment to see that.
        let metrics = berth.admin.metrics()?;
        std::thread::sleep(Duration::from_millis(500));
        let held = berth.server.holdings()?;
        let slots: u64 =
            ["busy", "warm", "dirty", "retired"].map(|state| metrics.slots(state)).iter().sum();
        let count = |name| fs::read_dir(berth.data().join(name)).map(Iterator::count);
        let files = count("artifacts")? + count("unpacked")? + count("tmp")?;
        Ok(Self([
            berth.server.usage()?.anonymous_mib,
            held.mappings as f64,
            held.threads as f64,
            held.descriptors as f64,
            slots as f64,
            held.children as f64,
            files as f64,
        ]))
    }

    /// Once idle things have gone, and the levels are back at `start` or have had time to be.
    pub fn at_rest(berth: &Berth, start: Option<&Self>) -> Result<Self> {
        std::thread::sleep(REST);
        let deadline = Instant::now() + PATIENCE;
        loop {
            let levels = Self::read(berth)?;
            let is_back =
                start.is_none_or(|start| (0..LEVELS.len()).all(|at| levels.is_back(start, at)));
            if is_back || Instant::now() >= deadline {
                return Ok(levels);
            }
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    fn is_back(&self, start: &Self, at: usize) -> bool {
        self.0[at] <= start.0[at] * LEVELS[at].1.unwrap_or(1.0)
    }
}

pub fn compare(fresh: &Levels, start: &Levels, end: &Levels) -> Result<Table> {
    let mut table = Table::new("What the server holds with no tenants");
    for (at, (name, allowance)) in LEVELS.into_iter().enumerate() {
        let (is_back, row) = (end.is_back(start, at), Row::default().text("level", name));
        ensure!(
            is_back || allowance.is_some(),
            "{name} went from {} to {}",
            start.0[at],
            end.0[at]
        );
        let row =
            row.number("fresh", fresh.0[at]).number("start", start.0[at]).number("end", end.0[at]);
        table.push(row.text("back", if is_back { "yes" } else { "no" }));
    }
    table.note("The start is after a warm-up of a twentieth of the time. The first three count as back within a quarter, and the rest only exactly.");
    Ok(table)
}
