//! The latencies of the last minute, as HDR histograms that expire a part at a time.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const PART: Duration = Duration::from_secs(10);
const PARTS: u64 = 6;

/// Values are microseconds, kept to within 1%.
const DIGITS: u8 = 2;

pub(super) struct Latencies(Histogram<u32>);

impl Default for Latencies {
    fn default() -> Self {
        // It grows to fit the slowest request, so that a quick function's stays small.
        Self(Histogram::new(DIGITS).expect("two digits are a valid precision"))
    }
}

impl Latencies {
    pub fn record(&mut self, latency: Duration) {
        // Growing cannot fail for any value of this size.
        let _ = self.0.record(u32::try_from(latency.as_micros()).unwrap_or(u32::MAX).into());
    }

    pub fn add(&mut self, other: &Self) {
        let _ = self.0.add(&other.0);
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    pub fn max_us(&self) -> u64 {
        self.0.max()
    }

    pub fn quantile_ms(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1000.0
    }

    /// Each value in microseconds, in order, with its count.
    pub fn recorded(&self) -> impl Iterator<Item = (u64, u32)> {
        self.0.iter_recorded().map(|step| (step.value_iterated_to(), step.count_at_value()))
    }
}

/// As each value with its count, from which another node makes the very same histogram.
impl Serialize for Latencies {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.recorded())
    }
}

impl<'de> Deserialize<'de> for Latencies {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut all = Self::default();
        for (value, count) in Vec::<(u64, u32)>::deserialize(deserializer)? {
            let _ = all.0.record_n(value.min(u32::MAX.into()), count);
        }
        Ok(all)
    }
}

#[derive(Default)]
pub(super) struct Window {
    parts: Vec<(u64, Part)>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Part {
    pub latencies: Latencies,
    pub errors: u64,
    /// That of the guests that ended.
    pub cpu: Duration,
}

impl Part {
    pub fn record(&mut self, latency: Duration, failed: bool) {
        self.latencies.record(latency);
        self.errors += u64::from(failed);
    }

    pub fn add(&mut self, other: &Self) {
        self.latencies.add(&other.latencies);
        self.errors += other.errors;
        self.cpu += other.cpu;
    }
}

fn part_at(now: Duration) -> u64 {
    now.as_secs() / PART.as_secs()
}

/// How much time the window covers at `now`, which counts from the server's start.
pub(super) fn span(now: Duration) -> Duration {
    now - Duration::from_secs(part_at(now).saturating_sub(PARTS - 1) * PART.as_secs())
}

impl Window {
    pub fn newest(&mut self, now: Duration) -> &mut Part {
        let current = part_at(now);
        if self.parts.last().is_none_or(|(part, _)| *part < current) {
            self.parts.retain(|(part, _)| part + PARTS > current);
            self.parts.push((current, Part::default()));
        }
        &mut self.parts.last_mut().expect("there is one now").1
    }

    pub fn parts(&self, now: Duration) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |(part, _)| part + PARTS > part_at(now)).map(|(_, part)| part)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_counts_for_a_minute() {
        let at = Duration::from_secs;
        let mut window = Window::default();
        window.newest(at(5)).record(Duration::from_millis(900), true);
        window.newest(at(30)).record(Duration::from_millis(2), false);
        let read = |now| {
            let mut total = Part::default();
            window.parts(at(now)).for_each(|part| total.add(part));
            (total.latencies.count(), total.errors, total.latencies.max_us() / 100_000)
        };
        assert_eq!([read(59), read(60), read(90)], [(2, 1, 9), (1, 0, 0), (0, 0, 0)]);
        assert_eq!([span(at(7)), span(at(59)), span(at(60))], [at(7), at(59), at(50)]);
    }
}
