//! How well a guest can tell the time.

use berth_sandbox::Clock;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// From the most precise to the least.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// As the host's clocks
    #[default]
    Precise,
    /// In whole milliseconds
    Coarse,
    /// In whole milliseconds, and standing still except while the guest waits
    Frozen,
}

impl Precision {
    /// A clock for one request, unless the host's will do.
    pub fn start(self) -> Option<Clock> {
        match self {
            Self::Precise => None,
            Self::Coarse => Some(Clock::coarse()),
            Self::Frozen => Some(Clock::frozen()),
        }
    }
}
