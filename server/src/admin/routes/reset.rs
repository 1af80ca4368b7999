//! How a function's requests get fresh sandboxes, and why.

use berth_sandbox::Obstacle;
use serde::Serialize;
use utoipa::ToSchema;

use crate::config::Config;
use crate::registry::Release;

#[derive(Serialize, ToSchema)]
pub(super) struct Reset {
    /// `rewind` or `new-instance`, after a request that goes well.
    method: &'static str,
    /// Why that is not `rewind`.
    obstacle: Option<Why>,
    /// With `rewind`, why a sandbox last had to be replaced all the same.
    last_fallback: Option<Why>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Obstacle)]
struct Why {
    reason: &'static str,
    detail: &'static str,
}

impl Reset {
    pub fn of(release: &Release, config: &Config) -> Option<Self> {
        let why = |obstacle: Obstacle| Why { reason: obstacle.name(), detail: obstacle.detail() };
        let renewal = release.renewal(config)?;
        let last_fallback = release.last_obstacle().filter(|_| renewal.obstacle().is_none());
        Some(Self {
            method: renewal.method(),
            obstacle: renewal.obstacle().map(why),
            last_fallback: last_fallback.map(why),
        })
    }
}
