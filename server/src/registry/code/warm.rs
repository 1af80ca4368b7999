//! Compiles in the background whatever the cache lacks at start-up, as it does after an upgrade.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::registry::store::{Table, function_key};
use crate::registry::usage::Activity;
use crate::registry::{Registry, Release};
use crate::time::Time;

/// Releases to compile, busiest first. One that is replaced meanwhile drops out.
#[derive(Default)]
pub struct Backlog {
    /// Those that readiness waits for.
    pub recent: Vec<Weak<Release>>,
    /// It waits for these too: a node that has just joined cannot tell which are in use.
    pub unknown: Vec<Weak<Release>>,
    pub rest: Vec<Weak<Release>>,
}

impl Backlog {
    pub fn is_ready(&self) -> bool {
        self.recent.is_empty() && self.unknown.is_empty()
    }
}

impl Registry {
    /// Blocks.
    pub fn backlog(&self) -> anyhow::Result<Backlog> {
        let cached: HashSet<String> = self.cache.entries()?.into_iter().collect();
        let (catalog, view, now) = (self.catalog.load_full(), self.store.view()?, Time::now());
        let mut missing = Vec::new();
        for release in catalog.functions().flat_map(|function| function.serving()) {
            if self
                .cache_key(release.code.source)
                .is_ok_and(|key| !cached.contains(&key.to_string()))
            {
                let key = function_key(&release.function.tenant, &release.function.name);
                let activity: Activity = view.get(Table::Activity, &key)?.unwrap_or_default();
                missing.push((activity, release));
            }
        }
        missing.sort_by(|(one, _), (other, _)| other.weight(now).total_cmp(&one.weight(now)));
        let mut backlog = Backlog::default();
        for (activity, release) in missing {
            let recent = now.since(activity.last) < Duration::from_secs(self.config.code.recent_s);
            let other =
                if self.has_just_joined() { &mut backlog.unknown } else { &mut backlog.rest };
            if recent { &mut backlog.recent } else { other }.push(Arc::downgrade(release));
        }
        Ok(backlog)
    }

    /// One at a time, so that a deploy or a request never waits behind more than one. A failure is
    /// logged. Only with `keep` do they stay loaded.
    pub async fn warm(self: &Arc<Self>, releases: Vec<Weak<Release>>, keep: bool) {
        for release in releases.iter().filter_map(Weak::upgrade) {
            let function = &release.function;
            tracing::info!(tenant = %function.tenant, function = %function.name, "recompiling");
            self.prepare(&release, keep).await;
        }
    }

    /// Compiles a release that has not been. A failure is logged.
    pub(in crate::registry) async fn prepare(self: &Arc<Self>, release: &Arc<Release>, keep: bool) {
        if keep {
            return drop(self.load_release(release).await);
        }
        let (function, source) = (&release.function, release.code.source);
        let _loading = release.code.loading.lock().await;
        let compiled = async {
            let key = self.cache_key(source)?;
            if !self.cache.has(key) {
                self.compile(&release.code, key, None, usize::MAX).await?;
            }
            Ok::<_, crate::registry::Error>(())
        };
        let failure = compiled.await.err().map(|error| error.to_string());
        if let Some(error) = &failure {
            tracing::error!(tenant = %function.tenant, function = %function.name, error, "cannot recompile");
        }
        *release.code.failure.lock() = failure;
    }
}
