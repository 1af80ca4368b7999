//! `/v1/tenants`.

use axum::Json;
use axum::body::Body;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::State;
use crate::admin::access::{Operator, Overseer, Scope, Segments};
use crate::admin::openapi::TenantPatch;
use crate::admin::page::{Page, Paging};
use crate::admin::query::{Nothing, Query};
use crate::admin::{Problem, upload};
use crate::name::Name;
use crate::registry::records::{Domain, Precision, PrivateRange, Quotas, TenantSettings};
use crate::registry::{Tenant, TenantChange};
use crate::time::Time;

#[derive(Serialize, ToSchema)]
#[schema(as = Tenant)]
pub(super) struct View {
    name: Name,
    /// Tells it from an earlier tenant of the same name.
    id: String,
    created: Time,
    functions: usize,
    stored_bytes: usize,
    weight: u32,
    quotas: Quotas,
    backends: Option<Vec<String>>,
    clock: Precision,
    domains: Vec<Domain>,
    allow_private: Vec<PrivateRange>,
    suspended: bool,
}

impl View {
    fn of(tenant: &Tenant) -> Self {
        let TenantSettings { weight, quotas, backends, clock, domains, allow_private, suspended } =
            tenant.record.settings.clone();
        Self {
            name: tenant.name.clone(),
            id: tenant.record.id.clone(),
            created: tenant.record.created,
            functions: tenant.functions.len(),
            stored_bytes: tenant.stored_bytes(),
            weight,
            quotas,
            backends,
            clock,
            domains,
            allow_private,
            suspended,
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Options {
    /// Takes the traffic from each function that the new backends or domains do not allow.
    #[serde(default)]
    stop: bool,
}

/// What a `GET` gave can be edited and sent back, though not all of it can be set.
fn without_facts(mut body: Value) -> Value {
    const FACTS: [&str; 5] = ["name", "id", "created", "functions", "stored_bytes"];
    if let Some(keys) =
        body.as_object_mut().filter(|keys| FACTS.iter().all(|fact| keys.contains_key(*fact)))
    {
        keys.retain(|key, _| !FACTS.contains(&key.as_str()));
    }
    body
}

/// Lists the tenants
#[utoipa::path(get, path = "/v1/tenants", params(Paging), responses((status = 200, body = Page<View>)))]
pub(super) async fn list_tenants(
    admin: State,
    _: Overseer,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<View>>, Problem> {
    let catalog = admin.registry.catalog();
    paging.select(catalog.tenants.iter().map(|(name, tenant)| (name.as_str(), &**tenant)), View::of)
}

/// Shows a tenant
#[utoipa::path(get, path = "/v1/tenants/{tenant}", responses((status = 200, body = View)))]
pub(super) async fn get_tenant(scope: Scope) -> Json<View> {
    Json(View::of(&scope.tenant))
}

/// Creates a tenant, or replaces its settings
///
/// What is left out gets its default, except that a suspension stays.
#[utoipa::path(put, path = "/v1/tenants/{tenant}", params(Options), request_body = TenantSettings,
    responses((status = 200, body = View), (status = 201, body = View)))]
pub(super) async fn put_tenant(
    admin: State,
    Operator(actor): Operator,
    path: Segments,
    Query(Options { stop }): Query<Options>,
    body: Body,
) -> Result<(StatusCode, Json<View>), Problem> {
    let name = path.name("tenant")?;
    let change = TenantChange::Put(without_facts(upload::json(body).await?));
    let (tenant, created) = admin.registry.change_tenant(&actor, name, change, stop).await?;
    Ok((if created { StatusCode::CREATED } else { StatusCode::OK }, Json(View::of(&tenant))))
}

/// Changes some of a tenant's settings, or suspends or resumes it
#[utoipa::path(patch, path = "/v1/tenants/{tenant}", params(Options), request_body = TenantPatch, responses((status = 200, body = View)))]
pub(super) async fn patch_tenant(
    admin: State,
    _: Operator,
    scope: Scope,
    Query(Options { stop }): Query<Options>,
    body: Body,
) -> Result<Json<View>, Problem> {
    let change = TenantChange::Patch(without_facts(upload::json(body).await?));
    let (tenant, _) =
        admin.registry.change_tenant(&scope.actor, scope.tenant.name.clone(), change, stop).await?;
    Ok(Json(View::of(&tenant)))
}

/// Deletes a tenant, with its functions, secrets and tokens
#[utoipa::path(delete, path = "/v1/tenants/{tenant}", responses((status = 204)))]
pub(super) async fn delete_tenant(
    admin: State,
    _: Operator,
    scope: Scope,
    _: Query<Nothing>,
) -> Result<StatusCode, Problem> {
    admin.registry.delete_tenant(&scope.actor, scope.tenant.name.clone()).await?;
    Ok(StatusCode::NO_CONTENT)
}
