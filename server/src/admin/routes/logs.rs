//! A function's log, as a list or as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use http::HeaderMap;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;
use utoipa::IntoParams;

use super::State;
use crate::admin::Problem;
use crate::admin::access::Scope;
use crate::admin::log_reader::{LogLine, LogReader};
use crate::admin::page::{Page, Paging};
use crate::admin::query::Query;
use crate::registry::Actor;
use crate::telemetry::RequestId;

/// A follower looks for new entries this often, so that no guest ever has to wake one.
const POLL: Duration = Duration::from_millis(100);
/// In a cluster each look asks every node.
const CLUSTER_POLL: Duration = Duration::from_millis(500);
/// A comment this often keeps proxies from closing a quiet stream.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Options {
    /// The id of the last entry that the caller has.
    after: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// Without `after`, begin with this many of the newest entries, and not with the oldest.
    last: Option<u64>,
    /// Only the entries of the request with this `berth-request-id`.
    #[param(value_type = Option<String>, pattern = "^[0-9a-f]{24}$")]
    request_id: Option<RequestId>,
    /// Send each entry as a server-sent event, and go on as more come.
    follow: Option<bool>,
}

/// Lists or follows a function's output and failures
#[utoipa::path(get, path = "/v1/tenants/{tenant}/functions/{function}/logs", params(Options),
    responses((status = 200, content((Page<LogLine> = "application/json"), ("text/event-stream")))))]
pub(super) async fn logs(
    admin: State,
    scope: Scope,
    Query(options): Query<Options>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let Options { after, limit, last, request_id, follow } = options;
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()).map(str::to_owned);
    let (function, paging) =
        (scope.function()?.state.clone(), Paging { after: resumed.or(after), limit });
    let (after, count) = (paging.number()?, paging.count()?);
    let mut reader = LogReader::new(admin.0, &scope.tenant, function, request_id, after);
    if let Some(last) = last.filter(|_| paging.after.is_none()) {
        reader.leave(last).await;
    }
    if follow != Some(true) {
        let lines = reader.read(count).await;
        return Ok(paging.page(lines, |line| line.entry.id.to_string())?.into_response());
    }
    let follower = Follower { reader, actor: scope.actor, _call: scope.tenant.long_call()? };
    let events = stream::unfold(follower, async |mut follower| {
        Some((Ok::<_, Infallible>(follower.next().await?), follower))
    });
    Ok((
        [(CONTENT_TYPE, "text/event-stream"), (CACHE_CONTROL, "no-store")],
        Body::from_stream(events),
    )
        .into_response())
}

struct Follower {
    reader: LogReader,
    actor: Actor,
    _call: OwnedSemaphorePermit,
}

impl Follower {
    /// The next events, or `None` once the token or the function is gone.
    async fn next(&mut self) -> Option<String> {
        let began = Instant::now();
        while began.elapsed() < KEEP_ALIVE {
            tokio::time::sleep(if self.reader.is_merged() { CLUSTER_POLL } else { POLL }).await;
            if !self.may_go_on() {
                return None;
            }
            let lines = self.reader.read(usize::MAX).await;
            if !lines.is_empty() {
                // JSON has no raw line ends, so a guest cannot forge an event.
                let event =
                    |line: &LogLine| format!("id: {}\ndata: {}\n\n", line.entry.id, json!(line));
                return Some(lines.iter().map(event).collect());
            }
        }
        Some(":\n\n".to_owned())
    }

    fn may_go_on(&self) -> bool {
        let (catalog, function) = (self.reader.admin.registry.catalog(), &self.reader.function);
        let present = catalog.function(function.tenant.as_str(), function.name.as_str());
        self.actor.is_valid(&catalog)
            && present.is_some_and(|present| Arc::ptr_eq(&present.state, function))
    }
}
