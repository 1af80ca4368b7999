//! A moment on the wall clock, written as RFC 3339 in UTC.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

/// The end of the year 9999, beyond which RFC 3339 has no spelling.
const LAST_MS: u64 = 253_402_300_799_999;

/// RFC 3339, in UTC.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(into = "String", try_from = "String")]
#[schema(value_type = String, format = DateTime)]
pub struct Time(u64);

impl Time {
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// The time by which to delete what is old. If the clock is set forward after the first call, this follows
    /// by only a minute in every sixteen, so a wrong clock does not make everything old at once.
    pub fn cautious() -> Self {
        static FIRST: LazyLock<(Time, Instant)> = LazyLock::new(|| (Time::now(), Instant::now()));
        let passed = FIRST.1.elapsed();
        Self::now().min(FIRST.0.plus(passed + passed / 16))
    }

    pub fn unix_ms(self) -> u64 {
        self.0
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)).min(LAST_MS))
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }

    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    /// The last whole multiple of `period`.
    pub fn floor(self, period: Duration) -> Self {
        Self(self.0 - self.0 % millis(period).max(1))
    }
}

/// As the API gives a duration: to the microsecond.
pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self(0).plus(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

/// Every time has the same length, so that their texts sort as they do.
impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(self.0)).fmt(formatter)
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let midnight = if text.len() == "2030-01-31".len() { "T00:00:00Z" } else { "" };
        let parsed = text
            .is_ascii()
            .then(|| humantime::parse_rfc3339_weak(&format!("{text}{midnight}")).ok());
        parsed.flatten().map(Self::from).ok_or_else(|| {
            format!("{text:?} is not a time in UTC; write it as 2030-01-31 or 2030-01-31T09:00:00Z")
        })
    }
}

crate::input::as_text!(Time);
