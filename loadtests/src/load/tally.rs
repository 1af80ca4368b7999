//! Counts how requests ended and how long they took.

use std::collections::BTreeMap;
use std::time::Duration;

use hdrhistogram::Histogram;

/// How one request ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    /// 429 or 503: the server shed the request on purpose.
    Refused,
    /// Another status that is not a success, or a broken connection.
    Failed(String),
    /// A success with the wrong body.
    Wrong(String),
    /// The client stopped waiting.
    Unanswered,
}

/// The outcomes of one or more runs.
#[derive(Clone)]
pub struct Tally {
    pub ok: u64,
    pub refused: u64,
    pub errors: u64,
    /// Those of the errors that looked like successes.
    pub wrong: u64,
    pub unanswered: u64,
    pub first_error: Option<String>,
    /// Nanoseconds. Refusals and errors are left out, since they are quick for the wrong reason.
    /// An unanswered request enters with the time that it had waited.
    latency: Histogram<u64>,
}

impl Default for Tally {
    fn default() -> Self {
        Self {
            ok: 0,
            refused: 0,
            errors: 0,
            wrong: 0,
            unanswered: 0,
            first_error: None,
            latency: Histogram::new_with_max(3_600_000_000_000, 3).expect("the bounds are valid"),
        }
    }
}

impl Tally {
    /// From microseconds and how many requests took each.
    pub(super) fn of_latencies(latencies: Vec<(u64, u64)>) -> Self {
        let mut tally = Self::default();
        latencies
            .into_iter()
            .for_each(|(micros, count)| tally.latency.saturating_record_n(micros * 1000, count));
        tally
    }

    /// Microseconds, and how many requests took each.
    pub fn histogram(&self) -> Vec<(u64, u64)> {
        let mut counts = BTreeMap::new();
        for bucket in self.latency.iter_recorded() {
            *counts.entry(bucket.value_iterated_to() / 1000).or_default() +=
                bucket.count_at_value();
        }
        counts.into_iter().collect()
    }

    pub fn mean_ms(&self) -> f64 {
        if self.latency.is_empty() { f64::NAN } else { self.latency.mean() / 1e6 }
    }

    pub(super) fn record(&mut self, outcome: Outcome, latency: Duration) {
        if matches!(outcome, Outcome::Ok | Outcome::Unanswered) {
            let nanos = u64::try_from(latency.as_nanos()).unwrap_or(u64::MAX);
            self.latency.saturating_record(nanos);
        }
        self.wrong += u64::from(matches!(outcome, Outcome::Wrong(_)));
        match outcome {
            Outcome::Ok => self.ok += 1,
            Outcome::Refused => self.refused += 1,
            Outcome::Unanswered => self.unanswered += 1,
            Outcome::Failed(error) | Outcome::Wrong(error) => {
                self.errors += 1;
                self.first_error.get_or_insert(error);
            }
        }
    }

    /// Adds another run's requests to these.
    pub fn absorb(&mut self, other: Self) {
        self.ok += other.ok;
        self.refused += other.refused;
        self.errors += other.errors;
        self.wrong += other.wrong;
        self.unanswered += other.unanswered;
        self.first_error = self.first_error.take().or(other.first_error);
        self.latency += other.latency;
    }

    /// The latency in milliseconds at `quantile`, from 0 to 1; not a number without samples.
    /// It is only a lower bound if any request went unanswered.
    pub fn latency_ms(&self, quantile: f64) -> f64 {
        if self.latency.is_empty() {
            return f64::NAN;
        }
        self.latency.value_at_quantile(quantile) as f64 / 1e6
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn refusals_and_errors_are_counted_apart_and_never_timed() {
        let mut tally = Tally::default();
        tally.record(Outcome::Refused, MS);
        tally.record(Outcome::Failed("first".into()), MS);
        tally.record(Outcome::Failed("second".into()), MS);
        assert_eq!((tally.ok, tally.refused, tally.errors), (0, 1, 2));
        assert_eq!(tally.first_error.as_deref(), Some("first"));
        assert!(tally.latency_ms(0.5).is_nan());
    }

    #[test]
    fn an_unanswered_request_stays_in_the_tail() {
        let mut tally = Tally::default();
        (0..9).for_each(|_| tally.record(Outcome::Ok, MS));
        let mut later = Tally::default();
        later.record(Outcome::Unanswered, MS * 5000);
        tally.absorb(later);
        assert_eq!((tally.ok, tally.unanswered), (9, 1));
        assert!((tally.latency_ms(0.5) - 1.0).abs() < 0.01);
        assert!((tally.latency_ms(0.99) - 5000.0).abs() < 10.0);
    }
}
