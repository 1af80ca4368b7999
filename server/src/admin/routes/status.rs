//! The routes that report on the server itself.

use axum::response::IntoResponse;
use axum::{Extension, Json};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde::Serialize;
use utoipa::ToSchema;

use super::State;
use crate::admin::access::Caller;
use crate::admin::{Phase, Problem};
use crate::backends::BackendId;
use crate::registry::Actor;
use crate::registry::records::Role;
use crate::telemetry::metrics::{self, Gauges};

#[derive(Serialize, ToSchema)]
pub(super) struct Backend {
    name: &'static str,
    available: bool,
    /// Why the host cannot run it, or the caller's tenant may not use it.
    reason: Option<String>,
}

/// Says that the server is alive
#[utoipa::path(get, path = "/healthz", responses((status = 200, body = String)))]
pub(super) async fn health() -> &'static str {
    "ok\n"
}

/// Says whether the server should be sent requests
#[utoipa::path(get, path = "/readyz", responses((status = 200, body = String)))]
pub(super) async fn readiness(admin: State) -> Result<&'static str, Problem> {
    let reason = match *admin.phase.lock() {
        Phase::Ready => return Ok("ok\n"),
        Phase::Warming => {
            "the server is compiling the functions that were in use before it started"
        }
        Phase::Stopping => "the server is stopping",
    };
    Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, reason))
}

/// Lists the isolation backends
#[utoipa::path(get, path = "/v1/backends", responses((status = 200, body = Vec<Backend>)))]
pub(super) async fn backends(
    admin: State,
    Caller(actor): Caller,
) -> Result<Json<Vec<Backend>>, Problem> {
    let tenant = actor.tenant().map(|name| admin.registry.tenant(name)).transpose()?;
    let describe = |id: BackendId| {
        let forbidden = || tenant.as_ref()?.record.settings.allows_backend(id.name()).err();
        let reason = admin.backends.get(id).err().or_else(forbidden);
        Backend { name: id.name(), available: reason.is_none(), reason }
    };
    Ok(Json(BackendId::all().map(describe).collect()))
}

/// Gives the metrics as Prometheus text
///
/// A tenant's read-only token gets only the series of its own functions.
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String)))]
pub(super) async fn metrics(
    admin: State,
    actor: Option<Extension<Actor>>,
) -> Result<impl IntoResponse, Problem> {
    // There is no actor where the route is configured to be open.
    let page = match actor.as_deref().and_then(|actor| Some((actor.role(), actor.tenant()?))) {
        Some((Role::Read, tenant)) => metrics::of_tenant(&admin.recorder, tenant),
        Some(_) => {
            return Err(Problem::forbidden("metrics need an operator's or a read-only token"));
        }
        None => {
            let gauges = Gauges {
                reading: admin.reading(),
                capacity: admin.config.capacity(),
                dropped_records: admin.dropped_records.dropped_lines(),
                loaded: admin.registry.loaded(),
                cluster: (admin.registry.cluster().zip(admin.registry.position()))
                    .map(|(cluster, position)| (cluster.trouble().is_none(), position)),
            };
            metrics::render(&admin.recorder, &gauges)
        }
    };
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], page.map_err(anyhow::Error::from)?))
}
