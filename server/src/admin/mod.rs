//! The admin port: its routes, and who may use them.

mod functions;
mod problem;
mod status;
mod tenants;
mod token;
mod upload;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use axum::Router;
use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use berth_scheduler::Admission;
use http::request::Parts;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tracing_appender::non_blocking::ErrorCounter;

pub use self::functions::url;
use self::problem::Problem;
pub use self::token::Token;
use crate::backends::Backends;
use crate::config::Config;
use crate::connection;
use crate::name::Name;
use crate::registry::Registry;
use crate::telemetry::Recorder;

const MAX_CONNECTIONS: usize = 512;

/// How many artifacts may be in memory at once. Further uploads wait.
pub const MAX_UPLOADS: usize = 4;

/// What the routes work with.
pub struct Admin {
    pub config: Arc<Config>,
    pub token: Token,
    pub registry: Arc<Registry>,
    pub backends: Arc<Backends>,
    pub admission: Arc<Admission>,
    pub recorder: Arc<Recorder>,
    pub dropped_records: ErrorCounter,
    /// Where functions are reached.
    pub public: std::net::SocketAddr,
    pub ready: AtomicBool,
    pub uploads: Semaphore,
}

pub async fn serve(admin: Arc<Admin>, listener: TcpListener) {
    let (routes, places) = (routes(&admin), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    loop {
        let (mut stream, _, place) = connection::accept(&listener, &places).await;
        let (service, config) = (TowerToHyperService::new(routes.clone()), admin.config.clone());
        tokio::spawn(async move {
            let _ = connection::serve(
                &mut stream,
                service,
                &config.limits,
                std::future::pending::<()>(),
            )
            .await;
            connection::close(stream).await;
            drop(place);
        });
    }
}

fn routes(admin: &Arc<Admin>) -> Router {
    let wrong_method = async || {
        Problem::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "this route does not take that method; see the Allow header",
        )
    };
    let mut open =
        Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(status::ready));
    let mut guarded = Router::new()
        .route("/v1/tenants/{tenant}", get(tenants::get).put(tenants::put))
        .route(
            "/v1/tenants/{tenant}/functions/{function}",
            get(functions::get).put(functions::put).patch(functions::patch),
        )
        .route("/v1/backends", get(status::backends))
        .route("/v1/stats", get(status::stats))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "there is no such route; docs/api.md lists them")
        });
    if admin.config.metrics.open {
        open = open.route("/metrics", get(status::metrics));
    } else {
        guarded = guarded.route("/metrics", get(status::metrics));
    }
    let guarded = guarded
        .method_not_allowed_fallback(wrong_method)
        .layer(from_fn_with_state(admin.clone(), token::require));
    open.method_not_allowed_fallback(wrong_method).merge(guarded).with_state(admin.clone())
}

/// The `N` names in a route's path.
struct Names<const N: usize>([Name; N]);

impl<const N: usize, S: Send + Sync> FromRequestParts<S> for Names<N> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Path(texts) =
            Path::<Vec<String>>::from_request_parts(parts, state).await.map_err(Problem::bad)?;
        let names = texts
            .iter()
            .map(|text| text.parse())
            .collect::<Result<Vec<Name>, _>>()
            .map_err(Problem::bad)?;
        names
            .try_into()
            .map(Self)
            .map_err(|_| Problem::bad("the path has the wrong number of names"))
    }
}
