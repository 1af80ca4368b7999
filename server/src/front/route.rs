//! Finds the function that a request is for.

use std::sync::Arc;

use http::Uri;

use crate::config::Routing;
use crate::name::Name;
use crate::registry::{Catalog, Function};

/// Tries `{function}.{tenant}.{domain}`, then `/{tenant}/{function}`, whose prefix it removes from
/// `uri`, then the default tenant's `fallback`.
pub(super) fn route(
    catalog: &Catalog,
    routing: &Routing,
    fallback: Option<&Name>,
    host: &str,
    uri: &mut Uri,
) -> Option<Arc<Function>> {
    let named =
        by_host(catalog, &routing.domain, host).or_else(|| by_path(catalog, uri, routing.by_path));
    named.or_else(|| catalog.function(Name::DEFAULT_TENANT, fallback?.as_str())).cloned()
}

fn by_host<'a>(catalog: &'a Catalog, domain: &str, host: &str) -> Option<&'a Arc<Function>> {
    let (function, rest) = host.strip_suffix('.').unwrap_or(host).split_once('.')?;
    let (tenant, rest) = rest.split_once('.')?;
    if !rest.eq_ignore_ascii_case(domain) {
        return None;
    }
    catalog
        .function(tenant, function)
        .or_else(|| catalog.function(&tenant.to_ascii_lowercase(), &function.to_ascii_lowercase()))
}

fn by_path<'a>(catalog: &'a Catalog, uri: &mut Uri, enabled: bool) -> Option<&'a Arc<Function>> {
    let mut segments = uri.path().strip_prefix('/').filter(|_| enabled)?.split('/');
    let (tenant, name) = (segments.next()?, segments.next()?);
    let function = catalog.function(tenant, name)?;
    let rest = uri.path_and_query()?.as_str().get(2 + tenant.len() + name.len()..)?;
    *uri = match rest {
        "" | "/" => Uri::default(),
        _ if rest.starts_with('/') => Uri::try_from(rest).ok()?,
        _ => Uri::try_from(format!("/{rest}")).ok()?,
    };
    Some(function)
}
