//! Who is calling, and what they may reach.
//!
//! A route gets a tenant only through [`Scope`] or [`Caller::narrowed_to`], which check the caller
//! against it. Each refusal is decided before anything is looked up, so that none tells whether a name exists.

use std::collections::HashMap;
use std::io::ErrorKind::NotFound;
use std::sync::Arc;

use anyhow::{Context, ensure};
use axum::body::{Bytes, HttpBody, to_bytes};
use axum::extract::{FromRequestParts, Path, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::header::{AUTHORIZATION, IF_MATCH, IF_NONE_MATCH};
use http::request::Parts;
use http::{HeaderMap, HeaderName, StatusCode};
use tokio::sync::OwnedSemaphorePermit;

use super::{Admin, Problem};
use crate::folder::Folder;
use crate::name::Name;
use crate::registry::records::Role;
use crate::registry::{
    Actor, Catalog, Digest, Function, Precondition, Registry, Target, Tenant, no_tenant,
};

/// `BERTH_ADMIN_TOKEN`, or else the one in the data folder, which is made if it is missing.
pub fn operator_token(folder: &Folder) -> anyhow::Result<String> {
    let path = folder.token();
    let given = std::env::var("BERTH_ADMIN_TOKEN").ok().filter(|token| !token.is_empty());
    let text = match given.map_or_else(|| std::fs::read_to_string(&path), Ok) {
        Err(error) if error.kind() == NotFound => {
            let token = format!("{}\n", hex::encode(rand::random::<[u8; 32]>()));
            folder
                .write(&path, token.as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))?;
            token
        }
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let token = text.trim_start_matches('\u{feff}').trim();
    ensure!(
        !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
        "the operator's token, from BERTH_ADMIN_TOKEN or {}, must be printable ASCII with no spaces",
        path.display()
    );
    Ok(token.to_owned())
}

/// Only hashes are compared, so the time that it takes says nothing of any token.
fn identify(admin: &Admin, headers: &HeaderMap) -> Option<Actor> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let hash =
        scheme.eq_ignore_ascii_case("bearer").then(|| Digest::of(token.trim().as_bytes()))?;
    let catalog = admin.registry.catalog();
    let actor = if hash == admin.operator {
        Actor::Operator
    } else {
        Actor::Token(catalog.tokens.get(&hash)?.clone())
    };
    actor.is_valid(&catalog).then_some(actor)
}

pub(super) async fn authenticate(
    State(admin): State<Arc<Admin>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    // The call before may have gone to another node. A scrape tells only of this one.
    if request.headers().contains_key(AUTHORIZATION) && request.uri().path() != "/metrics" {
        admin.registry.catch_up().await;
    }
    let actor = identify(&admin, request.headers()).ok_or_else(unauthorized)?;
    let call = actor.tenant().map(|name| admin.registry.tenant(name)?.call()).transpose()?;
    request.extensions_mut().insert(actor);
    let response = next.run(request).await;
    match (call, response.body().size_hint().exact()) {
        (Some(call), Some(LARGE_ANSWER_BYTES..)) => {
            let (head, body) = response.into_parts();
            let bytes = to_bytes(body, usize::MAX).await.map_err(anyhow::Error::from)?;
            Ok(Response::from_parts(head, Bytes::from_owner(Unsent(bytes, call)).into()))
        }
        _ => Ok(response),
    }
}

/// An answer this large counts as a call under way until it has been sent, so that unread ones cannot pile up.
const LARGE_ANSWER_BYTES: u64 = 16 << 10;

struct Unsent(Bytes, #[expect(dead_code, reason = "it is held")] OwnedSemaphorePermit);

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn unauthorized() -> Problem {
    let detail = "the token is missing, wrong, expired or revoked; send `Authorization: Bearer TOKEN`. The operator's \
                  is BERTH_ADMIN_TOKEN, or is in admin.token in the server's data folder";
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}

/// Anyone with a valid token.
pub(super) struct Caller(pub Actor);

impl Caller {
    /// The tenant that was asked for, or else the caller's own. `None` stands for all.
    pub fn narrowed_to(
        &self,
        asked: Option<&Name>,
        registry: &Registry,
    ) -> Result<Option<Arc<Tenant>>, Problem> {
        let Some(name) = asked.or(self.0.tenant()) else { return Ok(None) };
        let catalog = registry.catalog();
        may_see(&self.0, name, &catalog)?;
        Ok(Some(catalog.tenant(name)?.clone()))
    }
}

fn may_see(actor: &Actor, tenant: &Name, catalog: &Catalog) -> Result<(), Problem> {
    let allowed = actor.tenant().is_none_or(|own| own == tenant) && actor.is_valid(catalog);
    allowed.then_some(()).ok_or_else(|| no_tenant(tenant).into())
}

/// A caller who may see every tenant.
pub(super) struct Overseer;

pub(super) struct Operator(pub Actor);

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        parts.extensions.get().cloned().map(Self).ok_or_else(unauthorized)
    }
}

impl<S: Sync> FromRequestParts<S> for Overseer {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Caller(actor) = Caller::from_request_parts(parts, state).await?;
        let refusal =
            || Problem::forbidden("a tenant's token cannot use this route; ask the operator");
        actor.tenant().is_none().then_some(Self).ok_or_else(refusal)
    }
}

impl<S: Sync> FromRequestParts<S> for Operator {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let Caller(actor) = Caller::from_request_parts(parts, state).await?;
        let refusal = || Problem::forbidden("only an operator's token can use this route");
        (actor.role() == Role::Operator).then_some(Self(actor)).ok_or_else(refusal)
    }
}

/// The parts of a route's path, by their names.
pub(super) struct Segments(HashMap<String, String>);

impl<S: Send + Sync> FromRequestParts<S> for Segments {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        Ok(Self(Path::from_request_parts(parts, state).await.map_err(Problem::bad)?.0))
    }
}

impl Segments {
    pub fn text(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    pub fn name(&self, key: &str) -> Result<Name, Problem> {
        self.text(key).parse().map_err(Problem::bad)
    }
}

/// The tenant in the path, which the caller may read and, unless the method only reads, change.
pub(super) struct Scope {
    pub actor: Actor,
    pub tenant: Arc<Tenant>,
    pub path: Segments,
    precondition: Precondition,
}

impl FromRequestParts<Arc<Admin>> for Scope {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, admin: &Arc<Admin>) -> Result<Self, Problem> {
        let Caller(actor) = Caller::from_request_parts(parts, admin).await?;
        let path = Segments::from_request_parts(parts, admin).await?;
        let (name, catalog) = (path.name("tenant")?, admin.registry.catalog());
        may_see(&actor, &name, &catalog)?;
        if !parts.method.is_safe() {
            actor.may_write(&catalog)?;
        }
        let tenant = catalog.tenant(&name)?.clone();
        let precondition = Precondition {
            one_of: parts.headers.contains_key(IF_MATCH).then(|| tags(&parts.headers, IF_MATCH)),
            none_of: tags(&parts.headers, IF_NONE_MATCH),
        };
        Ok(Self { actor, tenant, path, precondition })
    }
}

impl Scope {
    pub fn target(&self) -> Result<Target, Problem> {
        let (tenant, precondition) = (self.tenant.name.clone(), self.precondition.clone());
        Ok(Target { tenant, name: self.path.name("function")?, precondition })
    }

    pub fn function(&self) -> Result<&Arc<Function>, Problem> {
        Ok(self.tenant.function(&self.path.name("function")?)?)
    }
}

/// A shell drops the quotes of a tag, and a proxy that compresses marks it weak. Neither changes it.
fn tags(headers: &HeaderMap, name: HeaderName) -> Vec<String> {
    let tags = headers
        .get_all(name)
        .into_iter()
        .flat_map(|value| value.to_str().unwrap_or_default().split(','));
    tags.map(|tag| tag.trim().trim_start_matches("W/").trim_matches('"').to_owned()).collect()
}
