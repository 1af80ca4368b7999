//! The nodes of a cluster, and how far each is with a function. A single server is a cluster of one.

use std::sync::Arc;

use axum::Json;
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use super::State;
use crate::admin::access::{Overseer, Scope};
use crate::admin::page::{Page, Paging};
use crate::admin::peers::{Question, Status};
use crate::admin::query::{Nothing, Query};
use crate::admin::{Admin, Problem};
use crate::cluster::Node;
use crate::registry::{Progress, Stage};

#[derive(Serialize, ToSchema)]
#[schema(as = Node)]
pub(super) struct View {
    name: String,
    /// It belongs to the node's data folder. Empty for a single server.
    id: String,
    /// Whether it is the one that answers this call.
    is_this: bool,
    /// Null if this node cannot reach it.
    status: Option<Status>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Rollout {
    /// The function's `ETag`.
    revision: String,
    /// Whether every node is serving it.
    complete: bool,
    nodes: Vec<OnNode>,
}

#[derive(Serialize, ToSchema)]
struct OnNode {
    node: String,
    #[serde(flatten)]
    progress: Progress,
}

pub(super) async fn ask_in_order<T: DeserializeOwned + Send>(
    admin: &Arc<Admin>,
    question: impl Fn(&Node) -> Question,
) -> Vec<(Node, Option<T>)> {
    let mut all: Vec<_> = admin.ask_all(question).await.collect().await;
    all.sort_by(|(one, _), (other, _)| one.cmp(other));
    all
}

/// Lists the nodes
///
/// One that has died is listed for ten minutes.
#[utoipa::path(get, path = "/v1/nodes", params(Paging), responses((status = 200, body = Page<View>)))]
pub(super) async fn list_nodes(
    admin: State,
    _: Overseer,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<View>>, Problem> {
    paging.count()?;
    let (own, all) = (admin.registry.node(), ask_in_order(&admin, |_| Question::Status).await);
    let views = all.into_iter().map(|(node, status)| View {
        is_this: node == own,
        name: node.name,
        id: node.id,
        status,
    });
    // No name has a space, which sorts before all that one can have.
    let cursor = |view: &View| format!("{} {}", view.name, view.id);
    let later = views.filter(|view| Some(cursor(view)) > paging.after);
    paging.page(later.collect(), cursor)
}

/// Says how far each node is with a function's present versions
#[utoipa::path(get, path = "/v1/tenants/{tenant}/functions/{function}/rollout", responses((status = 200, body = Rollout)))]
pub(super) async fn rollout(
    admin: State,
    scope: Scope,
    _: Query<Nothing>,
) -> Result<Json<Rollout>, Problem> {
    let (function, position) = (scope.function()?, admin.registry.position());
    let (tenant, name) = (&function.state.tenant, &function.state.name);
    let question =
        |_: &_| Question::Rollout { tenant: tenant.clone(), function: name.clone(), position };
    let unreachable = || Progress { state: Stage::Unreachable, versions: Vec::new(), reason: None };
    let nodes = ask_in_order(&admin, question).await.into_iter();
    let nodes = Vec::from_iter(nodes.map(|(node, progress)| OnNode {
        node: node.name,
        progress: progress.unwrap_or_else(unreachable),
    }));
    let complete = nodes.iter().all(|node| node.progress.state == Stage::Serving);
    Ok(Json(Rollout { revision: function.record.revision.clone(), complete, nodes }))
}
