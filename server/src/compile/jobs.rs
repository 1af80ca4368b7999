//! Shares the compile jobs between tenants.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::name::Name;

/// A tenant holds or waits for all the jobs but one, so its slow compiles keep nobody else waiting, and
/// several tenants take turns.
pub(super) struct Jobs {
    all: Arc<Semaphore>,
    each: usize,
    tenants: Mutex<HashMap<Name, Weak<Semaphore>>>,
}

impl Jobs {
    pub fn new(count: usize) -> Self {
        Self {
            all: Arc::new(Semaphore::new(count)),
            each: (count - 1).max(1),
            tenants: Mutex::default(),
        }
    }

    pub async fn take(&self, tenant: &Name) -> [Option<OwnedSemaphorePermit>; 2] {
        let own = {
            let mut tenants = self.tenants.lock();
            tenants.retain(|_, own| own.strong_count() > 0);
            let known = tenants.entry(tenant.clone()).or_default();
            let own = known.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(self.each)));
            *known = Arc::downgrade(&own);
            own
        };
        [own.acquire_owned().await.ok(), self.all.clone().acquire_owned().await.ok()]
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_tenant_always_leaves_a_job_for_others() {
        let (jobs, [greedy, modest, third]) =
            (Jobs::new(3), ["a", "b", "c"].map(|name| name.parse().unwrap()));
        let held = [&greedy, &greedy, &greedy, &modest, &third]
            .map(|tenant| jobs.take(tenant).now_or_never());
        assert_eq!(held.each_ref().map(Option::is_some), [true, true, false, true, false]);
        drop(held);
        assert!(jobs.take(&greedy).now_or_never().is_some());
    }
}
