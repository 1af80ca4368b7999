//! Compiles here what was deployed elsewhere, and says how far that has come.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Replica;
use crate::name::Name;
use crate::registry::{Catalog, Error, Function, Registry, Release};

/// How many functions have their artifacts open for the compiler. `compile.jobs` bounds the compiling.
pub(super) const MAX_ROLLOUTS: usize = 32;

/// How far one node is with one function.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub state: Stage,
    /// The versions that get its requests there.
    pub versions: Vec<u64>,
    /// Why it is not serving.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Serving,
    Compiling,
    /// The node has yet to take in the change.
    Behind,
    Failed,
    Unreachable,
}

impl Replica {
    /// A later change of the function has a rollout of its own, so this one then ends.
    pub(super) fn roll_out(self: &Arc<Self>, registry: &Arc<Registry>, function: &Function) {
        let (tenant, name) = (function.state.tenant.clone(), function.state.name.clone());
        let rollout = Rollout {
            registry: registry.clone(),
            tenant,
            name,
            revision: function.record.revision.clone(),
        };
        let replica = self.clone();
        registry.control.spawn(async move { rollout.run(&replica).await });
    }
}

struct Rollout {
    registry: Arc<Registry>,
    tenant: Name,
    name: Name,
    revision: String,
}

impl Rollout {
    fn function(&self) -> Option<Arc<Function>> {
        let catalog = self.registry.catalog();
        let found = catalog.function(self.tenant.as_str(), self.name.as_str());
        found.filter(|function| function.record.revision == self.revision).cloned()
    }

    async fn run(self, replica: &Replica) -> Result<(), Error> {
        let turns = (
            self.registry.tenant(&self.tenant)?.compile_turn().await?,
            replica.rollouts.acquire().await,
        );
        let Some(function) = self.function() else { return Ok(()) };
        let is_in_use =
            function.standby.as_ref().is_some_and(|standby| standby.code.loaded().is_some());
        for release in function.serving() {
            self.registry.prepare(release, is_in_use).await;
        }
        drop(turns);
        if function.standby.is_none() {
            return Ok(());
        }
        // Also after a failure: the tenant has replaced that version, perhaps since it is not safe.
        let _turn = replica.pause().await;
        self.registry.clone().blocking(move |_| Ok(self.dismiss_standby())).await.map(drop)
    }

    fn dismiss_standby(&self) -> Option<()> {
        let writer = &mut *self.registry.writer.lock();
        let (old, mut catalog) = (self.function()?, Catalog::clone(&self.registry.catalog()));
        let tenant = Arc::make_mut(catalog.tenants.get_mut(&self.tenant)?);
        let function = old.renewed(tenant, old.secrets.clone()).with_standby(tenant, None);
        tenant.set_function(&self.name, Some(Arc::new(function)));
        self.registry.publish(writer, catalog, []);
        Some(())
    }
}

impl Registry {
    /// Whether it has the backend and the code. What failed before is tried again.
    pub async fn can_serve(self: &Arc<Self>, release: &Arc<Release>) -> bool {
        self.is_compiled(&release.code).is_ok()
            || self.cache_key(release.code.source).is_ok()
                && self.load_release(release).await.is_ok()
    }

    /// For a caller who has seen the function as of the change numbered `position`.
    pub fn progress(&self, tenant: &Name, name: &Name, position: Option<u64>) -> Progress {
        let is_behind = self.position() < position;
        let function = self.catalog().function(tenant.as_str(), name.as_str()).cloned();
        let serving = Vec::from_iter(function.iter().flat_map(|function| function.serving()));
        let standby = function.as_ref().and_then(|function| function.standby.as_ref());
        let compiled: Result<Vec<_>, _> =
            serving.iter().map(|release| self.is_compiled(&release.code)).collect();
        let (state, reason) = match compiled {
            _ if is_behind || function.is_none() => {
                (Stage::Behind, self.cluster().and_then(|cluster| cluster.trouble()))
            }
            Err(reason) => (Stage::Failed, Some(reason)),
            Ok(all) if all.contains(&false) || standby.is_some() => (Stage::Compiling, None),
            Ok(_) => (Stage::Serving, None),
        };
        let releases = standby.map_or(serving, |standby| vec![standby]);
        Progress {
            state,
            versions: releases.iter().map(|release| release.version.number).collect(),
            reason,
        }
    }
}
