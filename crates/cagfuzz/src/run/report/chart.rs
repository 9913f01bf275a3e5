//! Lines on two axes, scaled to the unit square for the template to draw.

use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Chart {
    title: String,
    across: &'static str,
    /// The values at the start, the middle and the end of each axis.
    x_ticks: [String; 3],
    y_ticks: [String; 3],
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    name: &'static str,
    /// As SVG takes them, in a box of 100 by 100.
    points: String,
}

impl Chart {
    /// The vertical axis runs from 0 to `top`, or else to the greatest value.
    pub(super) fn new(
        title: impl Into<String>,
        across: &'static str,
        top: Option<f64>,
        lines: Vec<(&'static str, Vec<[f64; 2]>)>,
    ) -> Self {
        let values = |axis: usize| {
            lines.iter().flat_map(move |(_, points)| points.iter().map(move |point| point[axis]))
        };
        let (left, right) =
            (values(0).reduce(f64::min).unwrap_or(0.0), values(0).reduce(f64::max).unwrap_or(1.0));
        let top = top.unwrap_or_else(|| values(1).fold(0.0, f64::max));
        let share = |part: f64, whole: f64| if whole > 0.0 { 100.0 * part / whole } else { 0.0 };
        let place = |&[x, y]: &[f64; 2]| {
            format!("{:.2},{:.2}", share(x - left, right - left), 100.0 - share(y, top))
        };
        let line = |(name, points): &(&'static str, Vec<_>)| Line {
            name,
            points: points.iter().map(place).collect::<Vec<_>>().join(" "),
        };
        let ticks = |low: f64, high: f64| [low, (low + high) / 2.0, high].map(tick);
        Self {
            title: title.into(),
            across,
            x_ticks: ticks(left, right),
            y_ticks: ticks(0.0, top),
            lines: lines.iter().map(line).collect(),
        }
    }
}

/// Whole from 100 up, and else to three significant digits.
fn tick(value: f64) -> String {
    if value.abs() >= 100.0 {
        format!("{value:.0}")
    } else {
        format!("{value:.2e}").parse().unwrap_or(value).to_string()
    }
}
