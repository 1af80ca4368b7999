//! A table of figures whose column names are also its JSON keys.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{Plot, Samples};

/// A title, rows, and the notes that a reader needs to trust them.
#[derive(Serialize)]
pub struct Table {
    pub(super) title: String,
    rows: Vec<Row>,
    pub(super) notes: Vec<String>,
    pub(super) plots: Vec<Plot>,
}

impl Table {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), rows: Vec::new(), notes: Vec::new(), plots: Vec::new() }
    }

    /// Adds a row, which must have the same columns as the others.
    pub fn push(&mut self, row: Row) {
        debug_assert!((self.rows.first()).is_none_or(|first| first.columns().eq(row.columns())));
        self.rows.push(row);
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    pub fn plot(&mut self, plot: Plot) {
        self.plots.push(plot);
    }

    /// The head and then each row, as each cell's text and whether its column holds words.
    pub(super) fn lines(&self) -> Vec<Vec<(String, bool)>> {
        let line = |row: &Row, text: fn(&str, &Cell) -> String| {
            row.0
                .iter()
                .map(|(name, cell)| (text(name, cell), matches!(cell, Cell::Text(_))))
                .collect()
        };
        let head = self.rows.first().map(|first| line(first, |name, _| name.to_owned()));
        head.into_iter()
            .chain(self.rows.iter().map(|row| line(row, |_, cell| cell.to_string())))
            .collect()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.title)?;
        let lines = self.lines();
        for line in &lines {
            let pad = |(column, (text, is_text)): (usize, &(String, bool))| {
                let width =
                    lines.iter().map(|line| line[column].0.chars().count()).max().unwrap_or(0);
                if *is_text { format!("  {text:<width$}") } else { format!("  {text:>width$}") }
            };
            writeln!(f, "{}", line.iter().enumerate().map(pad).collect::<String>().trim_end())?;
        }
        (self.notes.iter()).try_for_each(|note| writeln!(f, "  * {note}"))
    }
}

/// Named cells, from left to right. A value that is not a number prints as `-`, or JSON's `null`.
#[derive(Default)]
pub struct Row(Vec<(&'static str, Cell)>);

impl Row {
    pub fn text(self, column: &'static str, text: impl Into<String>) -> Self {
        self.with(column, Cell::Text(text.into()))
    }

    pub fn count(self, column: &'static str, count: impl TryInto<u64>) -> Self {
        self.with(column, Cell::Count(count.try_into().unwrap_or(u64::MAX)))
    }

    pub fn number(self, column: &'static str, value: f64) -> Self {
        self.with(column, Cell::Number(value))
    }

    /// A number that the true value is known only not to be below.
    pub fn at_least(self, column: &'static str, at_least: f64) -> Self {
        let known = at_least.is_finite();
        self.with(column, if known { Cell::AtLeast { at_least } } else { Cell::Number(f64::NAN) })
    }

    /// Prints the median, and keeps every round in the JSON.
    pub fn median(self, column: &'static str, samples: Samples) -> Self {
        self.with(column, Cell::Median(samples))
    }

    fn with(mut self, column: &'static str, cell: Cell) -> Self {
        self.0.push((column, cell));
        self
    }

    fn columns(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|(column, _)| *column)
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(column, cell)| (column, cell)))
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Cell {
    Text(String),
    Count(u64),
    Number(f64),
    AtLeast { at_least: f64 },
    Median(Samples),
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Count(count) => write!(f, "{count}"),
            Self::Number(value) => f.write_str(&rounded(*value)),
            Self::AtLeast { at_least } => write!(f, ">={}", rounded(*at_least)),
            Self::Median(samples) => f.write_str(&rounded(samples.median())),
        }
    }
}

/// About three significant digits: more would be noise.
fn rounded(value: f64) -> String {
    let decimals = match value.abs() {
        size if !size.is_finite() => return "-".into(),
        100.0.. => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn table() -> Table {
        let named = |name| Row::default().text("server", name);
        let mut table = Table::new("Latency");
        table.push(named("a").median("ms", Samples::of(&[1.0, 2.0], |ms| *ms)));
        table.push(named("a longer one").at_least("ms", 5000.4));
        table.push(named("c").number("ms", f64::NAN));
        table.note("A note.");
        table
    }

    #[test]
    fn text_lines_up_on_the_left_and_figures_on_the_right() {
        let expected = [
            "Latency",
            "  server            ms",
            "  a               1.50",
            "  a longer one  >=5000",
            "  c                  -",
            "  * A note.",
        ];
        assert_eq!(table().to_string().lines().collect::<Vec<_>>(), expected);
    }

    #[test]
    fn json_keeps_every_round_and_marks_lower_bounds() {
        let expected = json!([
            {"server": "a", "ms": {"median": 1.5, "rounds": [1.0, 2.0]}},
            {"server": "a longer one", "ms": {"at_least": 5000.4}},
            {"server": "c", "ms": null},
        ]);
        assert_eq!(serde_json::to_value(table()).unwrap()["rows"], expected);
    }
}
