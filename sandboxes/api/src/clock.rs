//! A request's view of time, where that is to be less precise than the host's.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, UNIX_EPOCH};

/// Both of a guest's clocks. They step together, and on the same milliseconds as every other guest's, since
/// two clocks that are out of step make a finer one.
#[derive(Debug)]
pub struct Clock {
    origin: Instant,
    /// The time of day at the origin.
    wall: Duration,
    /// If it is frozen, the step that it stands at.
    frozen: Option<AtomicU64>,
}

impl Clock {
    /// Every reading is a multiple of this.
    pub const STEP: Duration = Duration::from_millis(1);
    /// The first monotonic reading. Go takes a time of zero for a broken clock.
    pub const START: Duration = Duration::from_secs(1);

    /// One that steps by itself.
    pub fn coarse() -> Self {
        let (now, wall) = (Instant::now(), UNIX_EPOCH.elapsed().unwrap_or_default());
        let whole = Duration::from_millis(steps(wall));
        Self { origin: now.checked_sub(wall - whole).unwrap_or(now), wall: whole, frozen: None }
    }

    /// One that moves only when it is told to [catch up](Self::catch_up).
    pub fn frozen() -> Self {
        Self { frozen: Some(0.into()), ..Self::coarse() }
    }

    /// Whether it is [frozen](Self::frozen).
    pub fn is_frozen(&self) -> bool {
        self.frozen.is_some()
    }

    /// The server calls it when the guest goes on after a wait, and not after mere preemption.
    pub fn catch_up(&self) {
        self.frozen.as_ref().inspect(|step| step.store(steps(self.origin.elapsed()), Relaxed));
    }

    fn elapsed(&self) -> Duration {
        let frozen = self.frozen.as_ref().map(|step| step.load(Relaxed));
        Duration::from_millis(frozen.unwrap_or_else(|| steps(self.origin.elapsed())))
    }

    /// What the guest's monotonic clock shows.
    pub fn monotonic(&self) -> Duration {
        Self::START + self.elapsed()
    }

    /// What its time of day shows, since 1970.
    pub fn wall(&self) -> Duration {
        self.wall + self.elapsed()
    }

    /// What the monotonic clock would show if it were precise. It is for setting alarms, and not for the guest.
    pub fn truth(&self) -> Duration {
        Self::START + self.origin.elapsed()
    }

    /// The first multiple of the step that is no less than `time`.
    pub fn round_up(time: Duration) -> Duration {
        Duration::from_millis(steps(time.saturating_add(Self::STEP - Duration::from_nanos(1))))
    }
}

fn steps(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
