//! What each power limit does to energy, time and temperature.

use crate::chart::Chart;
use crate::page::{cautions, page, paragraph};
use picojoule_types::{Origin, Series};

/// Deep caps can triple the time, which would flatten all that matters.
const LEAST_RANGE_PERCENT: f64 = 40.0;

pub struct TradeOff {
    pub verdict: String,
    /// Percent against watts: all that is known or expected, and what of that was measured.
    pub lines: Vec<Series>,
    pub dots: Vec<Series>,
    pub temperature: Series,
}

fn section(it: &TradeOff, most_percent: f64) -> String {
    let names = ["allowed", "energy saved", "slowdown", "temperature"];
    let shown = |all: &[Series]| {
        let is_near = |point: &(f64, f64)| point.1.abs() <= LEAST_RANGE_PERCENT.max(2.0 * most_percent);
        all.iter()
            .map(|it| Series { name: it.name.clone(), points: it.points.iter().copied().filter(is_near).collect() })
            .collect::<Vec<_>>()
    };
    let (mut lines, dots) = (shown(&it.lines), shown(&it.dots));
    let allowed = lines.iter().flat_map(|series| &series.points).map(|point| (point.0, most_percent)).collect();
    lines.push(Series { name: names[0].into(), points: allowed });
    let chart = |y_label, lines: &[Series], dots: &[Series]| {
        Chart { x_label: "Power limit, W", y_label, is_logarithmic: false, lines, dots, names: &names }
            .html()
            .unwrap_or_default()
    };
    let temperature = std::slice::from_ref(&it.temperature);
    paragraph("box agree", &it.verdict)
        + &chart("% of the default's", &lines, &dots)
        + &chart("°C", temperature, temperature)
}

pub fn cap_page(
    sections: &[TradeOff],
    most_percent: f64,
    origin: Option<Origin>,
    warnings: &picojoule_types::Warnings,
) -> String {
    let legend = "Dots were measured; a line without them is expected. The grey line is the allowed slowdown. Far larger changes are cut off.";
    let sections: String = sections.iter().map(|it| section(it, most_percent)).collect();
    page(
        "Power limits",
        &(cautions(origin.unwrap_or(Origin::Hardware), warnings) + &paragraph("aside", legend) + &sections),
    )
}
