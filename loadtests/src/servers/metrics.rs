//! Picks values out of a Prometheus scrape.

use std::str::FromStr;

/// The text of `/metrics` at one moment.
pub struct Metrics(String);

impl Metrics {
    pub(super) fn new(text: String) -> Self {
        Self(text)
    }

    /// The slots that hold a request.
    pub fn busy_slots(&self) -> u64 {
        self.slots("busy")
    }

    pub fn slots(&self, state: &str) -> u64 {
        self.samples("berth_slots", "state", state).iter().sum()
    }

    /// The CPU time of a tenant's ended requests.
    pub fn cpu_seconds(&self, tenant: &str) -> f64 {
        self.samples("berth_function_cpu_seconds_total", "tenant", tenant).iter().sum()
    }

    pub fn resets(&self, method: &str) -> u64 {
        self.samples("berth_slot_resets_total", "method", method).iter().sum()
    }

    /// The code and images of all that is loaded.
    pub fn loaded_bytes(&self) -> f64 {
        let value =
            self.0.lines().find_map(|line| line.strip_prefix("berth_loaded_bytes ")?.parse().ok());
        value.unwrap_or(f64::NAN)
    }

    /// The values of `metric` that have this label. Berth's label values hold no commas.
    fn samples<T: FromStr>(&self, metric: &str, label: &str, value: &str) -> Vec<T> {
        let wanted = format!("{label}=\"{value}\"");
        let matching = |line: &str| {
            let series = line.strip_prefix(metric)?.strip_prefix('{')?;
            let (labels, sample) = series.rsplit_once('}')?;
            labels.split(',').find(|pair| *pair == wanted)?;
            sample.split_whitespace().next()?.parse().ok()
        };
        self.0.lines().filter_map(matching).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_are_matched_by_whole_names_and_added_up() {
        let text = r#"# TYPE berth_slots gauge
berth_slots{backend="packed",state="busy"} 8
berth_slots{backend="guard",state="busy"} 2
berth_slots{backend="guard",state="free"} 90
berth_slots_other{state="busy"} 1000
berth_function_cpu_seconds_total{function="f",tenant="a"} 1.5e-1
berth_function_cpu_seconds_total{function="a",tenant="ab"} 7
"#;
        let metrics = Metrics::new(text.into());
        assert_eq!(metrics.busy_slots(), 10);
        assert_eq!(metrics.cpu_seconds("a"), 0.15);
        assert_eq!(metrics.cpu_seconds("absent"), 0.0);
    }
}
