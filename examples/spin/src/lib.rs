//! A Spin application that keeps notes, greets from a variable, and calls another function.

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use spin_sdk::http::Request;
use spin_sdk::key_value::Store;
use spin_sdk::{http_service, variables};
use tower_service::Service;

#[http_service]
async fn handle(request: Request) -> impl spin_sdk::http::IntoResponse {
    let mut router = Router::new()
        .route("/hello/{name}", get(hello))
        .route("/notes", get(list))
        .route("/notes/{key}", get(read).put(write).delete(delete))
        .route("/relay/{name}", get(relay));
    let Ok(response) = router.call(request).await;
    response
}

/// Any error, as a 500 with its message.
struct Failed(String);

impl<E: std::error::Error> From<E> for Failed {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl IntoResponse for Failed {
    fn into_response(self) -> Response {
        (StatusCode::INTERNAL_SERVER_ERROR, self.0).into_response()
    }
}

async fn hello(Path(name): Path<String>) -> Result<String, Failed> {
    Ok(format!("{}, {name}!\n", variables::get("greeting").await?))
}

async fn list() -> Result<String, Failed> {
    let keys = Store::open_default().await?.get_keys().await.collect().await?;
    Ok(keys.into_iter().map(|key| key + "\n").collect())
}

async fn read(Path(key): Path<String>) -> Result<Response, Failed> {
    let note = Store::open_default().await?.get(key).await?;
    Ok(note.ok_or(StatusCode::NOT_FOUND).into_response())
}

async fn write(Path(key): Path<String>, note: Bytes) -> Result<StatusCode, Failed> {
    let store = Store::open_default().await?;
    let existed = store.exists(&key).await?;
    store.set(key, note).await?;
    Ok(if existed { StatusCode::OK } else { StatusCode::CREATED })
}

async fn delete(Path(key): Path<String>) -> Result<StatusCode, Failed> {
    Store::open_default().await?.delete(key).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn relay(Path(name): Path<String>) -> Result<Response, Failed> {
    let answer = spin_sdk::http::get(format!("http://notes.spin.internal/hello/{name}")).await?;
    Ok(answer.map(Body::new))
}
