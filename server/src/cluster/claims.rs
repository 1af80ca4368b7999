//! Lets one node do what all of them would.

use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;

use super::nats::{Bucket, Trouble, When};
use crate::time::{DAY, HOUR, Time};

/// Far more than nodes' clocks should differ by.
pub(super) const CLAIM_LIFETIME: Duration = Duration::from_secs(900);
/// Beyond the longest wall limit.
pub(super) const RUN_LIFETIME: Duration = DAY.saturating_add(HOUR);

pub struct Claims {
    pub(super) claims: Bucket,
    pub(super) runs: Bucket,
}

/// What a node may do of a scheduled run.
pub enum Claim {
    /// Nothing: it is another's.
    Lost,
    /// Skip it, since the last has not ended.
    Overlaps,
    /// Make it, and then [`Claims::end`] it.
    Won(Run),
}

pub struct Run(u64);

impl Claims {
    /// Says whether this node is the first to ask for `task` at this `time`.
    pub async fn is_first(&self, task: &str, time: Time) -> Result<bool, Trouble> {
        let key = format!("{task}.{}", time.unix_ms());
        Ok(self.claims.put(&key, Some(Bytes::new()), When::Absent).await?.is_some())
    }

    /// A run whose node never ends it counts as under way for `most`.
    pub async fn begin(&self, function: &str, due: Time, most: Duration) -> Result<Claim, Trouble> {
        if !self.is_first(function, due).await? {
            return Ok(Claim::Lost);
        }
        // Each says that it runs before it looks for others, so two can never miss each other.
        let until = Time::now().plus(most).to_string();
        let own = self.runs.set(&format!("{function}.{}", due.unix_ms()), until).await?;
        let mut runs = self.runs.scan(&format!("{function}.*"));
        while let Some(run) = runs.try_next().await? {
            let until = str::from_utf8(&run.value).ok().and_then(|text| text.parse::<Time>().ok());
            if run.sequence >= own {
                break;
            } else if until > Some(Time::now()) {
                self.runs.remove(own).await?;
                return Ok(Claim::Overlaps);
            }
            self.runs.remove(run.sequence).await?;
        }
        Ok(Claim::Won(Run(own)))
    }

    pub async fn end(&self, run: Run) -> Result<(), Trouble> {
        self.runs.remove(run.0).await
    }
}
