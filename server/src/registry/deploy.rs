//! Makes a new version of a function. Nothing changes until it has loaded and is durable.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use anyhow::Context;
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::OwnedMutexGuard;

use super::catalog::Code;
use super::records::{Ceilings, Limits, Settings, Version};
use super::{Digest, Error, Function, Registry};
use crate::backends::BackendId;
use crate::input;
use crate::name::Name;

/// What differs from the function's last version.
pub struct Change {
    pub artifact: Option<Bytes>,
    /// A JSON merge patch of the settings.
    pub settings: Value,
}

impl Registry {
    pub async fn deploy(
        self: &Arc<Self>,
        tenant: Name,
        name: Name,
        change: Change,
    ) -> Result<Arc<Function>, Error> {
        let turn = self.turn(&tenant, &name).await;
        let ceilings = self.tenant(&tenant)?.quotas.limits;
        let last = self.function(&tenant, &name).ok();
        let settings =
            self.merge(last.as_deref(), &change.settings, &ceilings).map_err(Error::Invalid)?;
        let backend = BackendId::named(&settings.backend).map_err(Error::Invalid)?;
        let digest = match change.artifact.clone() {
            Some(artifact) => self.blocking(move |_| Ok(Digest::of(&artifact))).await?,
            None => self.function(&tenant, &name)?.version.digest,
        };

        let memory_limit = settings.limits.memory_bytes();
        let same_code =
            last.as_ref().filter(|last| (last.version.digest, last.backend) == (digest, backend));
        let program = match same_code.and_then(|last| last.code.program.get()) {
            Some(program) => program.needs().fit(memory_limit).map(|()| program.clone())?,
            None => self.load(digest, change.artifact.clone(), backend, memory_limit).await?,
        };
        if let Some(artifact) = change.artifact {
            self.blocking(move |registry| Ok(registry.store.put_artifact(digest, &artifact)?))
                .await?;
        }

        let number = last.map_or(1, |last| last.version.number + 1);
        let created = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let version = Version { number, digest, created, settings };
        let code = Arc::new(Code { program: program.into(), ..Code::default() });
        self.publish(move |store, catalog| {
            let _turn = turn;
            store.put_version(&tenant, &name, &version)?;
            tracing::info!(%tenant, function = %name, version = number, backend = backend.name(), "deployed");
            catalog.set_function(&tenant, &name, version, backend, code).context("the tenant is gone")
        })
        .await
    }

    async fn turn(&self, tenant: &Name, name: &Name) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = self.turns.lock();
            turns.retain(|_, turn| turn.strong_count() > 0);
            let known = turns.entry((tenant.clone(), name.clone())).or_default();
            let turn = known.upgrade().unwrap_or_default();
            *known = Arc::downgrade(&turn);
            turn
        };
        turn.lock_owned().await
    }

    /// Applies `patch` to the last settings. Whatever it removes goes back to its default.
    fn merge(
        &self,
        last: Option<&Function>,
        patch: &Value,
        ceilings: &Ceilings,
    ) -> Result<Settings, String> {
        let carried = |last: &Function| {
            json!(Settings { limits: last.limits.clone(), ..last.version.settings.clone() })
        };
        let mut chosen = last.map_or(json!({}), carried);
        json_patch::merge(&mut chosen, patch);
        let mut settings = json!({"backend": self.default_backend, "limits": Limits::default().under(ceilings), "env": {}});
        json_patch::merge(&mut settings, &chosen);
        let settings: Settings = input::typed(settings)?;
        settings.check(ceilings)?;
        Ok(settings)
    }
}
