//! Artifacts to and from the cluster's object store. Compiled code never travels.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, ensure};
use futures_util::TryStreamExt;

use super::Replica;
use crate::cluster::Cluster;
use crate::cluster::nats::Trouble;
use crate::registry::{Digest, Error, Registry, Staged};
use crate::time::Time;

pub(super) async fn upload(cluster: &Cluster, digest: Digest, file: File) -> anyhow::Result<()> {
    cluster.artifacts.put(digest, tokio::fs::File::from(file)).await
}

impl Replica {
    /// Copies an artifact into the data folder.
    pub(super) async fn fetch(
        &self,
        registry: &Arc<Registry>,
        digest: Digest,
    ) -> anyhow::Result<()> {
        let object = self.cluster.artifacts.find(digest).await?.context("NATS does not have it")?;
        let (mut chunks, mut copy) = (self.cluster.artifacts.read(&object), registry.upload()?);
        while let Some(chunk) = chunks.try_next().await? {
            copy.write(&chunk).await?;
        }
        let staged = copy.finish().await?;
        ensure!(staged.digest == digest, "it is damaged in NATS");
        Ok(registry.blocking(move |registry| Ok(registry.artifacts.keep(&staged)?)).await?)
    }
}

impl Registry {
    /// Lets the other nodes, if there are any, have what a change is about to need.
    pub(in crate::registry) async fn share_artifact(&self, staged: &Staged) -> Result<(), Error> {
        let Some(cluster) = self.cluster() else { return Ok(()) };
        let found = cluster.artifacts.find(staged.digest).await?;
        if found
            .is_some_and(|object| Time::now().since(object.written) < self.config.nats.grace() / 2)
        {
            return Ok(());
        }
        let uploaded =
            upload(cluster, staged.digest, staged.open().map_err(anyhow::Error::from)?).await;
        uploaded.map_err(|error| match error.downcast::<Trouble>() {
            // No version has it yet, so nothing is in doubt.
            Ok(trouble) => Trouble::Unreachable(trouble.to_string()).into(),
            Err(other) => other.into(),
        })
    }

    /// Opens an artifact, having checked all of it. A node mends its copy from the cluster's.
    pub(in crate::registry) async fn stored_artifact(
        self: &Arc<Self>,
        digest: Digest,
    ) -> Result<File, Error> {
        let open = || self.blocking(move |registry| Ok(registry.artifacts.open(digest)?));
        let opened = open().await;
        match &self.replica {
            Some(replica)
                if opened.is_err()
                    && replica.cluster.check_reach().is_ok()
                    && replica.fetch(self, digest).await.is_ok() =>
            {
                open().await
            }
            _ => opened,
        }
    }
}
