//! The raw data behind a table's figures, and its drawing as SVG.

use std::ops::Range;

use anyhow::Result;
use plotters::prelude::*;
use serde::Serialize;

/// Okabe and Ito's colours, which stay apart under colour blindness.
pub(super) const COLOURS: [(u8, u8, u8); 8] = [
    (0, 114, 178),
    (0, 158, 115),
    (213, 94, 0),
    (230, 159, 0),
    (204, 121, 167),
    (90, 90, 90),
    (86, 180, 233),
    (0, 0, 0),
];

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Plot {
    /// For each server, latencies in microseconds and how many requests took each.
    Percentiles { title: String, histograms: Vec<(String, Vec<(u64, u64)>)> },
    /// For each server, the rates that it was offered.
    Load { title: String, bound_ms: f64, curves: Vec<(String, Vec<Point>)> },
}

#[derive(Serialize)]
pub struct Point {
    pub rate: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub failed: u64,
}

/// Each latency in milliseconds, against the nines of its percentile: 2 for the p99. It runs from the
/// median until only one request is left beyond.
fn percentiles(histogram: &[(u64, u64)]) -> Vec<(f64, f64)> {
    let total: u64 = histogram.iter().map(|(_, count)| count).sum();
    let steps = (15..=250)
        .map(|step| f64::from(step) / 50.0)
        .take_while(|nines| 10_f64.powf(*nines) <= total as f64);
    let at = |nines: f64| {
        let (rank, mut seen) = (total as f64 * (1.0 - 10_f64.powf(-nines)), 0);
        let (micros, _) = histogram.iter().find(|(_, count)| {
            seen += count;
            seen as f64 >= rank
        })?;
        Some((nines, *micros as f64 / 1e3))
    };
    steps.filter_map(at).collect()
}

/// Room for every one of `values` on a logarithmic axis.
fn span(values: impl Iterator<Item = f64>) -> Range<f64> {
    let (least, most) = values
        .fold((f64::MAX, 0.0_f64), |(least, most), value| (least.min(value), most.max(value)));
    if least <= most { least / 1.3..most * 1.3 } else { 0.1..10.0 }
}

/// A number without the noise of its binary form.
fn label(value: f64) -> String {
    format!("{value:.4}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

/// The multiples of one, two and five within `range`, or only of one if those would crowd.
fn ticks(range: &Range<f64>) -> Vec<f64> {
    let steps: &[f64] = match range.end / range.start {
        3000.0.. => &[1.0],
        8.0.. => &[1.0, 2.0, 5.0],
        _ => &[1.0, 1.2, 1.5, 2.0, 3.0, 4.0, 5.0, 7.0],
    };
    let all = (-3..7).flat_map(|power| steps.iter().map(move |step| step * 10_f64.powi(power)));
    all.filter(|tick| range.contains(tick)).collect()
}

impl Plot {
    pub(super) fn title(&self) -> &str {
        let (Self::Percentiles { title, .. } | Self::Load { title, .. }) = self;
        title
    }

    /// Each server's name, and its line.
    pub(super) fn lines(&self) -> Vec<(&str, Vec<(f64, f64)>)> {
        let mut lines: Vec<(&str, Vec<_>)> = match self {
            Self::Percentiles { histograms, .. } => {
                histograms.iter().map(|(name, counts)| (&**name, percentiles(counts))).collect()
            }
            Self::Load { curves, .. } => curves
                .iter()
                .map(|(name, points)| {
                    (&**name, points.iter().map(|point| (point.rate, point.p99_ms)).collect())
                })
                .collect(),
        };
        lines.iter_mut().for_each(|(_, line)| line.retain(|(_, ms)| *ms > 0.0));
        lines
    }

    pub(super) fn svg(&self) -> Result<String> {
        let (lines, mut svg) = (self.lines(), String::new());
        let points = || lines.iter().flat_map(|(_, line)| line);
        let right = points().map(|(x, _)| *x).fold(1.0, f64::max) * 1.04;
        let (bound, across, x_label): (_, _, fn(&f64) -> String) = match self {
            Self::Percentiles { .. } => {
                (None, "percentile", |nines| label(100.0 - 100.0 / 10_f64.powf(*nines)))
            }
            Self::Load { bound_ms, .. } => {
                (Some(*bound_ms), "requests offered each second", |rate| label(*rate))
            }
        };
        let x_ticks = match bound {
            None => [2_f64.log10(), 1.0, 2.0, 3.0, 4.0, 5.0]
                .into_iter()
                .filter(|nines| *nines <= right)
                .collect(),
            Some(_) => plotters::coord::types::RangedCoordf64::from(0.0..right).key_points(7),
        };
        let heights = span(points().map(|(_, ms)| *ms).chain(bound));
        {
            let area = SVGBackend::with_string(&mut svg, (520, 320)).into_drawing_area();
            let mut builder = ChartBuilder::on(&area);
            builder.margin(10).margin_right(24).x_label_area_size(44).y_label_area_size(60);
            // Both axes are linear in their logarithms, so that the ticks are ours to choose.
            let y_ticks = ticks(&heights).into_iter().map(f64::log10).collect();
            let y_axis = Ticked(heights.start.log10()..heights.end.log10(), y_ticks);
            let mut chart = builder.build_cartesian_2d(
                Ticked(if bound.is_some() { 0.0 } else { 0.25 }..right, x_ticks),
                y_axis,
            )?;
            chart
                .configure_mesh()
                .bold_line_style(RGBColor(228, 228, 228))
                .light_line_style(TRANSPARENT)
                .label_style(("sans-serif", 15))
                .x_desc(across)
                .y_desc("latency in ms")
                .x_label_formatter(&x_label)
                .y_label_formatter(&|power| label(10_f64.powf(*power)))
                .draw()?;
            if let Some(bound) = bound.map(f64::log10) {
                chart.draw_series(DashedLineSeries::new(
                    [(0.0, bound), (right, bound)],
                    6,
                    4,
                    BLACK.into(),
                ))?;
            }
            for ((_, line), (red, green, blue)) in lines.iter().zip(COLOURS.into_iter().cycle()) {
                let style = RGBColor(red, green, blue).filled().stroke_width(2);
                let line = LineSeries::new(line.iter().map(|(x, ms)| (*x, ms.log10())), style);
                chart.draw_series(line.point_size(if bound.is_some() { 3 } else { 0 }))?;
            }
            area.present()?;
        }
        Ok(svg)
    }
}

/// A linear axis with given ticks.
struct Ticked(Range<f64>, Vec<f64>);

impl Ranged for Ticked {
    type FormatOption = plotters::coord::ranged1d::DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        plotters::coord::types::RangedCoordf64::from(self.0.clone()).map(value, limit)
    }

    fn key_points<Hint: plotters::coord::ranged1d::KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.1.clone()
    }

    fn range(&self) -> Range<f64> {
        self.0.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_curve_passes_through_the_percentiles_and_ends_with_the_samples() {
        let curve = percentiles(&[(1000, 950), (7000, 45), (30_000, 5)]);
        let at = |nines: f64| curve.iter().find(|(x, _)| *x == nines).map(|(_, ms)| *ms);
        assert_eq!([1.0, 2.0, 3.0, 4.0].map(at), [Some(1.0), Some(7.0), Some(30.0), None]);
    }
}
