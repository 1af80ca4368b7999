//! A function's secrets, which can be written and never read.

use axum::Json;
use axum::body::Body;
use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::State;
use super::nodes::ask_in_order;
use crate::admin::Problem;
use crate::admin::access::{Operator, Scope};
use crate::admin::page::{Page, Paging};
use crate::admin::peers::{Question, Status};
use crate::admin::query::Query;
use crate::admin::upload::{self, Limit};
use crate::registry::MAX_SECRET_BYTES;
use crate::time::Time;

#[derive(Serialize, ToSchema)]
#[schema(as = Secret)]
pub(super) struct View {
    name: String,
    updated: Time,
}

#[derive(ToSchema)]
#[schema(pattern = r"^[^\u0000]*$")]
struct Text(#[expect(dead_code, reason = "it only gives the document a schema")] String);

#[derive(Serialize, ToSchema)]
pub(super) struct Rotation {
    /// The id of the new key.
    key: String,
    /// How many it now seals.
    secrets: usize,
}

/// Lists the names of a function's secrets
#[utoipa::path(get, path = "/v1/tenants/{tenant}/functions/{function}/secrets", params(Paging),
    responses((status = 200, body = Page<View>)))]
pub(super) async fn list_secrets(
    scope: Scope,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<View>>, Problem> {
    let all = scope
        .function()?
        .secrets
        .all()
        .iter()
        .map(|(name, secret)| (name.as_str(), (name, secret.updated)));
    paging.select(all, |(name, updated)| View { name: name.clone(), updated })
}

/// Sets a secret to the body, byte for byte
#[utoipa::path(put, path = "/v1/tenants/{tenant}/functions/{function}/secrets/{name}", request_body(content = inline(Text), content_type = "text/plain"),
    responses((status = 200, body = View), (status = 201, body = View)))]
pub(super) async fn put_secret(
    admin: State,
    scope: Scope,
    body: Body,
) -> Result<(StatusCode, Json<View>), Problem> {
    scope.function()?;
    let value =
        String::from_utf8(upload::bytes(body, Limit("the secret", MAX_SECRET_BYTES)).await?);
    let value = value.map_err(|_| {
        Problem::bad(
            "a secret is a variable, so it must be UTF-8; encode it, for example as base64",
        )
    })?;
    let view = View { name: scope.path.text("name").to_owned(), updated: Time::now() };
    let secret = (value, view.updated);
    let existed = admin
        .registry
        .set_secret(&scope.actor, scope.target()?, view.name.clone(), Some(secret))
        .await?;
    Ok((if existed { StatusCode::OK } else { StatusCode::CREATED }, Json(view)))
}

/// Deletes a secret
#[utoipa::path(delete, path = "/v1/tenants/{tenant}/functions/{function}/secrets/{name}", responses((status = 204)))]
pub(super) async fn delete_secret(admin: State, scope: Scope) -> Result<StatusCode, Problem> {
    admin
        .registry
        .set_secret(&scope.actor, scope.target()?, scope.path.text("name").to_owned(), None)
        .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Makes a new key, and seals every secret with it
///
/// A cluster makes none. It moves to the first key of this node, which every other must have.
#[utoipa::path(post, path = "/v1/secrets/rotate", responses((status = 200, body = Rotation)))]
pub(super) async fn rotate_key(
    admin: State,
    Operator(actor): Operator,
) -> Result<Json<Rotation>, Problem> {
    let newest = admin.registry.key_ids().await?.into_iter().next().unwrap_or_default();
    let nodes = ask_in_order::<Status>(&admin, |_| Question::Status).await;
    let lacks = |status: &Status| !status.keys.contains(&newest);
    if let Some((node, _)) = nodes.iter().find(|(_, status)| status.as_ref().is_some_and(lacks)) {
        let detail = format!(
            "the node {} lacks the key {newest}; restart it with that key first",
            node.name
        );
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    let (key, secrets) = admin.registry.rotate_key(&actor).await?;
    Ok(Json(Rotation { key, secrets }))
}
