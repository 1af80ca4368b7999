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
use crate::name::Name;
use crate::registry::records::Schedule;
use crate::registry::{Catalog, Function, Release};
use crate::telemetry::{GuestLog, RequestId};
use crate::time::Time;
use crate::workers::Worker;

const SECOND: Duration = Duration::from_secs(1);
/// How often a run that has answered is asked whether its guest has ended.
const LOOK_PERIOD: Duration = Duration::from_millis(20);

/// A function that has a schedule, or whose last run is not over.
#[derive(Default)]
struct Entry {
    /// The next run, and the schedule that says so.
    next: Option<(Time, Schedule)>,
    run: Option<JoinHandle<()>>,
}

/// Runs for as long as the server takes requests. Runs that fell due before it began are not made up.
pub async fn run(front: Arc<Front>, workers: Vec<Arc<Worker>>) {
    let mut entries: HashMap<(Name, Name), Entry> = HashMap::new();
    let (mut known, mut workers) = (Weak::new(), workers.iter().cycle());
    loop {
        let before = Time::now();
        tokio::time::sleep(before.floor(SECOND).plus(SECOND).since(before)).await;
        let (catalog, now) = (Arc::clone(&front.registry.catalog()), Time::now());
        if !Weak::ptr_eq(&known, &Arc::downgrade(&catalog)) {
            known = Arc::downgrade(&catalog);
            plan(&mut entries, &catalog, before);
        }
        for ((tenant, name), entry) in &mut entries {
            let Some((due, schedule)) = entry.next.take_if(|(due, _)| *due <= now) else {
                continue;
            };
            let release = catalog
                .function(tenant.as_str(), name.as_str())
                .and_then(|function| function.pick());
            let (Some(release), Some(worker)) = (release, workers.next()) else { continue };
            if entry.run.as_ref().is_some_and(|run| !run.is_finished()) {
                note(
                    &front,
                    release,
                    RequestId::random(),
                    &format!("the run for {due} was skipped, since the last has not ended"),
                );
            } else {
                let inner = Inner::new(front.clone(), worker.clone(), release.clone());
                entry.run = Some(worker.runtime.spawn(make_run(
                    front.clone(),
                    inner,
                    schedule.to_string(),
                    due,
                )));
            }
            entry.next = schedule.after(now).map(|next| (next, schedule));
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
        entry.next.is_some() || entry.run.as_ref().is_some_and(|run| !run.is_finished())
    });
    for (key, schedule) in scheduled {
        let entry = entries.entry(key).or_default();
        entry.next = entry.next.take().or_else(|| Some((schedule.after(since)?, schedule.clone())));
    }
}

async fn make_run(front: Arc<Front>, mut inner: Inner, schedule: String, due: Time) {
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
    note(&front, &inner.release, inner.id, &text);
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
