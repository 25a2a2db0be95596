//! What each power limit does to energy, time and temperature.

use crate::chart::{LineChart, Picture, Spacing};
use crate::page::Cautions;
use askama::Template;
use picojoule_types::{Origin, Series, Warnings};

/// Changes beyond this are cut off: a deep cap can triple the time, which would flatten all that matters.
const LEAST_RANGE_PERCENT: f64 = 60.0;
const COLOURED: [&str; 4] = ["energy saved", "slowdown", "temperature", "advised"];

/// One workload under its power limits. A series is named `energy saved`, `slowdown` or `temperature`.
pub struct TradeOff {
    /// What was varied, with its unit.
    pub setting: &'static str,
    /// The advice, in a sentence.
    pub verdict: String,
    /// The setting that it names.
    pub advised: Option<f64>,
    /// Percent against watts, both measured and expected.
    pub lines: Vec<Series>,
    /// The points of those lines that were measured.
    pub dots: Vec<Series>,
    /// Degrees Celsius against watts. Without points it gets no chart.
    pub temperature: Series,
}

#[derive(Template)]
#[template(path = "cap.html")]
struct CapPage<'a> {
    title: &'static str,
    cautions: Cautions,
    sections: Vec<Section<'a>>,
}

struct Section<'a> {
    verdict: &'a str,
    pictures: Vec<Picture>,
}

fn within(all_series: &[Series], range_percent: f64) -> Vec<Series> {
    let mut kept = all_series.to_vec();
    for series in &mut kept {
        series.points.retain(|(_, percent)| percent.abs() <= range_percent);
    }
    kept
}

fn against_limit(x_title: &str, y_title: &str, lines: &[Series], dots: &[Series]) -> Option<Picture> {
    LineChart { x_title, y_title, spacing: Spacing::Linear, lines, dots, coloured: &COLOURED }.picture()
}

fn section(trade_off: &TradeOff, most_percent: f64) -> Section<'_> {
    let range_percent = LEAST_RANGE_PERCENT.max(2.0 * most_percent);
    let mut lines = within(&trade_off.lines, range_percent);
    let dots = within(&trade_off.dots, range_percent);
    let allowed = lines.iter().flat_map(|series| &series.points).map(|&(limit_w, _)| (limit_w, most_percent)).collect();
    lines.push(Series { name: "allowed".into(), points: allowed });
    if let Some(setting) = trade_off.advised {
        let heights = lines.iter().flat_map(|series| &series.points).map(|point| point.1);
        let ends = [heights.clone().fold(0.0, f64::min), heights.fold(0.0, f64::max)];
        lines.push(Series { name: "advised".into(), points: ends.map(|percent| (setting, percent)).into() });
    }
    let temperature = std::slice::from_ref(&trade_off.temperature);

    let mut pictures = Vec::new();
    pictures.extend(against_limit(trade_off.setting, "% of the default's", &lines, &dots));
    pictures.extend(against_limit(trade_off.setting, "°C", temperature, temperature));
    Section { verdict: &trade_off.verdict, pictures }
}

/// An HTML page with the advice and the charts of each workload. `most_percent` is the allowed slowdown.
pub fn cap_page(sections: &[TradeOff], most_percent: f64, origin: Option<Origin>, warnings: &Warnings) -> String {
    let sections = sections.iter().map(|trade_off| section(trade_off, most_percent)).collect();
    CapPage { title: "Power limits and clocks", cautions: Cautions::new(origin, warnings), sections }.to_string()
}
