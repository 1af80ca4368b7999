//! A tenant's key-value stores.

use axum::Json;
use axum::body::Body;
use axum::response::IntoResponse;
use berth_sandbox::storage::{self, Key, MAX_VALUE_BYTES, Position, Storage, Store, Write};
use http::StatusCode;
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Binary, State};
use crate::admin::access::Scope;
use crate::admin::page::{Page, Paging};
use crate::admin::query::{Nothing, Query};
use crate::admin::upload::{self, Limit};
use crate::admin::{Admin, Problem};

#[derive(Serialize, ToSchema)]
#[schema(as = Key)]
pub(super) struct View {
    key: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Listing {
    /// Only the keys that begin so.
    prefix: Option<String>,
    /// The `next` of the page before.
    after: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

impl From<storage::Error> for Problem {
    fn from(error: storage::Error) -> Self {
        let status = match error {
            storage::Error::Invalid(_) => StatusCode::BAD_REQUEST,
            storage::Error::Quota(_) => StatusCode::FORBIDDEN,
            storage::Error::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            storage::Error::Unreachable => StatusCode::SERVICE_UNAVAILABLE,
            storage::Error::Host => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

fn store(admin: &Admin, scope: &Scope) -> Result<(Box<dyn Storage>, Store), Problem> {
    Ok((scope.tenant.space(&admin.registry.kv), Store::named(scope.path.text("store"))?))
}

fn key(scope: &Scope) -> Result<Key, Problem> {
    Ok(Key::new(scope.path.text("key"))?)
}

/// Lists the keys in one of a tenant's stores
#[utoipa::path(get, path = "/v1/tenants/{tenant}/kv/{store}", params(Listing), responses((status = 200, body = Page<View>)))]
pub(super) async fn list_keys(
    admin: State,
    scope: Scope,
    Query(Listing { prefix, after, limit }): Query<Listing>,
) -> Result<Json<Page<View>>, Problem> {
    let ((space, store), paging) = (store(&admin, &scope)?, Paging { after: None, limit });
    let keys = space
        .list(
            &store,
            Position { prefix: prefix.unwrap_or_default(), after, skip: 0 },
            paging.count()?,
        )
        .await?;
    paging.page(keys.into_iter().map(|key| View { key }).collect(), |view| view.key.clone())
}

/// Gives a key's value, byte for byte
#[utoipa::path(get, path = "/v1/tenants/{tenant}/kv/{store}/{key}",
    responses((status = 200, body = Binary, content_type = "application/octet-stream")))]
pub(super) async fn get_value(
    admin: State,
    scope: Scope,
    _: Query<Nothing>,
) -> Result<impl IntoResponse, Problem> {
    let ((space, store), key) = (store(&admin, &scope)?, key(&scope)?);
    let missing = || {
        Problem::new(
            StatusCode::NOT_FOUND,
            format!("the store {} has no key {:?}", store.as_str(), key.as_str()),
        )
    };
    let value = space.get(&store, &key).await?.ok_or_else(missing)?;
    Ok(([(CONTENT_TYPE, "application/octet-stream"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], value))
}

/// Sets a key to the body, byte for byte
#[utoipa::path(put, path = "/v1/tenants/{tenant}/kv/{store}/{key}",
    request_body(content = Binary, content_type = "application/octet-stream"),
    responses((status = 200, body = View), (status = 201, body = View)))]
pub(super) async fn put_value(
    admin: State,
    scope: Scope,
    _: Query<Nothing>,
    body: Body,
) -> Result<(StatusCode, Json<View>), Problem> {
    let ((space, store), key) = (store(&admin, &scope)?, key(&scope)?);
    let value = upload::bytes(body, Limit("the value", MAX_VALUE_BYTES)).await?;
    let existed = space.get(&store, &key).await?.is_some();
    // The body may have outlasted the token.
    scope.actor.may_write(&admin.registry.catalog())?;
    space.write(&store, Write::Many(vec![(key.clone(), Some(value.into()))])).await?;
    let status = if existed { StatusCode::OK } else { StatusCode::CREATED };
    Ok((status, Json(View { key: key.as_str().to_owned() })))
}

/// Deletes a key, if it is there
#[utoipa::path(delete, path = "/v1/tenants/{tenant}/kv/{store}/{key}", responses((status = 204)))]
pub(super) async fn delete_value(
    admin: State,
    scope: Scope,
    _: Query<Nothing>,
) -> Result<StatusCode, Problem> {
    let (space, store) = store(&admin, &scope)?;
    space.write(&store, Write::Many(vec![(key(&scope)?, None)])).await?;
    Ok(StatusCode::NO_CONTENT)
}
