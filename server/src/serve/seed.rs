//! What the server deploys by itself at start-up.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::backends::BackendId;
use crate::config::Config;
use crate::name::Name;
use crate::registry::{
    Actor, AssetChange, Deploy, Digest, Error, Precondition, Registry, Target, TenantChange,
};

pub(super) const HELLO: &str = "hello";

pub(super) fn hello_artifact() -> anyhow::Result<Vec<u8>> {
    Ok(wat::parse_str(include_str!("hello.wat"))?)
}

/// Gives a new data folder the default tenant and its hello.
pub(super) async fn hello(registry: &Arc<Registry>, backend: BackendId) -> anyhow::Result<()> {
    // They are its first two changes, between which a crash may have come.
    if registry.changes().await? >= 2 {
        return Ok(());
    }
    let (name, artifact) = (HELLO.parse().map_err(anyhow::Error::msg)?, hello_artifact()?);
    let if_new = Precondition { one_of: None, none_of: vec!["*".into()] };
    match deploy(registry, name, &artifact, json!({"backend": backend.name()}), if_new).await {
        // Another node has done it, or will.
        Err(Error::Stale(_) | Error::Unavailable(_)) => Ok(()),
        deployed => deployed.context("cannot deploy the built-in hello"),
    }
}

/// Deploys `path` for the default tenant, unless it is serving already, and returns its name.
pub(super) async fn file(
    registry: &Arc<Registry>,
    path: &Path,
    config: &Config,
) -> anyhow::Result<Name> {
    let artifact = read(path, config)?;
    let name = Name::of_file(path).or_else(|_| "main".parse()).map_err(anyhow::Error::msg)?;
    let function = registry.catalog().function(Name::DEFAULT_TENANT, name.as_str()).cloned();
    let serving: Vec<_> = function.iter().flat_map(|function| function.serving()).collect();
    match serving[..] {
        [only]
            if only.version.digest == Digest::of(&artifact)
                && only.version.settings.backend == config.backend =>
        {
            registry.load_release(only).await?;
        }
        _ => {
            let settings = json!({"backend": config.backend});
            let deployed =
                deploy(registry, name.clone(), &artifact, settings, Precondition::default()).await;
            deployed.with_context(|| format!("cannot serve {}", path.display()))?;
        }
    }
    Ok(name)
}

pub(super) fn read(path: &Path, config: &Config) -> anyhow::Result<Vec<u8>> {
    let artifact =
        std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let limit = config.limits.artifact_mib;
    ensure!(
        artifact.len() <= limit << 20,
        "{} is larger than the {limit} MiB of limits.artifact_mib",
        path.display()
    );
    Ok(artifact)
}

async fn deploy(
    registry: &Arc<Registry>,
    name: Name,
    artifact: &[u8],
    settings: Value,
    precondition: Precondition,
) -> Result<(), Error> {
    let tenant = Name::default_tenant();
    if registry.tenant(&tenant).is_err() {
        registry.change_tenant(&Actor::Server, tenant.clone(), TenantChange::Ensure, false).await?;
    }
    let mut upload = registry.upload()?;
    upload.write(artifact).await?;
    let target = Target { tenant, name, precondition };
    let deploy = Deploy {
        target,
        artifact: Some(upload.finish().await?),
        assets: AssetChange::Keep,
        settings,
        base: None,
        activate: true,
    };
    registry.deploy(&Actor::Server, deploy).await?;
    Ok(())
}
