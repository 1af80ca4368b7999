//! Finds the function that a request is for.

use std::borrow::Cow;
use std::sync::Arc;

use berth_sandbox::{ErrorKind, Failure, RoutePrefix};
use http::Uri;
use http::request::Parts;

use crate::config::Routing;
use crate::name::Name;
use crate::registry::{Catalog, Function, Release, Tenant};

type Found<'a> = Option<(&'a Arc<Tenant>, &'a Arc<Function>)>;

/// Tries the functions' own routes, then `{function}.{tenant}.{domain}`, then `/{tenant}/{function}`,
/// whose prefix it removes from the path, then the default tenant's `fallback`.
pub(super) fn route(
    catalog: &Catalog,
    routing: &Routing,
    fallback: Option<&Name>,
    host: &str,
    head: &mut Parts,
) -> Result<Arc<Release>, Failure> {
    let host = host.strip_suffix('.').unwrap_or(host);
    let has_capitals = host.bytes().any(|byte| byte.is_ascii_uppercase());
    let host =
        if has_capitals { Cow::Owned(host.to_ascii_lowercase()) } else { Cow::Borrowed(host) };

    let named = by_host(catalog, &routing.domain, &host);
    let owner = named.map(|(tenant, _)| tenant).or_else(|| catalog.owner(&host));
    let claimed = owner.and_then(|owner| {
        let route = owner.routes.find(&host, head.uri.path());
        if let Some((_, prefix @ 1..)) = route {
            head.extensions.insert(RoutePrefix(prefix));
        }
        let name = route.map(|(name, _)| name.as_str());
        within(owner, name.or(named.map(|(_, function)| function))?)
    });
    let found = claimed
        .or_else(|| routing.by_path.then(|| by_path(catalog, owner, &mut head.uri))?)
        .or_else(|| within(catalog.tenants.get(Name::DEFAULT_TENANT)?, fallback?.as_str()));

    let (tenant, function) = found.ok_or_else(|| {
        ErrorKind::NoRoute.because("no function is deployed at this host and path")
    })?;
    if tenant.record.settings.suspended {
        return Err(ErrorKind::Suspended.because("the function's tenant is suspended"));
    }
    function
        .pick()
        .cloned()
        .ok_or_else(|| ErrorKind::NoRoute.because("no version of this function takes traffic"))
}

fn within<'a>(tenant: &'a Arc<Tenant>, function: &str) -> Found<'a> {
    // To a client it does not exist while any of its current versions is private.
    let is_public = |function: &&Arc<Function>| !function.is_private();
    Some((tenant, tenant.functions.get(function).filter(is_public)?))
}

/// The tenant that such a host belongs to, whatever domains others have, and the function's name.
fn by_host<'a, 'h>(
    catalog: &'a Catalog,
    domain: &str,
    host: &'h str,
) -> Option<(&'a Arc<Tenant>, &'h str)> {
    let (function, rest) = host.split_once('.')?;
    let (tenant, _) = rest.split_once('.').filter(|(_, rest)| *rest == domain)?;
    Some((catalog.tenants.get(tenant)?, function))
}

/// On a host that has an `owner`, nobody else's code may answer: it would get the owner's cookies.
fn by_path<'a>(catalog: &'a Catalog, owner: Option<&Arc<Tenant>>, uri: &mut Uri) -> Found<'a> {
    let mut segments = uri.path().strip_prefix('/')?.split('/');
    let (tenant, name) = (segments.next()?, segments.next()?);
    let allowed = owner.is_none_or(|owner| owner.name.as_str() == tenant);
    let found = within(catalog.tenants.get(tenant).filter(|_| allowed)?, name)?;
    let rest = uri.path_and_query()?.as_str().get(2 + tenant.len() + name.len()..)?;
    *uri = match rest {
        "" | "/" => Uri::default(),
        _ if rest.starts_with('/') => Uri::try_from(rest).ok()?,
        _ => Uri::try_from(format!("/{rest}")).ok()?,
    };
    Some(found)
}
