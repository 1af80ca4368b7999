//! `/v1/tenants/{tenant}/functions`.

use axum::Json;
use axum::body::Body;
use axum::extract::Request;
use http::header::ETAG;
use http::{HeaderName, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::reset::Reset;
use super::versions::Split;
use super::{Binary, State};
use crate::admin::access::Scope;
use crate::admin::openapi::SettingsPatch;
use crate::admin::page::{Page, Paging};
use crate::admin::query::{Nothing, Query};
use crate::admin::upload::Delivery;
use crate::admin::{Admin, Problem, upload};
use crate::backends::BackendId;
use crate::compile::Verification;
use crate::name::Name;
use crate::registry::records::{Bundle, Settings, Version};
use crate::registry::{Deploy, Digest, Error, Function};
use crate::time::Time;

/// A function, with one of its versions: the one just made, or else the one with the most traffic.
#[derive(Serialize, ToSchema)]
#[schema(as = Function)]
pub(super) struct View {
    tenant: Name,
    name: Name,
    url: String,
    version: u64,
    digest: Digest,
    assets: Option<Bundle>,
    backend: String,
    /// When that version was made.
    created: Time,
    settings: Settings,
    /// How its requests get fresh sandboxes. Null while that version's code is not loaded.
    reset: Option<Reset>,
    /// What the verifier made of that code. Null, too, while it is not loaded.
    verification: Option<Verification>,
    traffic: Split,
    /// The version that a rollback should go to, if one is kept.
    previous: Option<u64>,
    /// The last number that was given to a version.
    latest: u64,
    /// The `ETag`, which changes with its versions and its traffic.
    revision: String,
}

impl View {
    fn of(admin: &Admin, function: &Function, version: &Version) -> Self {
        let (tenant, name) = (function.state.tenant.clone(), function.state.name.clone());
        let release = function.release(version.number);
        Self {
            url: admin.config.url_of(admin.public, &tenant, &name),
            tenant,
            name,
            version: version.number,
            digest: version.digest,
            assets: version.assets,
            backend: version.settings.backend.clone(),
            created: version.created,
            settings: version.settings.clone(),
            reset: release.and_then(|release| Reset::of(release, &admin.config)),
            verification: (release.and_then(|release| release.code.loaded()))
                .map(|loaded| Verification::clone(&loaded.verification)),
            traffic: Split(function.record.traffic.clone()),
            previous: function.record.previous(),
            latest: function.record.latest,
            revision: function.record.revision.clone(),
        }
    }
}

pub(super) type Tagged<T> = ([(HeaderName, String); 1], Json<T>);

pub(super) fn tagged<T>(function: &Function, body: T) -> Tagged<T> {
    ([(ETAG, format!("\"{}\"", function.record.revision))], Json(body))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Options {
    #[param(value_type = Option<BackendId>)]
    backend: Option<String>,
    /// With false, the new version takes no traffic.
    #[param(default = true)]
    activate: Option<bool>,
    /// The version to build on, if not the one with the most traffic.
    #[param(minimum = 1)]
    base: Option<u64>,
}

#[derive(ToSchema)]
#[schema(as = Upload)]
#[expect(dead_code, reason = "it only gives the document a schema")]
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Form {
    #[schema(value_type = Binary)]
    artifact: Vec<u8>,
    /// A tar archive, compressed with gzip or not. An empty part removes the assets.
    #[schema(value_type = Binary, required = false)]
    assets: Vec<u8>,
    #[schema(value_type = SettingsPatch, required = false)]
    settings: Value,
}

/// Lists a tenant's functions
#[utoipa::path(get, path = "/v1/tenants/{tenant}/functions", params(Paging), responses((status = 200, body = Page<View>)))]
pub(super) async fn list_functions(
    admin: State,
    scope: Scope,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<View>>, Problem> {
    let all = scope.tenant.functions.iter().map(|(name, function)| (name.as_str(), function));
    paging.select(all, |function| View::of(&admin, function, &function.main().version))
}

/// Shows a function
#[utoipa::path(get, path = "/v1/tenants/{tenant}/functions/{function}", responses((status = 200, body = View)))]
pub(super) async fn get_function(admin: State, scope: Scope) -> Result<Tagged<View>, Problem> {
    let function = scope.function()?;
    Ok(tagged(function, View::of(&admin, function, &function.main().version)))
}

/// Deploys an artifact as a new version
///
/// It answers once the version is durable and serving. Earlier settings and assets carry over.
#[utoipa::path(put, path = "/v1/tenants/{tenant}/functions/{function}", params(Options),
    request_body(content((Binary = "application/octet-stream"), (Form = "multipart/form-data"))),
    responses((status = 201, body = View)))]
pub(super) async fn deploy(
    admin: State,
    scope: Scope,
    Query(options): Query<Options>,
    request: Request,
) -> Result<(StatusCode, Tagged<View>), Problem> {
    // What can be refused before the upload is.
    scope.target()?.find(&admin.registry.catalog())?;
    if let Some(backend) = &options.backend {
        BackendId::named(backend).map_err(Problem::bad)?;
        scope.tenant.record.settings.allows_backend(backend).map_err(Error::Forbidden)?;
    }
    let _turn = (admin.deploys.read().await, scope.tenant.deploy_turn().await?);
    let delivery = upload::delivery(request, &admin.registry, &admin.config).await?;
    Ok((StatusCode::CREATED, new_version(&admin, &scope, options, delivery).await?))
}

/// Changes a function's settings, as a new version
#[utoipa::path(patch, path = "/v1/tenants/{tenant}/functions/{function}", params(Options), request_body = SettingsPatch,
    responses((status = 200, body = View)))]
pub(super) async fn configure(
    admin: State,
    scope: Scope,
    Query(options): Query<Options>,
    body: Body,
) -> Result<Tagged<View>, Problem> {
    scope.function()?;
    let _turn = (admin.deploys.read().await, scope.tenant.deploy_turn().await?);
    let delivery = Delivery { settings: Some(upload::json(body).await?), ..Delivery::default() };
    new_version(&admin, &scope, options, delivery).await
}

async fn new_version(
    admin: &Admin,
    scope: &Scope,
    options: Options,
    Delivery { artifact, assets, settings }: Delivery,
) -> Result<Tagged<View>, Problem> {
    let Options { backend, activate, base } = options;
    let mut settings = settings.unwrap_or(json!({}));
    if let Some(backend) = backend {
        settings["backend"] = backend.into();
    }
    let deploy = Deploy {
        target: scope.target()?,
        artifact,
        assets,
        settings,
        base,
        activate: activate.unwrap_or(true),
    };
    let (function, version) = admin.registry.deploy(&scope.actor, deploy).await?;
    Ok(tagged(&function, View::of(admin, &function, &version)))
}

/// Deletes a function, with its versions, secrets and log
#[utoipa::path(delete, path = "/v1/tenants/{tenant}/functions/{function}", responses((status = 204)))]
pub(super) async fn delete_function(
    admin: State,
    scope: Scope,
    _: Query<Nothing>,
) -> Result<StatusCode, Problem> {
    admin.registry.delete_function(&scope.actor, scope.target()?).await?;
    Ok(StatusCode::NO_CONTENT)
}
