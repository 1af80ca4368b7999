//! When a function runs by itself.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use chrono::DateTime;
use croner::Cron;
use croner::parser::{CronParser, Year};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::time::Time;

const MAX_BYTES: usize = 256;

/// A cron expression in UTC: minute, hour, day, month and weekday, with the second first if there are six.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(into = "String", try_from = "String")]
#[schema(value_type = String, example = "*/5 * * * *")]
pub struct Schedule(Box<(String, Cron)>);

impl Schedule {
    /// The first run after `time`, if there ever is one.
    pub fn after(&self, time: Time) -> Option<Time> {
        let start =
            DateTime::from_timestamp(time.since(Time::default()).as_secs().try_into().ok()?, 0)?;
        let next = self.0.1.find_next_occurrence(&start, false).ok()?;
        Some(Time::default().plus(Duration::from_secs(next.timestamp().try_into().ok()?)))
    }
}

/// By the text, since the parsed form has a flag for each of thousands of years.
impl PartialEq for Schedule {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let refusal = |why: &dyn fmt::Display| {
            format!("{text:?} is not a cron expression such as \"*/5 * * * *\": {why}")
        };
        if text.len() > MAX_BYTES || !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err(refusal(&format!("it may have up to {MAX_BYTES} characters of ASCII")));
        }
        let cron = CronParser::builder()
            .year(Year::Disallowed)
            .build()
            .parse(&text)
            .map_err(|error| refusal(&error))?;
        Ok(Self(Box::new((text, cron))))
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.0)
    }
}

crate::input::as_text!(Schedule);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_run_is_as_cron_has_it_in_utc() {
        let friday: Time = "2030-03-01T09:03:30.500Z".parse().unwrap();
        for (text, next) in [
            ("*/5 * * * *", "2030-03-01T09:05:00Z"),
            ("30 3 9 * * *", "2030-03-02T09:03:30Z"),
            (" 0  8 * * mon-wed\n", "2030-03-04T08:00:00Z"),
            ("0 0 * * 7", "2030-03-03T00:00:00Z"),
            ("0 0 15 * 6", "2030-03-02T00:00:00Z"),
            ("0 0 29 2 *", "2032-02-29T00:00:00Z"),
            ("@daily", "2030-03-02T00:00:00Z"),
        ] {
            assert_eq!(
                text.parse::<Schedule>().unwrap().after(friday),
                next.parse().ok(),
                "for {text}"
            );
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let parts = [
            "*", "0", "7", "59", "60", "65536", "-", "/", ",", "L", "W", "#", "?", "+", "MON", "@",
            "",
        ];
        let mut seed = 1_usize;
        let mut part = || {
            seed = seed
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            parts[(seed >> 33) % parts.len()]
        };
        let mut accepted = 0;
        for round in 0..20_000 {
            let mut fields = vec!["*".to_owned(); 5 + round % 2];
            fields[round / 2 % 5] = [part(), part(), part(), part()][..=round / 10 % 4].concat();
            if let Ok(schedule) = fields.join(" ").parse::<Schedule>() {
                accepted += usize::from(schedule.after(Time::default()).is_some());
            }
        }
        assert!(accepted > 1000, "{accepted}");
    }
}
