//! One figure measured over several rounds.

use serde::ser::{Serialize, SerializeStruct, Serializer};

/// A value per round, in the order of the rounds.
#[derive(Clone, Debug, Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    /// The `figure` of each of `rounds`.
    pub fn of<T>(rounds: &[T], figure: impl Fn(&T) -> f64) -> Self {
        Self(rounds.iter().map(figure).collect())
    }

    pub fn push(&mut self, value: f64) {
        self.0.push(value);
    }

    /// Not a number when there are no samples.
    pub fn median(&self) -> f64 {
        let sorted = self.sorted();
        match sorted.len() {
            0 => f64::NAN,
            count => sorted[(count - 1) / 2].midpoint(sorted[count / 2]),
        }
    }

    /// The range from least to greatest, as a percentage of the median. One round has no spread.
    pub fn spread_percent(&self) -> f64 {
        match self.sorted()[..] {
            [least, .., greatest] => (greatest - least) / self.median() * 100.0,
            _ => f64::NAN,
        }
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted: Vec<_> = self.0.iter().copied().filter(|value| !value.is_nan()).collect();
        sorted.sort_by(f64::total_cmp);
        sorted
    }
}

impl Serialize for Samples {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Samples", 2)?;
        fields.serialize_field("median", &self.median())?;
        fields.serialize_field("rounds", &self.0)?;
        fields.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_ignores_order_and_outliers() {
        assert_eq!(Samples(vec![900.0, 1.0, 2.0]).median(), 2.0);
        assert_eq!(Samples(vec![4.0, 1.0, 2.0, 900.0]).median(), 3.0);
        assert!(Samples::default().median().is_nan());
    }

    #[test]
    fn spread_needs_two_rounds() {
        assert_eq!(Samples(vec![125.0, 75.0, 100.0]).spread_percent(), 50.0);
        assert!(Samples(vec![100.0]).spread_percent().is_nan());
    }
}
