//! Runs functions on their schedules.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use berth_sandbox::{ErrorKind, RequestBody};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Empty};
use tokio::task::JoinHandle;

use super::Front;
use super::inner::Inner;
use crate::cluster::Claim;
use crate::name::Name;
use crate::registry::records::Schedule;
use crate::registry::{Catalog, Function, Release};
use crate::telemetry::{GuestLog, RequestId};
use crate::time::Time;
use crate::workers::Worker;

const SECOND: Duration = Duration::from_secs(1);
/// How often a run that has answered is asked whether its guest has ended.
const LOOK_PERIOD: Duration = Duration::from_millis(20);
/// Each node waits for a random time of up to this before it claims a run, so that the nearest does not get all.
const SPREAD_MS: u64 = 100;
/// What a run may take beyond its wall limit, to load its code and wait for a slot.
const START_ALLOWANCE: Duration = Duration::from_secs(30);

/// If the clock is set back by more than this, runs are planned anew. Otherwise they wait for their times.
const MAX_STEP_BACK: Duration = Duration::from_secs(10);

/// A function that has a schedule, or whose last run is not over.
#[derive(Default)]
struct Entry {
    /// The next run, and the schedule that says so.
    next: Option<(Time, Schedule)>,
    run: Option<JoinHandle<()>>,
    /// When that was due. It is not repeated if the clock comes by again.
    last: Option<Time>,
}

/// Runs for as long as the server takes requests. Runs that fell due before it began are not made up.
pub async fn run(front: Arc<Front>, workers: Vec<Arc<Worker>>) {
    let mut entries: HashMap<(Name, Name), Entry> = HashMap::new();
    let (mut known, mut workers) = (Weak::new(), workers.iter().cycle());
    let mut now = Time::now();
    loop {
        let (before, present) = (now, Time::now());
        tokio::time::sleep(present.floor(SECOND).plus(SECOND).since(present)).await;
        let catalog = Arc::clone(&front.registry.catalog());
        now = Time::now();
        if before.since(now) > MAX_STEP_BACK {
            entries.values_mut().for_each(|entry| entry.next = None);
            known = Weak::new();
        }
        if !Weak::ptr_eq(&known, &Arc::downgrade(&catalog)) {
            known = Arc::downgrade(&catalog);
            plan(&mut entries, &catalog, before.min(now).max(now.minus(MAX_STEP_BACK)));
        }
        for ((tenant, name), entry) in &mut entries {
            let Some((due, schedule)) = entry.next.take_if(|(due, _)| *due <= now) else {
                continue;
            };
            let release = catalog
                .function(tenant.as_str(), name.as_str())
                .and_then(|function| function.pick());
            let (Some(release), Some(worker)) = (release, workers.next()) else { continue };
            entry.next = schedule.after(now).map(|next| (next, schedule.clone()));
            if entry.last.replace(due) == Some(due) {
                continue;
            }
            if entry.run.as_ref().is_some_and(|run| !run.is_finished()) {
                // In a cluster, the node that claims it says so. That may be this one.
                worker.runtime.spawn(skip_run(front.clone(), release.clone(), due));
            } else {
                let (front, release) = (front.clone(), release.clone());
                let run = claim_run(front, worker.clone(), release, schedule.to_string(), due);
                entry.run = Some(worker.runtime.spawn(run));
            }
        }
    }
}

/// That of the version with the most traffic.
fn schedule_of(function: &Function) -> Option<&Schedule> {
    function.serving().next().and(function.main().version.settings.schedule.as_ref())
}

fn plan(entries: &mut HashMap<(Name, Name), Entry>, catalog: &Catalog, since: Time) {
    let active = catalog.tenants.values().filter(|tenant| !tenant.record.settings.suspended);
    let scheduled = active.flat_map(|tenant| tenant.functions.values()).filter_map(|function| {
        Some(((function.state.tenant.clone(), function.state.name.clone()), schedule_of(function)?))
    });
    let scheduled: HashMap<_, _> = scheduled.collect();
    entries.retain(|key, entry| {
        entry.next.take_if(|(_, old)| scheduled.get(key) != Some(&&*old));
        scheduled.contains_key(key) || entry.run.as_ref().is_some_and(|run| !run.is_finished())
    });
    for (key, schedule) in scheduled {
        let entry = entries.entry(key).or_default();
        entry.next = entry.next.take().or_else(|| Some((schedule.after(since)?, schedule.clone())));
    }
}

/// The name of a function's runs in its cluster.
fn task_of(front: &Front, release: &Release) -> Option<String> {
    let id = front.registry.catalog().tenant_of(release)?.record.id.clone();
    Some(format!("{id}.{}", release.function.name))
}

fn note_overlap(front: &Front, release: &Release, due: Time) {
    note(
        front,
        release,
        RequestId::random(),
        &format!("the run for {due} was skipped, since the last has not ended"),
    );
}

async fn skip_run(front: Arc<Front>, release: Arc<Release>, due: Time) {
    let is_ours = match front.registry.cluster().zip(task_of(&front, &release)) {
        Some((cluster, task)) => cluster.claims.is_first(&task, due).await.unwrap_or(false),
        None => true,
    };
    if is_ours {
        note_overlap(&front, &release, due);
    }
}

/// In a cluster, only the node that claims it first makes it. One that is cut off or cannot serve the function
/// leaves it to the others.
async fn claim_run(
    front: Arc<Front>,
    worker: Arc<Worker>,
    release: Arc<Release>,
    schedule: String,
    due: Time,
) {
    // It counts as a request from the moment that it is made.
    let request = || Inner::new(front.clone(), worker, release.clone());
    let Some(cluster) = front.registry.cluster() else {
        return make_run(&front, request(), schedule, due).await;
    };
    let (Some(task), true) = (task_of(&front, &release), front.registry.can_serve(&release).await)
    else {
        return;
    };
    tokio::time::sleep(Duration::from_millis(rand::random_range(0..SPREAD_MS))).await;
    let most = Duration::from_millis(release.limits.wall_ms) + START_ALLOWANCE;
    let claimed = async { cluster.check().map(|()| cluster.claims.begin(&task, due, most))?.await };
    match claimed.await {
        Ok(Claim::Won(run)) => {
            make_run(&front, request(), schedule, due).await;
            let _ = cluster.claims.end(run).await;
        }
        Ok(Claim::Overlaps) => note_overlap(&front, &release, due),
        Ok(Claim::Lost) => {}
        Err(trouble) => note(
            &front,
            &release,
            RequestId::random(),
            &format!("the run for {due} is left to the other nodes: {trouble}"),
        ),
    }
}

async fn make_run(front: &Front, mut inner: Inner, schedule: String, due: Time) {
    let began = Instant::now();
    let outcome = ask(&mut inner, schedule, due).await;
    while inner.is_running() {
        tokio::time::sleep(LOOK_PERIOD).await;
    }
    let outcome = outcome.map_or_else(
        |why| format!("failed: {why}"),
        |status| format!("answered {}", status.as_u16()),
    );
    let text = format!("the run for {due} {outcome}, and took {} ms", began.elapsed().as_millis());
    note(front, &inner.release, inner.id, &text);
}

async fn ask(inner: &mut Inner, schedule: String, due: Time) -> Result<StatusCode, String> {
    let mut request = Request::new(RequestBody::new(Empty::new().map_err(|never| match never {})));
    for (name, value) in [("berth-schedule", schedule), ("berth-scheduled-time", due.to_string())] {
        request
            .headers_mut()
            .insert(name, HeaderValue::try_from(value).map_err(|error| error.to_string())?);
    }
    inner.start(request, None).await.map_err(|failure| failure.to_string())?;
    let status = inner.head().await.map_err(ErrorKind::name)?.status;
    while let Some(frame) = inner.frame().await {
        frame.map_err(|failure| failure.kind.name())?;
    }
    Ok(status)
}

fn note(front: &Front, release: &Release, id: RequestId, text: &str) {
    GuestLog::new(id, 0, &front.config.retention).note(release, &format!("schedule: {text}"));
}
