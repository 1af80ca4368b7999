//! Makes a new version of a function. Nothing changes until it has loaded and is durable.
//!
//! A deploy is planned twice: once to learn what to compile, and again at the commit, on whatever
//! has changed meanwhile. So the writer is not held while it compiles, and a rollback never waits for one.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Actor, Target};
use crate::cluster::Cluster;
use crate::input;
use crate::registry::catalog::code_for;
use crate::registry::code::Source;
use crate::registry::records::{Bundle, FunctionRecord, Kept, Limits, Settings, Version};
use crate::registry::store::View;
use crate::registry::{Catalog, Error, Function, Registry, Staged, Tenant};
use crate::time::Time;

/// How often a deploy starts again because others changed the artifact or the backend under it.
const ATTEMPTS: usize = 8;

/// What differs from the version that it builds on.
pub struct Deploy {
    pub target: Target,
    pub artifact: Option<Staged>,
    pub assets: AssetChange,
    /// A JSON merge patch of the settings.
    pub settings: Value,
    /// The version to build on, if not the function's main one.
    pub base: Option<u64>,
    /// Whether it takes all the traffic, or none.
    pub activate: bool,
}

#[derive(Default)]
pub enum AssetChange {
    #[default]
    Keep,
    Remove,
    Replace(Staged),
}

impl AssetChange {
    fn staged(&self) -> Option<&Staged> {
        if let Self::Replace(staged) = self { Some(staged) } else { None }
    }
}

impl Deploy {
    fn uploads(&self) -> impl Iterator<Item = &Staged> {
        self.artifact.iter().chain(self.assets.staged())
    }
}

/// What a version needs before it may be committed.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Prerequisites {
    source: Source,
    memory_limit: usize,
}

impl Prerequisites {
    fn of(version: &Version) -> Result<Self, Error> {
        Ok(Self {
            source: Source::of(version)?,
            memory_limit: version.settings.limits.memory_bytes(),
        })
    }
}

impl Registry {
    pub async fn deploy(
        self: &Arc<Self>,
        actor: &Actor,
        deploy: Deploy,
    ) -> Result<(Arc<Function>, Version), Error> {
        let deploy = Arc::new(deploy);
        self.cluster().map(Cluster::check).transpose()?;
        // While they are held, loading finds them unpacked.
        let (bundle, _assets) = match deploy.assets.staged() {
            Some(staged) => Some(self.unpack_staged(&deploy.target.tenant, staged).await?).unzip(),
            None => (None, None),
        };
        let mut attempts = 1..=ATTEMPTS;
        loop {
            let (planned, caller) = (deploy.clone(), actor.clone());
            let plan = move |registry: &Self| {
                let catalog = registry.catalog.load_full();
                caller.may_write(&catalog)?;
                registry.plan(&catalog, &registry.store.view()?, &planned, bundle)
            };
            let (version, _) = self.blocking(plan).await?;
            let needs = Prerequisites::of(&version)?;
            let code = code_for(
                &deploy.target.tenant,
                needs.source,
                deploy.target.find(&self.catalog())?.1,
                &[],
            );
            self.load(&code, deploy.artifact.as_ref(), needs.memory_limit).await?;
            for staged in deploy.uploads() {
                self.share_artifact(staged).await?;
            }

            let (deploy, loaded) = (deploy.clone(), [(Arc::new(version), code)]);
            let committed = self.commit(actor, move |draft| {
                let (version, record) =
                    draft.registry.plan(&draft.catalog, &draft.view, &deploy, bundle)?;
                if Prerequisites::of(&version)? != needs {
                    return Err(Error::Busy(
                        "others keep changing this function; try again".into(),
                    ));
                }
                let function = draft.save(&deploy.target, record, Some(&version), &loaded)?;
                draft.arrivals.extend(deploy.uploads().cloned());
                let detail = json!({
                    "version": version.number,
                    "digest": version.digest,
                    "assets": version.assets.map(|assets| assets.digest),
                    "backend": version.settings.backend,
                    "activate": deploy.activate,
                });
                let event = deploy.target.event(
                    "function.deploy",
                    draft.tenant(&deploy.target.tenant)?,
                    detail,
                );
                Ok(((function, version), event))
            });
            match committed.await {
                Err(Error::Busy(_)) if attempts.next().is_some() => {}
                result => return result,
            }
        }
    }

    /// The next version, and the function's record with it. `bundle` is what its new assets hold.
    fn plan(
        &self,
        catalog: &Catalog,
        view: &View,
        deploy: &Deploy,
        bundle: Option<Bundle>,
    ) -> Result<(Version, FunctionRecord), Error> {
        let Deploy { target, artifact, .. } = deploy;
        let (tenant, function) = target.find(catalog)?;
        let base = match deploy.base {
            Some(number) => Some(Arc::new(target.version(view, number)?)),
            None => function.map(|function| function.main().version.clone()),
        };
        let settings =
            self.merge(tenant, base.as_deref(), &deploy.settings).map_err(Error::Invalid)?;
        let assets = match deploy.assets {
            AssetChange::Keep => base.as_ref().and_then(|base| base.assets),
            AssetChange::Remove | AssetChange::Replace(_) => bundle,
        };
        let (digest, artifact_bytes) = match (artifact, base) {
            (Some(staged), _) => (staged.digest, staged.size),
            (None, base) => {
                let number = base.map_or(0, |base| base.number);
                let kept = tenant.function(&target.name)?.record.versions.get(&number);
                kept.map(|kept| (kept.digest, kept.artifact_bytes))
                    .ok_or_else(|| target.no_version(number))?
            }
        };
        let mut record = function.map(|function| function.record.clone()).unwrap_or_default();
        record.latest += 1;
        let settings_bytes = json!(settings).to_string().len();
        record
            .versions
            .insert(record.latest, Kept { digest, artifact_bytes, settings_bytes, assets });
        let version =
            Version { number: record.latest, digest, assets, created: Time::now(), settings };
        Source::of(&version)?;
        if deploy.activate {
            tenant.admits(&target.name, &version.settings)?;
            record.release([(version.number, 100)].into());
        } else {
            // Another function may still have its routes, until the traffic moves.
            tenant.record.settings.allows(&version.settings).map_err(Error::Forbidden)?;
        }
        record.retain(tenant.record.settings.quotas.versions);
        check_quotas(tenant, target, &record).map_err(Error::Forbidden)?;
        Ok((version, record))
    }

    /// Applies `patch` to the settings of `base`. Whatever it removes goes back to its default.
    fn merge(
        &self,
        tenant: &Tenant,
        base: Option<&Version>,
        patch: &Value,
    ) -> Result<Settings, String> {
        let (allowed, usual) = (&tenant.record.settings, &self.config.backend);
        let ceilings = &allowed.quotas.limits;
        let carried = |base: &Version| {
            json!(Settings {
                limits: base.settings.limits.under(ceilings),
                ..base.settings.clone()
            })
        };
        let mut chosen = base.map_or(json!({}), carried);
        json_patch::merge(&mut chosen, patch);
        let instead =
            allowed.backends.iter().flatten().find(|_| allowed.allows_backend(usual).is_err());
        let limits = Limits::default().under(ceilings);
        let mut settings =
            json!({"backend": instead.unwrap_or(usual), "limits": limits, "env": {}, "routes": []});
        json_patch::merge(&mut settings, &chosen);
        let settings: Settings = input::typed(settings)?;
        settings.check(ceilings)?;
        Ok(settings)
    }
}

fn check_quotas(tenant: &Tenant, target: &Target, record: &FunctionRecord) -> Result<(), String> {
    let quotas = &tenant.record.settings.quotas;
    if !tenant.functions.contains_key(&target.name) && tenant.functions.len() >= quotas.functions {
        return Err(format!(
            "the tenant is at its quotas.functions of {}; delete a function, or ask the operator for more",
            quotas.functions
        ));
    }
    let stored = tenant.stored_bytes_with(&target.name, record);
    if stored > quotas.stored_mib << 20 && stored > tenant.stored_bytes() {
        return Err(format!(
            "the tenant would store {} MiB, and its quotas.stored_mib is {}; delete old versions or functions, or ask \
             the operator for more",
            stored.div_ceil(1 << 20),
            quotas.stored_mib
        ));
    }
    Ok(())
}
