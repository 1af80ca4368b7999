//! The latency of a hello on one connection, while other requests keep the same core busy.
//!
//! Every run has a server of its own, because `wasmtime serve` does not cancel a guest whose
//! client has hung up. It also serves only one component, so both sides are routes of one guest.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::bench::Bench;
use crate::guests::Route;
use crate::load::{Clients, Endpoint, Tally};
use crate::results::{Row, Table};
use crate::servers::{Backends, Berth, BerthOptions, Wasmtime};

const WARM_UP: Duration = Duration::from_millis(200);

/// The longest wait for all the busy requests to start. The table shows how many did.
const RAMP: Duration = Duration::from_secs(3);

/// By default the server would refuse most of 200 long requests, which would make its task easier.
const RUN_ALL: &[(&str, &str)] = &[("BERTH_SCHEDULER_SHARING", "256")];

/// What the hello has to share its core with.
struct Case {
    name: &'static str,
    route: Route,
    requests: u32,
    same_tenant: bool,
    on_peer: bool,
}

impl Case {
    const fn new(name: &'static str, route: Route, requests: u32) -> Self {
        Self { name, route, requests, same_tenant: false, on_peer: false }
    }
}

const CASES: [Case; 7] = [
    Case { on_peer: true, ..Case::new("nothing", Route::Spin, 0) },
    Case { on_peer: true, ..Case::new("compute", Route::Spin, 8) },
    Case { on_peer: true, ..Case::new("compute", Route::Spin, 200) },
    Case::new("host calls", Route::HostCalls, 8),
    Case::new("128 MiB copies", Route::Copy, 4),
    Case::new("100 MiB allocations", Route::Allocate, 4),
    Case { same_tenant: true, ..Case::new("own tenant's compute", Route::Spin, 8) },
];

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let artifact = bench.guests.load()?;
    let backends = Backends::discover(bench)?.chosen_or_all();
    let artifacts =
        backends.iter().map(|backend| bench.load_guest(backend)).collect::<Result<Vec<_>>>()?;
    let wasmtime = Wasmtime::find(bench);
    let rounds = bench.rounds_or(2);
    let mut table = Table::new("A hello's latency on one connection, on a busy core");
    for case in &CASES {
        let peer = wasmtime.as_ref().filter(|_| case.on_peer);
        let mut of_backends: Vec<_> = backends.iter().map(|_| Findings::default()).collect();
        let mut of_peer = Findings::default();
        for round in 1..=rounds {
            let Case { name, requests, .. } = case;
            bench.progress(format_args!("neighbour, {name} ({requests}): round {round}/{rounds}"));
            for ((backend, own), findings) in backends.iter().zip(&artifacts).zip(&mut of_backends)
            {
                findings.add_berth_run(bench, case, own, backend)?;
            }
            if let Some(peer) = peer {
                let cores = bench.cores.server(1);
                let server = peer.serve(bench, &artifact, Wasmtime::YIELDING, cores)?;
                of_peer.add_peer_run(bench, case, &server.root)?;
            }
        }
        for (backend, findings) in backends.iter().zip(&of_backends) {
            findings.describe(&mut table, case, &format!("berth {backend}"), &of_peer);
        }
        if peer.is_some() {
            of_peer.describe(&mut table, case, "wasmtime", &of_peer);
        }
    }
    table
        .note("held: the fewest busy requests seen in progress, just before and after the hellos.");
    table.note("scheduler.sharing is raised, so that Berth runs every busy request.");
    table.note(">= marks a lower bound: a hello was still unanswered when the client gave up.");
    table.note("With under 100 hellos, p99 is simply the slowest of them.");
    table.note(Wasmtime::note(wasmtime.as_ref()));
    Ok(vec![table])
}

/// All the rounds of one case on one server.
#[derive(Default)]
struct Findings {
    hellos: Tally,
    busy: Tally,
    held: Option<u64>,
}

impl Findings {
    fn add_berth_run(
        &mut self,
        bench: &Bench,
        case: &Case,
        artifact: &Path,
        backend: &str,
    ) -> Result<()> {
        let options = BerthOptions { settings: RUN_ALL, ..BerthOptions::one_core(bench, backend) };
        let berth = Berth::start(bench, options)?;
        let noisy = berth.deploy("noisy", 1, artifact)?;
        berth.raise_limits("noisy")?;
        let quiet =
            if case.same_tenant { noisy.clone() } else { berth.deploy("quiet", 1, artifact)? };
        let (hello, busy) = connect(case, &quiet, &noisy)?;

        let crowd = busy.keep_busy();
        let held = || berth.admin.metrics().map(|metrics| metrics.busy_slots());
        let deadline = Instant::now() + RAMP;
        sleep(WARM_UP);
        while case.route.is_endless() && held()? < case.requests.into() && Instant::now() < deadline
        {
            sleep(WARM_UP);
        }
        self.saw_held(held()?);
        self.hellos.absorb(hello.run_for(bench.duration_or(3))?);
        // The last hello's slot must not pass for a busy request's.
        sleep(WARM_UP);
        self.saw_held(held()?);
        self.busy.absorb(crowd.hang_up()?);
        Ok(())
    }

    /// The peer has no metrics, so a request counts as held unless something came back.
    fn add_peer_run(&mut self, bench: &Bench, case: &Case, root: &Endpoint) -> Result<()> {
        let (hello, busy) = connect(case, root, root)?;
        let crowd = busy.keep_busy();
        sleep(WARM_UP);
        self.hellos.absorb(hello.run_for(bench.duration_or(3))?);
        let busy = crowd.hang_up()?;
        self.saw_held(u64::from(case.requests).saturating_sub(busy.refused + busy.errors));
        self.busy.absorb(busy);
        Ok(())
    }

    fn saw_held(&mut self, held: u64) {
        self.held = Some(self.held.map_or(held, |fewest| fewest.min(held)));
    }

    fn describe(&self, table: &mut Table, case: &Case, server: &str, peer: &Self) {
        let Self { hellos, busy, held } = self;
        let figure = |tally: &Tally| if tally.unanswered > 0 { Row::at_least } else { Row::number };
        let mut row = Row::default()
            .text("beside", case.name)
            .count("busy", case.requests)
            .text("server", server)
            .count("held", held.unwrap_or(0))
            .count("hellos", hellos.ok);
        for (name, quantile) in
            [("p50_ms", 0.5), ("p99_ms", 0.99), ("p999_ms", 0.999), ("max_ms", 1.0)]
        {
            row = figure(hellos)(row, name, hellos.latency_ms(quantile));
        }
        let ratio = match hellos.unanswered {
            0 => peer.hellos.latency_ms(0.99) / hellos.latency_ms(0.99),
            _ => f64::NAN,
        };
        let row = figure(&peer.hellos)(row, "peer_p99_ratio", ratio);
        table.push(row.count("refused", hellos.refused).count("errors", hellos.errors));

        let place = format!("{server} beside {} ({})", case.name, case.requests);
        if busy.refused + busy.errors > 0 {
            let Tally { refused, errors, .. } = busy;
            table.note(format!("{place}: the busy side had {refused} refusals, {errors} errors."));
        }
        if let Some(error) = hellos.first_error.as_ref().or(busy.first_error.as_ref()) {
            table.note(format!("{place}: the first error was {error}."));
        }
    }
}

/// Opens both sides' connections while the server is quiet, then warms the hello up.
fn connect(case: &Case, quiet: &Endpoint, noisy: &Endpoint) -> Result<(Clients, Clients)> {
    let target = Route::Hello.target(quiet);
    let hello = Clients::connect(&target, 1)?;
    let busy = Clients::connect(&case.route.target(noisy), case.requests as usize)?;
    // Connections are accepted in order, so an answer on a later one shows that these all were.
    Clients::connect(&target, 1)?.time_one_each()?;
    Clients::connect(&target, 1)?.run_for(WARM_UP)?;
    Ok((hello, busy))
}
