//! One tenant's routes: from a host and a path to a function's name.

use rpds::HashTrieMapSync;

use crate::name::Name;
use crate::registry::records::{MAX_HOST_BYTES, MAX_PREFIX_BYTES, MAX_SEGMENTS, Route, parents};

/// By host, and then by path prefix. A copy shares all that does not change, since each change makes one.
type Hosts = HashTrieMapSync<String, HashTrieMapSync<String, Name>>;

#[derive(Clone, Default)]
pub struct Routes {
    exact: Hosts,
    wildcard: Hosts,
}

impl Routes {
    /// The most specific host that has a matching prefix wins, and on it the longest prefix, whose
    /// length comes with the name.
    pub fn find(&self, host: &str, path: &str) -> Option<(&Name, usize)> {
        if self.exact.is_empty() && self.wildcard.is_empty() || host.len() > MAX_HOST_BYTES {
            return None;
        }
        let start = &path[..path.ceil_char_boundary(MAX_PREFIX_BYTES + 1)];
        let ends = start.match_indices('/').map(|(slash, _)| slash).chain([start.len()]);
        let wider = parents(host).filter_map(|parent| self.wildcard.get(parent));
        self.exact.get(host).into_iter().chain(wider).find_map(|prefixes| {
            let ends = ends.clone().take(MAX_SEGMENTS + 1);
            ends.filter_map(|end| Some((prefixes.get(&path[..end])?, end))).last()
        })
    }

    /// The function that has exactly this route.
    pub fn holder(&self, route: &Route) -> Option<&Name> {
        let hosts = if route.host().is_wildcard() { &self.wildcard } else { &self.exact };
        hosts.get(route.host().base())?.get(route.prefix())
    }

    pub(super) fn add(&mut self, route: &Route, function: &Name) {
        let (hosts, host) = (self.hosts(route), route.host().base());
        let mut prefixes = hosts.get(host).cloned().unwrap_or_default();
        prefixes.insert_mut(route.prefix().to_owned(), function.clone());
        hosts.insert_mut(host.to_owned(), prefixes);
    }

    /// Another function may have taken it already, when several change at once.
    pub(super) fn remove(&mut self, route: &Route, function: &Name) {
        if self.holder(route) != Some(function) {
            return;
        }
        let (hosts, host) = (self.hosts(route), route.host().base());
        if let Some(prefixes) = hosts.get_mut(host) {
            prefixes.remove_mut(route.prefix());
            if prefixes.is_empty() {
                hosts.remove_mut(host);
            }
        }
    }

    fn hosts(&mut self, route: &Route) -> &mut Hosts {
        if route.host().is_wildcard() { &mut self.wildcard } else { &mut self.exact }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::registry::records::Domains;

    /// How well `route` fits, if it does: by its host, and then by its prefix.
    fn fit(route: &Route, host: &str, path: &str) -> Option<(usize, usize)> {
        let (base, prefix) = (route.host().base(), route.prefix());
        let above = host.strip_suffix(base)?;
        let has_host =
            if route.host().is_wildcard() { above.ends_with('.') } else { above.is_empty() };
        let rest = path.strip_prefix(prefix)?;
        (has_host && host.len() <= MAX_HOST_BYTES && (rest.is_empty() || rest.starts_with('/')))
            .then_some((base.len(), prefix.len()))
    }

    /// An input is a request's host and path, and then routes, with spaces between them.
    #[test]
    fn fuzz_routes() {
        let long = format!("a.com/{0}/x a.com/{0} a.com", "p".repeat(MAX_PREFIX_BYTES - 1));
        let examples = [
            "shop.a.com/api/v1/x shop.a.com/api *.a.com/api/v1 Shop.A.com./api/v1/*",
            "x.y.a.com/ *.a.com *.y.a.com/b a.com/",
            &long,
        ];
        berth_fuzz::run(&examples, |input| {
            let text = String::from_utf8_lossy(input);
            let (asked, routes) = text.split_once(' ').unwrap_or((&text, ""));
            let (host, path) = asked.split_at(asked.find('/').unwrap_or(asked.len()));
            let routes = Vec::from_iter(routes.split(' ').take(20).flat_map(str::parse::<Route>));
            let (mut table, name) = (Routes::default(), Name::default_tenant());
            for (count, route) in routes.iter().enumerate() {
                assert_eq!(route.to_string().parse().as_ref(), Ok(route));
                let mut earlier = routes[..count].iter().map(Route::host);
                let found = Domains::from_iter(earlier.clone()).covering(route.host());
                assert_eq!(found.is_some(), earlier.any(|domain| domain.covers(route.host())));
                table.add(route, &name);
            }
            let best = routes.iter().filter_map(|route| fit(route, host, path)).max();
            assert_eq!(table.find(host, path).map(|found| found.1), best.map(|best| best.1));
            routes.iter().for_each(|route| table.remove(route, &name));
            assert!(table.exact.is_empty() && table.wildcard.is_empty());
            best.is_some()
        });
    }
}
