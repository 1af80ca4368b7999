//! `/v1/tenants/{tenant}`.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use http::StatusCode;

use super::{Admin, Names, Problem, upload};
use crate::input;
use crate::registry::TenantRecord;

pub(super) async fn get(
    State(admin): State<Arc<Admin>>,
    Names([tenant]): Names<1>,
) -> Result<Json<TenantRecord>, Problem> {
    Ok(Json(admin.registry.tenant(&tenant)?))
}

pub(super) async fn put(
    State(admin): State<Arc<Admin>>,
    Names([tenant]): Names<1>,
    body: Body,
) -> Result<(StatusCode, Json<TenantRecord>), Problem> {
    let record: TenantRecord = input::typed(upload::json(body).await?).map_err(Problem::bad)?;
    let created = admin.registry.put_tenant(tenant, record.clone()).await?;
    Ok((if created { StatusCode::CREATED } else { StatusCode::OK }, Json(record)))
}
