//! What an open dashboard costs a server that has many functions. A browser would run on another
//! machine, so this only asks for what the page asks for, as often.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;

use super::throughput::{Contender, Load, alternate};
use crate::bench::Bench;
use crate::guests::{BUILT_IN_ANSWER, Workload};
use crate::load::{Call, Clients, Wrk};
use crate::results::{Row, Samples, Table};
use crate::servers::{Admin, Backends, Berth, BerthOptions};

const PER_TENANT: u32 = 100;

/// Each view's requests, and the seconds between them, as `dashboards/page` has them.
const VIEWS: [(&str, &[(&str, u64)]); 2] = [
    ("overview", &[(TIMELINE, 2), ("/v1/requests", 5)]),
    ("functions", &[("/v1/functions?sort=requests&limit=50", 5)]),
];
const TIMELINE: &str = "/v1/timeline?step_s=1";

/// Gives how long the answer took. Like the page, it asks only for the last steps of the timeline.
fn ask(admin: &Admin, path: &str, newest_ms: &Cell<u64>) -> Result<Duration> {
    let after =
        if path == TIMELINE { format!("&after={}", newest_ms.get()) } else { String::new() };
    let began = Instant::now();
    let text = admin.get(&format!("{path}{after}"))?;
    let took = began.elapsed();
    let answer: Value = serde_json::from_str(&text)?;
    let newest = answer["samples"].as_array().and_then(|all| all.last()?["time_ms"].as_u64());
    newest_ms.set(newest.unwrap_or(newest_ms.get()));
    Ok(took)
}

fn watch(admin: &Admin, polls: &[(&str, u64)], duration: Duration) -> Result<()> {
    let now = std::time::UNIX_EPOCH.elapsed()?.saturating_sub(Duration::from_secs(2));
    let (began, newest_ms) = (Instant::now(), Cell::new(now.as_millis().try_into()?));
    for second in 0..duration.as_secs().max(1) {
        std::thread::sleep(Duration::from_secs(second).saturating_sub(began.elapsed()));
        for (path, _) in polls.iter().filter(|(_, every)| second % every == 0) {
            ask(admin, path, &newest_ms)?;
        }
    }
    Ok(())
}

/// Each is asked once, so that it has figures to sort by.
fn crowd(bench: &Bench, berth: &Berth) -> Result<()> {
    let (artifact, call) = (berth.built_in_hello()?, Call::get("/", BUILT_IN_ANSWER));
    for index in 0..bench.args.functions {
        let (tenant, function) = (format!("t{}", index / PER_TENANT), format!("f{index}"));
        if index % PER_TENANT == 0 {
            bench.progress(format_args!(
                "dashboard: deploying, {index} of {}",
                bench.args.functions
            ));
            berth.admin.create_tenant(&tenant, 1)?;
        }
        berth.admin.deploy(&tenant, &function, &artifact)?;
        let target = berth.server.root.function(&tenant, &function).call(&call);
        Clients::connect(&target, 1)?.time_one_each()?;
    }
    Ok(())
}

pub fn measure(bench: &Bench) -> Result<Vec<Table>> {
    let (hello, wrk) = (Workload::HELLO.required(bench)?, Wrk::find(bench)?);
    let backends = Backends::discover(bench)?.chosen_or_default();
    let backend = backends.first().context("no backend is available")?;
    let berth = Berth::start(bench, BerthOptions::one_core(bench, backend))?;
    crowd(bench, &berth)?;
    let target = berth.deploy("tenant", 1, hello.artifact()?)?.call(&hello.call);
    let (server, admin) = (Rc::new(berth.server), berth.admin);

    let mut answers = Table::new("What the page asks for, of an idle server");
    let newest_ms = Cell::new(0);
    for (view, polls) in VIEWS {
        for &(path, every_s) in polls {
            let mut times = Samples::default();
            for _ in 0..bench.rounds_or(9) {
                times.push(ask(&admin, path, &newest_ms)?.as_secs_f64() * 1e3);
            }
            let share = times.median() / 10.0 / every_s as f64;
            let row = Row::default().text("view", view).text("request", path);
            answers.push(row.median("answer_ms", times).number("percent_of_core", share));
        }
    }

    let contender = |name: &str| Contender::over(name, server.clone(), vec![target.clone()]);
    let mut contenders = vec![contender("closed")];
    contenders.extend(VIEWS.map(|(view, polls)| {
        let admin = admin.clone();
        contender(view).beside(move |duration| watch(&admin, polls, duration))
    }));
    let load = Load::Closed(&wrk, hello.connections);
    // The difference is near the size of the noise, so it takes more rounds than others.
    alternate(bench, &load, "dashboard", &mut contenders, bench.rounds_or(9))?;
    let mut rates =
        Table::new(format!("A hello among {} functions on one core", bench.args.functions));
    for contender in &contenders {
        rates.push(contender.describe(Row::default(), &[("ratio", contenders.first())]));
    }
    rates.note(
        "Each run starts with a poll, so a run that is short has more than its share of them.",
    );
    Ok(vec![rates, answers])
}
