//! The routes that report on the server itself.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::{Admin, Problem};
use crate::backends::BackendId;
use crate::telemetry;

pub(super) async fn ready(State(admin): State<Arc<Admin>>) -> Result<&'static str, Problem> {
    let stopping = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping");
    admin.ready.load(Relaxed).then_some("ok\n").ok_or_else(stopping)
}

pub(super) async fn backends(State(admin): State<Arc<Admin>>) -> Json<Value> {
    let describe = |id: BackendId| {
        let reason = admin.backends.get(id).err();
        json!({"name": id.name(), "available": reason.is_none(), "reason": reason})
    };
    Json(BackendId::all().map(describe).collect())
}

pub(super) async fn stats(State(admin): State<Arc<Admin>>) -> Json<Value> {
    Json(telemetry::stats::report(&admin.recorder))
}

pub(super) async fn metrics(State(admin): State<Arc<Admin>>) -> Result<impl IntoResponse, Problem> {
    let (usage, dropped) = (admin.admission.usage(), admin.dropped_records.dropped_lines());
    let page = telemetry::metrics::render(&admin.recorder, &admin.backends, usage, dropped)
        .map_err(Problem::internal)?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], page))
}
