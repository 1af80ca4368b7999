//! The admin port: its routes, and who may use them.

mod access;
mod dashboard;
mod log_reader;
mod openapi;
mod page;
mod peers;
mod problem;
mod query;
mod routes;
mod upload;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use berth_scheduler::Admission;
use http::header::CONTENT_TYPE;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::sync::RwLock;
use tokio_rustls::TlsAcceptor;
use tracing_appender::non_blocking::ErrorCounter;
use utoipa::ToSchema;

pub use self::access::operator_token;
pub use self::peers::attend;
use self::problem::Problem;
use crate::backends::{BackendId, Backends};
use crate::config::Config;
use crate::connection::{self, Port};
use crate::descriptors;
use crate::registry::{Digest, Registry};
use crate::telemetry::Recorder;
use crate::telemetry::timeline::{Reading, Timeline};
use crate::time::Time;
use crate::workers::Worker;

const MAX_CONNECTIONS: usize = 512;
const MAX_CONNECTIONS_PER_ADDRESS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Functions that were in use before the restart are still being compiled.
    Warming,
    Ready,
    Stopping,
}

/// What the routes work with.
pub struct Admin {
    pub config: Arc<Config>,
    /// The hash of the operator's own token.
    pub operator: Digest,
    pub registry: Arc<Registry>,
    pub backends: Arc<Backends>,
    pub admission: Arc<Admission>,
    pub recorder: Arc<Recorder>,
    pub timeline: Timeline,
    pub workers: Vec<Arc<Worker>>,
    pub dropped_records: ErrorCounter,
    /// Where functions are reached.
    pub public: std::net::SocketAddr,
    pub started: Time,
    pub phase: Mutex<Phase>,
    /// Each deploy reads it, so that stopping can wait for them all.
    pub deploys: RwLock<()>,
}

impl Admin {
    /// The pools and the queues as they are now.
    pub fn reading(&self) -> Reading {
        let pool = |id: BackendId| Some((id.name(), self.backends.get(id).ok()?.stats()));
        Reading {
            usage: self.admission.usage(),
            runnable: self.workers.iter().map(|worker| worker.waiting()).sum(),
            pools: BackendId::all().filter_map(pool).collect(),
        }
    }
}

pub async fn serve(admin: Arc<Admin>, listener: TcpListener, tls: Option<TlsAcceptor>) {
    let per_client = admin.config.limits.connections_per_address.min(MAX_CONNECTIONS_PER_ADDRESS);
    let port =
        Port::new(admin.config.clone(), tls, descriptors::for_admins(MAX_CONNECTIONS), per_client);
    let routes = router(&admin);
    loop {
        let (stream, _, place) = port.accept(&listener).await;
        let service = TowerToHyperService::new(routes.clone());
        tokio::spawn(async move {
            let never = std::future::pending::<()>();
            if let Some(served) = connection::serve(&place.port, stream, service, never).await {
                served.transport.close().await;
            }
            drop(place);
        });
    }
}

fn router(admin: &Arc<Admin>) -> Router {
    let (open, open_paths) = routes::open(&admin.config).split_for_parts();
    let (guarded, guarded_paths) = routes::guarded(&admin.config).split_for_parts();
    let document = bytes::Bytes::from(openapi::document(open_paths, guarded_paths).to_string());
    let wrong_method = async || {
        Problem::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "this route does not take that method; see the Allow header",
        )
    };
    let guarded = guarded
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them")
        })
        .method_not_allowed_fallback(wrong_method)
        .layer(from_fn_with_state(admin.clone(), access::authenticate));
    open.merge(dashboard::routes())
        .route("/openapi.json", get(async || ([(CONTENT_TYPE, "application/json")], document)))
        .method_not_allowed_fallback(wrong_method)
        .merge(guarded)
        .with_state(admin.clone())
}
