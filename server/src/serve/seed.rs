//! What the server deploys by itself at start-up.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde_json::json;

use crate::config::Config;
use crate::name::Name;
use crate::registry::{Change, Digest, Registry, TenantRecord};

pub(super) const HELLO: &str = "hello";

/// Gives a new data folder the default tenant and its hello.
pub(super) async fn hello(registry: &Arc<Registry>) -> anyhow::Result<()> {
    if !registry.catalog().is_empty() {
        return Ok(());
    }
    registry.put_tenant(Name::default_tenant(), TenantRecord::default()).await?;
    let change = Change {
        artifact: Some(wat::parse_str(include_str!("hello.wat"))?.into()),
        settings: json!({}),
    };
    let name = HELLO.parse().map_err(anyhow::Error::msg)?;
    registry
        .deploy(Name::default_tenant(), name, change)
        .await
        .context("cannot deploy the built-in hello")?;
    Ok(())
}

/// Deploys `path` for the default tenant, unless it is serving already, and returns its name.
pub(super) async fn file(
    registry: &Arc<Registry>,
    path: &Path,
    config: &Config,
) -> anyhow::Result<Name> {
    let artifact =
        std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let limit = config.limits.artifact_mib;
    ensure!(
        artifact.len() <= limit << 20,
        "{} is larger than the {limit} MiB of limits.artifact_mib",
        path.display()
    );
    let (tenant, name) = (
        Name::default_tenant(),
        Name::of_file(path).or_else(|_| "main".parse()).map_err(anyhow::Error::msg)?,
    );
    let serving = registry.function(&tenant, &name).ok();
    match serving.filter(|last| {
        last.version.digest == Digest::of(&artifact) && last.backend.name() == config.backend
    }) {
        Some(same) => drop(registry.load_stored(&same).await?),
        None => {
            let change = Change {
                artifact: Some(artifact.into()),
                settings: json!({"backend": config.backend}),
            };
            registry
                .deploy(tenant, name.clone(), change)
                .await
                .with_context(|| format!("cannot serve {}", path.display()))?;
        }
    }
    Ok(name)
}
