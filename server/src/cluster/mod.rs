//! What the nodes of a cluster share through NATS. It knows nothing of what the records mean.
//!
//! `docs/cluster.md` lists the buckets.

mod claims;
mod log;
pub mod nats;
mod peers;

use std::sync::Arc;

use anyhow::Context;
use async_nats::Subscriber;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::runtime::Handle;

pub use self::claims::{Claim, Claims};
pub use self::log::{Log, Position};
use self::nats::{Bucket, Link, Objects, Options, Trouble};
pub use self::peers::{Node, Peers};
use crate::config::Nats;

pub struct Cluster {
    pub log: Log,
    pub artifacts: Objects,
    pub usage: Bucket,
    pub claims: Claims,
    pub peers: Arc<Peers>,
    /// The connections live here, for as long as the process does.
    pub runtime: Handle,
    /// Held for each list of a tenant's keys, which can be large.
    pub listing: tokio::sync::Mutex<()>,
    name: String,
    replicas: u8,
    control: Link,
    /// Tenants' keys have a connection of their own, so that no flood of them holds up a change.
    data: Link,
    /// Why the last look at the log failed.
    trouble: Mutex<Option<Trouble>>,
}

impl Cluster {
    /// Unless it `must_connect`, it succeeds while NATS is away.
    pub async fn connect(
        config: &Nats,
        node: Node,
        must_connect: bool,
    ) -> anyhow::Result<Arc<Self>> {
        let own = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let runtime = own.handle().clone();
        let work = move || own.block_on(std::future::pending::<()>());
        std::thread::Builder::new().name("nats".into()).spawn(work)?;
        let control = runtime.spawn(Link::open(Options::of(config)?, must_connect)).await??;
        let data = runtime.spawn(Link::open(Options::of(config)?, must_connect)).await??;

        // No name has an underscore, so no bucket of one cluster can be taken for another's.
        let name = config.cluster.clone();
        let bucket = |kind: &str| Bucket::named(&control, &format!("{name}_{kind}"));
        Ok(Arc::new(Self {
            log: Log::new(bucket("changes"), bucket("parts")),
            artifacts: Objects::named(&control, &format!("{name}_artifacts")),
            usage: bucket("usage"),
            claims: Claims { claims: bucket("claims"), runs: bucket("runs") },
            peers: Arc::new(Peers::new(
                &control,
                format!("berth.{name}.node."),
                bucket("nodes"),
                node,
            )),
            runtime,
            replicas: config.replicas,
            trouble: Mutex::default(),
            listing: ().into(),
            name,
            control,
            data,
        }))
    }

    /// Makes the buckets, unless there is a log. That comes last, so it shows that the rest are there.
    pub async fn provide(&self) -> anyhow::Result<()> {
        let all = [
            (&self.log.parts, None),
            (&self.artifacts.bucket, None),
            (&self.usage, None),
            (&self.claims.claims, Some(claims::CLAIM_LIFETIME)),
            (&self.claims.runs, Some(claims::RUN_LIFETIME)),
            (&self.peers.bucket, Some(peers::LIFETIME)),
            (&self.log.changes, None),
        ];
        let provide = async {
            match self.log.changes.state().await {
                Err(Trouble::NoBucket) => {}
                found => return found.map(drop),
            }
            for (bucket, lifetime) in all {
                bucket.create(self.replicas, lifetime).await?;
            }
            Ok(())
        };
        provide.await.context("cannot make the cluster's buckets")
    }

    /// Why this node is cut off, if it is.
    pub fn trouble(&self) -> Option<String> {
        let unconnected =
            || (!self.control.is_connected()).then(|| "there is no connection to NATS".into());
        self.trouble.lock().as_ref().map(Trouble::to_string).or_else(unconnected)
    }

    /// Fails at once, where a call would only wait in vain.
    pub fn check(&self) -> Result<(), Trouble> {
        self.trouble
            .lock()
            .as_ref()
            .map_or(Ok(()), |trouble| Err(Trouble::Unreachable(trouble.to_string())))
    }

    /// The same, for a call that does not need this node to be in step.
    pub fn check_reach(&self) -> Result<(), Trouble> {
        let is_own = matches!(*self.trouble.lock(), Some(Trouble::Own(_)));
        if is_own { Ok(()) } else { self.check() }
    }

    /// Takes the outcome of a look at the log.
    pub fn report(&self, trouble: Option<Trouble>) {
        let reason = trouble.as_ref().map(Trouble::to_string);
        let before =
            std::mem::replace(&mut *self.trouble.lock(), trouble).map(|before| before.to_string());
        match reason {
            Some(reason) if before.as_ref() != Some(&reason) => {
                tracing::warn!(reason, "cut off from the cluster: serving what this node has");
            }
            None if before.is_some() => tracing::info!("in step with the cluster again"),
            _ => {}
        }
    }

    fn news_subject(&self) -> String {
        format!("berth.{}.changed", self.name)
    }

    /// Tells the others to look at the log. One that does not hear looks soon anyway.
    pub async fn announce(&self) {
        let _ = self.control.client.publish(self.news_subject(), Bytes::new()).await;
    }

    pub async fn news(&self) -> anyhow::Result<Subscriber> {
        Ok(self.control.client.subscribe(self.news_subject()).await?)
    }

    fn data_prefix(&self) -> String {
        format!("{}_data_", self.name)
    }

    /// The bucket of the tenant with this id. Its first write makes it.
    pub fn data_of(&self, tenant: &str) -> Bucket {
        Bucket::named(&self.data, &format!("{}{tenant}", self.data_prefix()))
    }

    pub async fn create_data(&self, bucket: &Bucket) -> Result<(), Trouble> {
        bucket.create(self.replicas, None).await
    }

    /// The ids of the tenants that have a bucket.
    pub async fn tenants_with_data(&self) -> Result<Vec<String>, Trouble> {
        let (names, prefix) = (Bucket::names(&self.control).await?, self.data_prefix());
        Ok(names.iter().filter_map(|name| name.strip_prefix(&prefix)).map(str::to_owned).collect())
    }
}
