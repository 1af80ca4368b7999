//! A function's versions, and how its traffic is split between them.

use axum::Json;
use axum::body::Body;
use http::StatusCode;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::State;
use super::functions::{Tagged, tagged};
use crate::admin::access::Scope;
use crate::admin::page::{Page, Paging};
use crate::admin::query::{Nothing, Query};
use crate::admin::{Admin, Problem, upload};
use crate::compile::Verification;
use crate::input::within;
use crate::registry::records::{Bundle, Settings, Traffic, Version};
use crate::registry::{Digest, Function};
use crate::time::Time;

/// Each version that serves is loaded, and keeps warm slots of its own.
const MAX_SERVING: usize = 10;

#[derive(Serialize, ToSchema)]
#[schema(as = Version)]
pub(super) struct View {
    version: u64,
    digest: Digest,
    assets: Option<Bundle>,
    artifact_bytes: usize,
    backend: String,
    created: Time,
    settings: Settings,
    /// Null while this server has not compiled it, as after an upgrade.
    verification: Option<Verification>,
    /// Its percentage of the requests.
    traffic: u8,
}

/// The percentage of requests for each version, by its number. They total 100.
#[derive(Serialize, ToSchema)]
#[schema(as = Traffic, value_type = HashMap<String, u8>, example = json!({"1": 90, "2": 10}))]
pub(super) struct Split(pub Traffic);

impl Split {
    fn parse(body: &Value) -> Result<Self, String> {
        let mut traffic = Traffic::new();
        for (key, share) in body.as_object().into_iter().flatten() {
            let number = key.parse::<u64>().ok().filter(|number| number.to_string() == *key);
            let number = number.ok_or_else(|| {
                format!(r#"{key:?} is not a version; write {{"1": 90, "2": 10}}"#)
            })?;
            let percent = share.as_u64().and_then(|share| u8::try_from(share).ok());
            let percent = percent.ok_or_else(|| {
                format!("version {key} has {share}, which is not a whole percentage")
            })?;
            traffic.extend((percent > 0).then_some((number, percent)));
        }
        within("the number of versions with traffic", traffic.len(), 0..=MAX_SERVING)?;
        match traffic.values().copied().map(u32::from).sum() {
            100_u32 => Ok(Self(traffic)),
            total => Err(format!("the percentages total {total}, but must total 100")),
        }
    }
}

async fn views(
    admin: &Admin,
    function: &Function,
    numbers: Vec<u64>,
) -> Result<Vec<View>, Problem> {
    let view = |(Version { number, digest, assets, created, settings }, verification)| {
        let kept = function.record.versions.get(&number)?;
        Some(View {
            version: number,
            digest,
            assets,
            artifact_bytes: kept.artifact_bytes,
            backend: settings.backend.clone(),
            created,
            settings,
            verification,
            traffic: function.record.traffic.get(&number).copied().unwrap_or(0),
        })
    };
    let versions = admin.registry.versions(function, numbers).await?;
    Ok(admin.registry.with_verdicts(versions).await?.into_iter().filter_map(view).collect())
}

fn number(scope: &Scope) -> Result<u64, Problem> {
    let text = scope.path.text("version");
    text.parse().map_err(|_| Problem::bad(format!("{text:?} is not the number of a version")))
}

/// Lists the versions that are kept, oldest first
#[utoipa::path(get, path = "/v1/tenants/{tenant}/functions/{function}/versions", params(Paging),
    responses((status = 200, body = Page<View>)))]
pub(super) async fn list_versions(
    admin: State,
    scope: Scope,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<View>>, Problem> {
    let (function, after) = (scope.function()?, paging.number()?);
    let numbers = function.record.versions.keys().copied().filter(|&number| number > after);
    let views = views(&admin, function, numbers.take(paging.count()?).collect()).await?;
    paging.page(views, |view| view.version.to_string())
}

/// Shows a version
#[utoipa::path(get, path = "/v1/tenants/{tenant}/functions/{function}/versions/{version}", responses((status = 200, body = View)))]
pub(super) async fn get_version(admin: State, scope: Scope) -> Result<Json<View>, Problem> {
    let (target, number) = (scope.target()?, number(&scope)?);
    let found = views(&admin, scope.function()?, vec![number]).await?.pop();
    Ok(Json(found.ok_or_else(|| target.no_version(number))?))
}

/// Deletes a version that takes no traffic
#[utoipa::path(delete, path = "/v1/tenants/{tenant}/functions/{function}/versions/{version}", responses((status = 204)))]
pub(super) async fn delete_version(
    admin: State,
    scope: Scope,
    _: Query<Nothing>,
) -> Result<StatusCode, Problem> {
    admin.registry.delete_version(&scope.actor, scope.target()?, number(&scope)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Shows how the traffic is split
#[utoipa::path(get, path = "/v1/tenants/{tenant}/functions/{function}/traffic", responses((status = 200, body = Split)))]
pub(super) async fn get_traffic(scope: Scope) -> Result<Tagged<Split>, Problem> {
    let function = scope.function()?;
    Ok(tagged(function, Split(function.record.traffic.clone())))
}

/// Rolls back, or splits the traffic for a canary
#[utoipa::path(put, path = "/v1/tenants/{tenant}/functions/{function}/traffic", request_body = Split,
    responses((status = 200, body = Split)))]
pub(super) async fn put_traffic(
    admin: State,
    scope: Scope,
    body: Body,
) -> Result<Tagged<Split>, Problem> {
    scope.function()?;
    let split = Split::parse(&upload::json(body).await?).map_err(Problem::bad)?;
    let function =
        admin.registry.set_traffic(&scope.actor, scope.target()?, split.0.clone()).await?;
    Ok(tagged(&function, split))
}
