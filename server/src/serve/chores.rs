//! What the server does by itself for as long as it serves.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::admin::{Admin, Phase};
use crate::backends::BackendId;
use crate::registry::Backlog;
use crate::telemetry::timeline;

/// The longest that a dirty slot waits for its batch to fill.
const SWEEP_PERIOD: Duration = Duration::from_secs(1);

const TRIM_PERIOD: Duration = Duration::from_secs(5);

/// Tasks that must never end. A server without one would seem well and not be, so it stops.
#[derive(Default)]
pub(super) struct Chores(JoinSet<anyhow::Error>);

impl Chores {
    pub fn start(admin: &Arc<Admin>) -> Self {
        let mut chores = Self::default();
        chores.add(sample(admin.clone()));
        chores.add(admin.registry.clone().upkeep());
        chores.add(trim(admin.clone()));
        chores.0.spawn(sweep(admin.clone()));
        chores
    }

    pub fn add(&mut self, chore: impl Future<Output = ()> + Send + 'static) {
        self.0.spawn(async {
            chore.await;
            anyhow!("a task of the server's has ended")
        });
    }

    /// Waits until one has ended, and says why.
    pub async fn failure(&mut self) -> anyhow::Error {
        match self.0.join_next().await {
            Some(ended) => ended.unwrap_or_else(Into::into),
            None => std::future::pending().await,
        }
    }
}

pub(super) async fn warm(admin: Arc<Admin>, backlog: Backlog) {
    admin.registry.warm(backlog.recent, true).await;
    admin.registry.warm(backlog.unknown, false).await;
    if let phase @ Phase::Warming = &mut *admin.phase.lock() {
        *phase = Phase::Ready;
    }
    admin.registry.warm(backlog.rest, false).await;
}

async fn sample(admin: Arc<Admin>) {
    let mut ticks = interval_at(Instant::now() + timeline::PERIOD, timeline::PERIOD);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        admin.timeline.sample(&admin.reading());
    }
}

/// The allocator gives free memory back only as it is used, so an idle server would stay as large as it ever was.
async fn trim(admin: Arc<Admin>) {
    loop {
        tokio::time::sleep(TRIM_PERIOD).await;
        if admin.admission.usage().slots == 0 {
            for worker in &admin.workers {
                let _ = worker.runtime.spawn(async { mimalloc::collect(true) }).await;
            }
            mimalloc::collect(true);
        }
    }
}

async fn sweep(admin: Arc<Admin>) -> anyhow::Error {
    let (backends, pool) = (&admin.backends, &admin.config.pool);
    // A tenant's process is not believed, and its successor has new slots anyway.
    let is_worn_out = |id: &BackendId| {
        !id.registration().is_apart
            && backends.get(*id).is_ok_and(|backend| 2 * backend.stats().retired > pool.slots)
    };
    loop {
        tokio::time::sleep(SWEEP_PERIOD).await;
        backends.sweep(Duration::from_millis(pool.idle_ms));
        if let Some(id) = BackendId::all().find(is_worn_out) {
            return anyhow!("failures of mmap have cost {} over half of its slots", id.name());
        }
    }
}
