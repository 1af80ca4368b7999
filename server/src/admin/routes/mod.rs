//! The routes. Each handler states its own path, so that the router and the OpenAPI document agree.

mod activity;
mod backup;
mod functions;
mod history;
mod kv;
mod logs;
mod nodes;
mod reset;
mod secrets;
mod status;
mod tenants;
mod tokens;
mod versions;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::Admin;
use crate::config::Config;

type Router = OpenApiRouter<Arc<Admin>>;
type State = axum::extract::State<Arc<Admin>>;

/// Those that need no token.
pub(super) fn open(config: &Config) -> Router {
    let router = Router::new().routes(routes!(status::health)).routes(routes!(status::readiness));
    if config.metrics.open { router.routes(routes!(status::metrics)) } else { router }
}

pub(super) fn guarded(config: &Config) -> Router {
    let router = Router::new()
        .routes(routes!(tenants::list_tenants))
        .routes(routes!(
            tenants::get_tenant,
            tenants::put_tenant,
            tenants::patch_tenant,
            tenants::delete_tenant
        ))
        .routes(routes!(tokens::whoami))
        .routes(routes!(tokens::list_server_tokens, tokens::create_server_token))
        .routes(routes!(tokens::revoke_server_token))
        .routes(routes!(tokens::list_tokens, tokens::create_token))
        .routes(routes!(tokens::revoke_token))
        .routes(routes!(functions::list_functions))
        .routes(routes!(
            functions::get_function,
            functions::deploy,
            functions::configure,
            functions::delete_function
        ))
        .routes(routes!(versions::list_versions))
        .routes(routes!(versions::get_version, versions::delete_version))
        .routes(routes!(versions::get_traffic, versions::put_traffic))
        .routes(routes!(secrets::list_secrets))
        .routes(routes!(secrets::put_secret, secrets::delete_secret))
        .routes(routes!(secrets::rotate_key))
        .routes(routes!(kv::list_keys))
        .routes(routes!(kv::get_value, kv::put_value, kv::delete_value))
        .routes(routes!(logs::logs))
        .routes(routes!(history::server_audit))
        .routes(routes!(history::tenant_audit))
        .routes(routes!(history::server_usage))
        .routes(routes!(history::tenant_usage))
        .routes(routes!(backup::backup))
        .routes(routes!(status::backends))
        .routes(routes!(nodes::list_nodes))
        .routes(routes!(nodes::rollout))
        .routes(routes!(activity::stats))
        .routes(routes!(activity::recent_samples))
        .routes(routes!(activity::notable_requests))
        .routes(routes!(activity::search_functions));
    if config.metrics.open { router } else { router.routes(routes!(status::metrics)) }
}

/// The bytes of a file.
#[derive(utoipa::ToSchema)]
#[schema(value_type = String, format = Binary)]
struct Binary(#[expect(dead_code, reason = "it only gives the document a schema")] Vec<u8>);
