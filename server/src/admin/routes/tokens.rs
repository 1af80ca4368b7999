//! A tenant's tokens, and those that cover the whole server.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use http::header::CACHE_CONTROL;
use http::{HeaderName, StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::State;
use crate::admin::access::{Caller, Operator, Overseer, Scope, Segments};
use crate::admin::page::{Page, Paging};
use crate::admin::query::{Nothing, Query};
use crate::admin::{Admin, Problem, upload};
use crate::input::within;
use crate::name::Name;
use crate::registry::Actor;
use crate::registry::records::{Role, TokenRecord};
use crate::time::Time;

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = NewToken)]
pub(super) struct Wanted {
    /// For a tenant, `deploy` (the default) or `read`. For the server, `operator` or `read` (the default).
    role: Option<Role>,
    #[schema(minimum = 1, maximum = 3_155_760_000_u64)]
    expires_in_s: Option<u64>,
    /// What it is for.
    #[schema(max_length = 200)]
    note: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Token)]
pub(super) struct View {
    id: String,
    tenant: Option<Name>,
    role: Role,
    note: String,
    /// Null for the operator's own.
    created: Option<Time>,
    expires: Option<Time>,
    /// Shown only when it is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
}

impl View {
    fn of(record: &TokenRecord) -> Self {
        let TokenRecord { id, tenant, role, note, created, expires, .. } = record.clone();
        Self { id, tenant, role, note, created: Some(created), expires, token: None }
    }
}

type Created = (StatusCode, [(HeaderName, &'static str); 1], Json<View>);

fn list(
    admin: &Admin,
    tenant: Option<&Name>,
    paging: &Paging,
) -> Result<Json<Page<View>>, Problem> {
    let catalog = admin.registry.catalog();
    let own = catalog.tokens.values().filter(|token| token.tenant.as_ref() == tenant);
    paging.select(own.map(|token| (token.id.as_str(), &**token)), View::of)
}

async fn create(
    admin: &Admin,
    actor: &Actor,
    tenant: Option<Name>,
    body: Body,
) -> Result<Created, Problem> {
    let Wanted { role, expires_in_s, note } = upload::options(body).await?;
    let role = match (role, &tenant) {
        (Some(Role::Operator), Some(_)) => Err("a tenant's token has the role deploy or read"),
        (Some(Role::Deploy), None) => {
            Err("the role deploy is for a tenant's token; name the tenant")
        }
        (role, Some(_)) => Ok(role.unwrap_or(Role::Deploy)),
        (role, None) => Ok(role.unwrap_or(Role::Read)),
    };
    let checked = within("expires_in_s", expires_in_s.unwrap_or(1), 1..=3_155_760_000);
    checked
        .and(within("the length of note", note.chars().count(), 0..=200))
        .map_err(Problem::bad)?;
    let expires = expires_in_s.map(|seconds| Time::now().plus(Duration::from_secs(seconds)));
    let (token, record) = admin
        .registry
        .create_token(actor, tenant, role.map_err(Problem::bad)?, expires, note)
        .await?;
    Ok((
        StatusCode::CREATED,
        [(CACHE_CONTROL, "no-store")],
        Json(View { token: Some(token), ..View::of(&record) }),
    ))
}

/// Describes the caller's own token
#[utoipa::path(get, path = "/v1/whoami", responses((status = 200, body = View)))]
pub(super) async fn whoami(Caller(actor): Caller) -> Json<View> {
    Json(match &actor {
        Actor::Token(record) => View::of(record),
        _ => View {
            id: actor.id().into(),
            tenant: None,
            role: actor.role(),
            note: String::new(),
            created: None,
            expires: None,
            token: None,
        },
    })
}

/// Lists the tokens that cover the whole server
#[utoipa::path(get, path = "/v1/tokens", params(Paging), responses((status = 200, body = Page<View>)))]
pub(super) async fn list_server_tokens(
    admin: State,
    _: Overseer,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<View>>, Problem> {
    list(&admin, None, &paging)
}

/// Makes a token for another operator, or one that reads everything
#[utoipa::path(post, path = "/v1/tokens", request_body = Wanted, responses((status = 201, body = View)))]
pub(super) async fn create_server_token(
    admin: State,
    Operator(actor): Operator,
    _: Query<Nothing>,
    body: Body,
) -> Result<Created, Problem> {
    create(&admin, &actor, None, body).await
}

/// Revokes a token that covers the whole server
#[utoipa::path(delete, path = "/v1/tokens/{id}", responses((status = 204)))]
pub(super) async fn revoke_server_token(
    admin: State,
    Operator(actor): Operator,
    path: Segments,
) -> Result<StatusCode, Problem> {
    admin.registry.revoke_token(&actor, None, path.text("id").into()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Lists a tenant's tokens
#[utoipa::path(get, path = "/v1/tenants/{tenant}/tokens", params(Paging), responses((status = 200, body = Page<View>)))]
pub(super) async fn list_tokens(
    admin: State,
    scope: Scope,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<View>>, Problem> {
    list(&admin, Some(&scope.tenant.name), &paging)
}

/// Makes a token for a tenant
///
/// Only an operator can, or else a token could outlive its expiry by making another.
#[utoipa::path(post, path = "/v1/tenants/{tenant}/tokens", request_body = Wanted, responses((status = 201, body = View)))]
pub(super) async fn create_token(
    admin: State,
    _: Operator,
    scope: Scope,
    _: Query<Nothing>,
    body: Body,
) -> Result<Created, Problem> {
    create(&admin, &scope.actor, Some(scope.tenant.name.clone()), body).await
}

/// Revokes a tenant's token
#[utoipa::path(delete, path = "/v1/tenants/{tenant}/tokens/{id}", responses((status = 204)))]
pub(super) async fn revoke_token(
    admin: State,
    _: Operator,
    scope: Scope,
) -> Result<StatusCode, Problem> {
    admin
        .registry
        .revoke_token(&scope.actor, Some(scope.tenant.name.clone()), scope.path.text("id").into())
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
