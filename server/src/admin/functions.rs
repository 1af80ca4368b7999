//! `/v1/tenants/{tenant}/functions/{function}`.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, Request, State};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Admin, Names, Problem, upload};
use crate::backends::BackendId;
use crate::config::Routing;
use crate::registry::{Change, Function};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    backend: Option<String>,
}

pub(super) async fn get(
    State(admin): State<Arc<Admin>>,
    Names([tenant, name]): Names<2>,
) -> Result<Json<Value>, Problem> {
    Ok(describe(&admin, &*admin.registry.function(&tenant, &name)?))
}

pub(super) async fn put(
    State(admin): State<Arc<Admin>>,
    Names([tenant, name]): Names<2>,
    options: Result<Query<Options>, QueryRejection>,
    request: Request,
) -> Result<(StatusCode, Json<Value>), Problem> {
    // What can be refused before the upload is.
    let Query(Options { backend }) = options.map_err(Problem::bad)?;
    let backend = backend.as_deref().map(BackendId::named).transpose().map_err(Problem::bad)?;
    admin.registry.tenant(&tenant)?;

    let _upload = admin.uploads.acquire().await;
    let mut change = upload::change(request, admin.config.limits.artifact_mib).await?;
    if let Some(backend) = backend {
        change.settings["backend"] = backend.name().into();
    }
    let function = admin.registry.deploy(tenant, name, change).await?;
    Ok((StatusCode::CREATED, describe(&admin, &function)))
}

pub(super) async fn patch(
    State(admin): State<Arc<Admin>>,
    Names([tenant, name]): Names<2>,
    body: Body,
) -> Result<Json<Value>, Problem> {
    admin.registry.function(&tenant, &name)?;
    let change = Change { artifact: None, settings: upload::json(body).await? };
    Ok(describe(&admin, &*admin.registry.deploy(tenant, name, change).await?))
}

fn describe(admin: &Admin, function: &Function) -> Json<Value> {
    Json(json!({
        "version": function.version.number,
        "digest": function.version.digest,
        "backend": function.backend.name(),
        "url": url(&admin.config.routing, admin.public, function),
        "settings": function.version.settings,
    }))
}

/// Where `function` answers. The path form needs no DNS, so it is the one given where it will do.
pub fn url(routing: &Routing, public: SocketAddr, function: &Function) -> String {
    let Function { tenant, name, .. } = function;
    match public.port() {
        _ if routing.by_path && routing.domain == "localhost" => {
            format!("http://{public}/{tenant}/{name}/")
        }
        80 => format!("http://{name}.{tenant}.{}/", routing.domain),
        port => format!("http://{name}.{tenant}.{}:{port}/", routing.domain),
    }
}
