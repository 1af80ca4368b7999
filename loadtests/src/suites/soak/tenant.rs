//! The soak's tenants: two for each backend and each guest ABI that it runs.

use std::fs;
use std::sync::Arc;

use anyhow::Result;
use berth_native::Scheme;

use super::history::History;
use crate::bench::Bench;

/// They have the same code, so whatever is kept for one artifact is tried between two tenants.
const TWINS: usize = 2;

pub struct Tenant {
    pub name: String,
    pub backend: String,
    pub probe: Arc<[u8]>,
    pub is_component: bool,
    /// The guest that uses stores and calls other functions, unless the backend is native.
    pub services: Option<Arc<[u8]>>,
    pub history: History,
}

impl Tenant {
    pub fn all(bench: &Bench, backends: Vec<String>) -> Result<Vec<Self>> {
        let (services, mut all) = (Arc::from(fs::read(bench.guests.services()?)?), Vec::new());
        for backend in backends {
            bench.progress(format_args!("soak: building for {backend}"));
            let scheme = Scheme::named(&backend);
            let builds = ["probe-cgi", "probe", "probe-p3"];
            for &build in &builds[..if scheme.is_some() { 1 } else { builds.len() }] {
                let mut path = bench.guests.probe(build)?;
                if let Some(scheme) = scheme {
                    path = bench.build_native(scheme.into(), &[path], &[])?;
                }
                let probe = Arc::from(fs::read(path)?);
                all.extend((0..TWINS).map(|twin| Self {
                    name: format!("{backend}-{build}-{twin}"),
                    backend: backend.clone(),
                    probe: Arc::clone(&probe),
                    is_component: build != "probe-cgi",
                    services: scheme.is_none().then(|| Arc::clone(&services)),
                    history: History::default(),
                }));
            }
        }
        Ok(all)
    }
}
