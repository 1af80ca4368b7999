//! What has been going on lately, in the whole server or for one tenant.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::Json;
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::State;
use super::versions::Split;
use crate::admin::Problem;
use crate::admin::access::Caller;
use crate::admin::page::Paging;
use crate::admin::peers::Question;
use crate::admin::query::Query;
use crate::name::Name;
use crate::registry::{Catalog, Function, Tenant};
use crate::telemetry::stats::{self, Counts, Figures, Merged, Stats};
use crate::telemetry::{NotableRequests, timeline};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Reach {
    /// With true, the histograms of all the nodes that answer are merged. Otherwise it tells of this node.
    cluster: Option<bool>,
}

/// Gives the rates and percentiles of the last minute
///
/// A tenant's token gets only its own functions.
#[utoipa::path(get, path = "/v1/stats", params(Reach), responses((status = 200, body = Stats)))]
pub(super) async fn stats(
    admin: State,
    caller: Caller,
    Query(reach): Query<Reach>,
) -> Result<Json<Stats>, Problem> {
    let (tenant, mut merged) = (caller.narrowed_to(None, &admin.registry)?, Merged::default());
    let tenant = tenant.map(|tenant| (tenant.name.clone(), tenant.record.id.clone()));
    if reach.cluster == Some(true) {
        let mut answers = admin.ask_all(|_| Question::Stats { tenant: tenant.clone() }).await;
        while let Some((_, tallies)) = answers.next().await {
            tallies.into_iter().for_each(|tallies| merged.add(tallies));
        }
    } else {
        merged.add(stats::tally(&admin.recorder, tenant.as_ref().map(|(name, _)| name)));
    }
    Ok(Json(merged.into()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Span {
    tenant: Option<Name>,
    /// 1 gives five minutes, and 15 an hour.
    #[param(default = 1)]
    step_s: Option<u32>,
    /// The `time_ms` of the last sample that the caller has.
    after: Option<i64>,
}

/// Gives the figures of each recent interval
///
/// A tenant's token gets only its own requests, and nothing of the host.
#[utoipa::path(get, path = "/v1/timeline", params(Span), responses((status = 200, body = timeline::Report)))]
pub(super) async fn recent_samples(
    admin: State,
    caller: Caller,
    Query(Span { tenant, step_s, after }): Query<Span>,
) -> Result<Json<timeline::Report>, Problem> {
    let tenant = caller.narrowed_to(tenant.as_ref(), &admin.registry)?;
    let series = tenant.as_ref().map(|tenant| &tenant.series);
    let after = after.unwrap_or(0).try_into().unwrap_or(0);
    let report = admin.timeline.report(step_s.unwrap_or(1), after, series);
    Ok(Json(report.map_err(Problem::bad)?))
}

fn functions<'a>(
    catalog: &'a Catalog,
    tenant: Option<&'a Tenant>,
) -> impl Iterator<Item = &'a Arc<Function>> {
    let all = tenant.is_none().then(|| catalog.functions()).into_iter().flatten();
    all.chain(tenant.into_iter().flat_map(|tenant| tenant.functions.values()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Subject {
    tenant: Option<Name>,
    /// It needs a tenant, or a tenant's token.
    function: Option<Name>,
}

/// Lists the latest failed requests, and the slowest recent ones
#[utoipa::path(get, path = "/v1/requests", params(Subject), responses((status = 200, body = NotableRequests)))]
pub(super) async fn notable_requests(
    admin: State,
    caller: Caller,
    Query(subject): Query<Subject>,
) -> Result<Json<NotableRequests>, Problem> {
    let tenant = caller.narrowed_to(subject.tenant.as_ref(), &admin.registry)?;
    let catalog = admin.registry.catalog();
    let chosen = match (tenant.as_deref(), &subject.function) {
        (None, Some(_)) => return Err(Problem::bad("function needs a tenant; add tenant=NAME")),
        (Some(tenant), Some(name)) => vec![tenant.function(name)?],
        (tenant, None) => functions(&catalog, tenant).collect(),
    };
    Ok(Json(admin.recorder.notable(chosen.into_iter().map(|function| &*function.state))))
}

/// Any order but `name` has the highest figure of the last minute first.
#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Order {
    #[default]
    Name,
    Requests,
    Errors,
    Cpu,
    Slowest,
}

impl Order {
    fn key(self, counts: impl FnOnce() -> Counts) -> u128 {
        match self {
            Self::Name => 0,
            Self::Requests => counts().requests.into(),
            Self::Errors => counts().errors.into(),
            Self::Cpu => counts().cpu.as_nanos(),
            Self::Slowest => counts().slowest_us.into(),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Search {
    tenant: Option<Name>,
    /// Only those with this text in `tenant/name`.
    search: Option<String>,
    #[param(inline)]
    sort: Option<Order>,
    /// The `next` of the page before.
    #[param(pattern = "^[0-9]{0,19}$")]
    after: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = FunctionSummaries)]
pub(super) struct Found {
    items: Vec<Summary>,
    /// What to pass as `after` for the next page, or null on the last.
    next: Option<String>,
    /// How many there are on all pages.
    total: usize,
    /// How long a time the figures cover.
    window_s: f64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = FunctionSummary)]
struct Summary {
    tenant: Name,
    name: Name,
    /// The version with the most traffic, and its backend.
    version: u64,
    backend: &'static str,
    traffic: Split,
    /// Null if metrics are off, or the function is beyond `metrics.max_functions`.
    figures: Option<Figures>,
}

/// Searches the functions of every tenant that the caller may see
///
/// Pages are cut by position, so a function whose place changes between two calls may be on both or neither.
#[utoipa::path(get, path = "/v1/functions", params(Search), responses((status = 200, body = Found)))]
pub(super) async fn search_functions(
    admin: State,
    caller: Caller,
    Query(Search { tenant, search, sort, after, limit }): Query<Search>,
) -> Result<Json<Found>, Problem> {
    let tenant = caller.narrowed_to(tenant.as_ref(), &admin.registry)?;
    let (paging, catalog) = (Paging { after, limit }, admin.registry.catalog());
    let (recent, wanted) = (stats::Recent::now(&admin.recorder), search.unwrap_or_default());
    let wanted = wanted.trim().to_lowercase();
    let matches = |function: &&Arc<Function>| {
        let (tenant, name) = (function.state.tenant.as_str(), function.state.name.as_str());
        match wanted.split_once('/') {
            Some((before, after)) => tenant.ends_with(before) && name.starts_with(after),
            None => tenant.contains(&wanted) || name.contains(&wanted),
        }
    };
    let key = |function: &Function| {
        Reverse(sort.unwrap_or_default().key(|| recent.counts(&function.state.series)))
    };
    let found = functions(&catalog, tenant.as_deref()).filter(matches);
    let mut found: Vec<_> = found.map(|function| (key(function), function)).collect();

    let (total, count) = (found.len(), paging.count()? - 1);
    let start = usize::try_from(paging.number()?).map_or(total, |start| start.min(total));
    let end = (start + count).min(total);
    let order = |one: &(_, &Arc<Function>), other: &(_, &Arc<Function>)| {
        let [one, other] = [one, other].map(|(key, of)| (*key, &of.state.tenant, &of.state.name));
        Ord::cmp(&one, &other)
    };
    if end < total {
        found.select_nth_unstable_by(end, order);
    }
    found[..end].sort_unstable_by(order);

    let summary = |(_, function): &(_, &Arc<Function>)| Summary {
        tenant: function.state.tenant.clone(),
        name: function.state.name.clone(),
        version: function.main().version.number,
        backend: function.main().backend().name(),
        traffic: Split(function.record.traffic.clone()),
        figures: recent.figures(&function.state.series),
    };
    Ok(Json(Found {
        items: found[start..end].iter().map(summary).collect(),
        next: (end < total).then(|| end.to_string()),
        total,
        window_s: recent.window_s,
    }))
}
