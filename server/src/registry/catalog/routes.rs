//! One tenant's routes: from a host and a path to a function's name.

use std::collections::HashMap;

use crate::name::Name;
use crate::registry::records::{MAX_HOST_BYTES, MAX_SEGMENTS, Route, parents};

/// By host, and then by path prefix.
type Hosts = HashMap<String, HashMap<String, Name>>;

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
        let wider = parents(host).filter_map(|parent| self.wildcard.get(parent));
        self.exact.get(host).into_iter().chain(wider).find_map(|prefixes| {
            let ends = path.match_indices('/').map(|(slash, _)| slash).chain([path.len()]);
            ends.take(MAX_SEGMENTS + 1)
                .filter_map(|end| Some((prefixes.get(&path[..end])?, end)))
                .last()
        })
    }

    /// The function that has exactly this route.
    pub fn holder(&self, route: &Route) -> Option<&Name> {
        let hosts = if route.host().is_wildcard() { &self.wildcard } else { &self.exact };
        hosts.get(route.host().base())?.get(route.prefix())
    }

    pub(super) fn add(&mut self, route: &Route, function: &Name) {
        let prefixes = self.hosts(route).entry(route.host().base().to_owned()).or_default();
        prefixes.insert(route.prefix().to_owned(), function.clone());
    }

    /// Another function may have taken it already, when several change at once.
    pub(super) fn remove(&mut self, route: &Route, function: &Name) {
        if self.holder(route) != Some(function) {
            return;
        }
        let (hosts, host) = (self.hosts(route), route.host().base());
        if let Some(prefixes) = hosts.get_mut(host) {
            prefixes.remove(route.prefix());
            if prefixes.is_empty() {
                hosts.remove(host);
            }
        }
    }

    fn hosts(&mut self, route: &Route) -> &mut Hosts {
        if route.host().is_wildcard() { &mut self.wildcard } else { &mut self.exact }
    }
}
