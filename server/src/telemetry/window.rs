//! The latencies of the last minute, as HDR histograms that expire a part at a time.

use std::time::Duration;

use hdrhistogram::Histogram;

const PART: Duration = Duration::from_secs(10);
const PARTS: u64 = 6;

/// Values are microseconds, kept to within 1%.
const DIGITS: u8 = 2;

#[derive(Default)]
pub(super) struct Window {
    parts: Vec<(u64, Sample)>,
}

#[derive(Clone)]
pub(super) struct Sample {
    pub latencies: Histogram<u32>,
    pub errors: u64,
}

impl Default for Sample {
    fn default() -> Self {
        // It grows to fit the slowest request, so that a quick function's stays small.
        Self {
            latencies: Histogram::new(DIGITS).expect("two digits are a valid precision"),
            errors: 0,
        }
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
    pub fn record(&mut self, now: Duration, latency: Duration, failed: bool) {
        let current = part_at(now);
        if self.parts.last().is_none_or(|(part, _)| *part < current) {
            self.parts.retain(|(part, _)| part + PARTS > current);
            self.parts.push((current, Sample::default()));
        }
        if let Some((_, sample)) = self.parts.last_mut() {
            // Growing cannot fail for any value of this size.
            let _ = sample
                .latencies
                .record(u32::try_from(latency.as_micros()).unwrap_or(u32::MAX).into());
            sample.errors += u64::from(failed);
        }
    }

    pub fn add_to(&self, now: Duration, total: &mut Sample) {
        for (_, sample) in self.parts.iter().filter(|(part, _)| part + PARTS > part_at(now)) {
            let _ = total.latencies.add(&sample.latencies);
            total.errors += sample.errors;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_counts_for_a_minute() {
        let at = Duration::from_secs;
        let mut window = Window::default();
        window.record(at(5), Duration::from_millis(900), true);
        window.record(at(30), Duration::from_millis(2), false);
        let read = |now| {
            let mut total = Sample::default();
            window.add_to(at(now), &mut total);
            (total.latencies.len(), total.errors, total.latencies.max() / 100_000)
        };
        assert_eq!([read(59), read(60), read(90)], [(2, 1, 9), (1, 0, 0), (0, 0, 0)]);
        assert_eq!([span(at(7)), span(at(59)), span(at(60))], [at(7), at(59), at(50)]);
    }
}
