//! `berth bench compare`: which figures of two runs differ by more than their noise.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{FORMAT, Row, Samples, Table};

/// Student's t for a two-sided 99% interval, by the least degrees of freedom that each is safe for.
const T_99: [(f64, f64); 9] = [
    (1.0, 63.66),
    (2.0, 9.92),
    (3.0, 5.84),
    (4.0, 4.60),
    (5.0, 4.03),
    (7.0, 3.50),
    (10.0, 3.17),
    (15.0, 2.95),
    (30.0, 2.75),
];

/// Counts that should be zero, and whose change needs no rounds to be believed.
const FAILURES: [&str; 2] = ["errors", "refused"];

/// Each figure that was measured in rounds, and each count of failures, by its table, its row and its column.
type Figures = BTreeMap<[String; 3], Vec<f64>>;

fn read(path: &Path) -> Result<(Value, Figures)> {
    let path = if path.is_dir() { path.join("results.json") } else { path.to_owned() };
    let text = std::fs::read_to_string(&path)
        .with_context(|| format!("cannot read {}", path.display()))?;
    let results: Value =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    ensure!(
        results["format"] == FORMAT,
        "{} is not a results.json of format {FORMAT}",
        path.display()
    );
    let mut figures = Figures::new();
    let tables = results["suites"]
        .as_object()
        .into_iter()
        .flatten()
        .flat_map(|(_, tables)| tables.as_array())
        .flatten();
    for table in tables {
        let mut seen = BTreeMap::new();
        for row in table["rows"].as_array().into_iter().flatten().filter_map(Value::as_object) {
            let words = row
                .iter()
                .filter(|(column, _)| *column != "isolates")
                .filter_map(|(_, cell)| cell.as_str());
            let name = words.rev().collect::<Vec<_>>().join(", ");
            // Rows that differ only in their numbers are told apart by their order.
            let count = *seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            let name = if count > 1 { format!("{name} ({count})") } else { name };
            for (column, cell) in row {
                let rounds: Vec<_> = cell["rounds"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_f64)
                    .collect();
                let failures = cell.as_f64().filter(|_| FAILURES.contains(&column.as_str()));
                let rounds = failures.map_or(rounds, |count| vec![count]);
                if !rounds.is_empty() {
                    figures.insert(
                        [
                            table["title"].as_str().unwrap_or_default().to_owned(),
                            name.clone(),
                            column.clone(),
                        ],
                        rounds,
                    );
                }
            }
        }
    }
    Ok((results["machine"].clone(), figures))
}

/// The mean of the logarithms, the variance of that mean, and its degrees of freedom.
fn moments(rounds: &[f64]) -> [f64; 3] {
    let count = rounds.len() as f64;
    let mean = rounds.iter().map(|value| value.ln()).sum::<f64>() / count;
    let variance =
        rounds.iter().map(|value| (value.ln() - mean).powi(2)).sum::<f64>() / (count - 1.0);
    [mean, variance / count, count - 1.0]
}

/// The change, and the change that noise could explain, as differences of logarithms (Welch's test).
fn change(old: &[f64], new: &[f64]) -> (f64, f64) {
    let [[old_mean, old_variance, old_freedom], [new_mean, new_variance, new_freedom]] =
        [old, new].map(moments);
    let variance = old_variance + new_variance;
    let freedom = variance.powi(2)
        / (old_variance.powi(2) / old_freedom + new_variance.powi(2) / new_freedom);
    let t = T_99.iter().rfind(|(least, _)| freedom + 1e-6 >= *least).unwrap_or(&T_99[0]).1;
    (new_mean - old_mean, t * variance.sqrt())
}

fn more_is_better(column: &str) -> bool {
    column.ends_with("_per_s") || ["peak", "served", "ratio"].contains(&column)
}

/// The verdict on failures, and on a figure that was ever zero and so has no logarithm.
fn from_zero(column: &str, old: &[f64], new: &[f64]) -> Option<&'static str> {
    match [old, new].map(|rounds| rounds.contains(&0.0)) {
        [false, false] if !FAILURES.contains(&column) => None,
        [was, is] if was == is => Some("noise"),
        [was, _] if was == more_is_better(column) => Some("better"),
        _ => Some("worse"),
    }
}

fn verdict(column: &str, change: f64, noise: f64, threshold_percent: f64) -> &'static str {
    let more_is_better = more_is_better(column);
    match () {
        () if !noise.is_finite() => "too few rounds",
        () if change.abs() <= noise || change.abs() < (threshold_percent / 100.0).ln_1p() => {
            "noise"
        }
        () if !more_is_better
            && !["_ms", "_us", "_ns", "_mib"].iter().any(|unit| column.ends_with(unit)) =>
        {
            "changed"
        }
        () if (change > 0.0) == more_is_better => "better",
        () => "worse",
    }
}

pub fn compare(old: &Path, new: &Path, threshold_percent: f64, all: bool) -> Result<Table> {
    let ((old_machine, old), (new_machine, new)) = (read(old)?, read(new)?);
    let (mut table, mut verdicts) = (Table::new("Changes beyond the noise"), BTreeMap::new());
    for (key @ [title, name, column], before) in &old {
        let Some(after) = new.get(key) else { continue };
        let (change, noise) = change(before, after);
        let verdict = from_zero(column, before, after)
            .unwrap_or_else(|| verdict(column, change, noise, threshold_percent));
        *verdicts.entry(verdict).or_insert(0) += 1;
        if all || !matches!(verdict, "noise" | "too few rounds") {
            let [before, after] = [before, after].map(|rounds| Samples::of(rounds, |value| *value));
            let row = Row::default()
                .text("table", format!("{title:.32}"))
                .text("row", name)
                .text("figure", column);
            let row = row
                .median("old", before)
                .median("new", after)
                .number("change_percent", change.exp_m1() * 100.0);
            table
                .push(row.number("noise_percent", noise.exp_m1() * 100.0).text("verdict", verdict));
        }
    }
    let shared: usize = verdicts.values().sum();
    ensure!(
        shared > 0,
        "the two runs have no repeated figure in common; run the same suite for both"
    );
    let counts: Vec<_> =
        verdicts.iter().map(|(verdict, count)| format!("{count} {verdict}")).collect();
    table.note(format!(
        "Of {shared} figures: {}. {} are in only one run.",
        counts.join(", "),
        old.len() + new.len() - 2 * shared
    ));
    table.note(format!("A change counts if it is outside a 99% interval and at least {threshold_percent}%. More --rounds narrow the interval."));
    table.note("Only figures that were measured in rounds are compared, and whether anything failed. That leaves out sizes, the sweep and density.");
    if ["cpu", "cores", "optimised"].iter().any(|key| old_machine[key] != new_machine[key]) {
        table.note("The runs are from different machines or builds, which may explain any change.");
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fall_to_nothing_and_a_first_failure_are_worse() {
        assert_eq!(from_zero("requests_per_s", &[9.0, 9.0], &[9.0, 0.0]), Some("worse"));
        assert_eq!(from_zero("errors", &[0.0], &[3.0]), Some("worse"));
        assert_eq!(from_zero("refused", &[3.0], &[0.0]), Some("better"));
        assert_eq!(from_zero("requests_per_s", &[9.0], &[1.0]), None);
    }

    #[test]
    fn only_a_change_that_is_both_sure_and_large_enough_counts() {
        let steady = [100.0, 101.0, 99.0];
        for (column, old, new, expected) in [
            ("requests_per_s", &steady[..], &[120.0, 121.0, 119.0][..], "better"),
            ("p99_ms", &steady, &[120.0, 121.0, 119.0], "worse"),
            ("p99_ms", &steady, &[80.0, 81.0, 79.0], "better"),
            ("p99_ms", &steady, &[90.0, 150.0, 120.0], "noise"),
            ("p99_ms", &[100.0, 100.01, 100.02], &[102.0, 102.01, 102.02], "noise"),
            ("p99_ms", &steady, &steady, "noise"),
            ("p99_ms", &steady, &[500.0], "too few rounds"),
        ] {
            let (change, noise) = change(old, new);
            assert_eq!(verdict(column, change, noise, 5.0), expected, "{column} {old:?} {new:?}");
        }
    }
}
