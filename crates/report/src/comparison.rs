//! Two tables side by side.

use crate::chart::palette::{BLUE, Colour, GREY, ORANGE};
use crate::chart::{Picture, Whisker, WhiskerChart};
use crate::grid::{Cell, Column, Sortable, SortableRow};
use crate::page::{Cautions, Facts};
use askama::Template;
use picojoule_types::{Change, ComparedRow, Comparison, Origin, Side, figure};

/// In the order that they are shown.
const VERDICTS: [(Change, Colour); 3] = [(Change::Changed, ORANGE), (Change::CannotTell, GREY), (Change::Same, BLUE)];

#[derive(Template)]
#[template(path = "comparison.html")]
struct ComparisonPage<'a> {
    title: String,
    cautions: Cautions,
    summary: Facts,
    tolerance_percent: String,
    ratios: Picture,
    rows: Sortable<'a>,
}

/// Simulated if either side is.
fn origin(comparison: &Comparison) -> Origin {
    if comparison.a.origin == Origin::Simulated { Origin::Simulated } else { comparison.b.origin }
}

fn ratios(comparison: &Comparison) -> Picture {
    let mut whiskers = Vec::new();
    for (verdict, colour) in VERDICTS {
        let rows = comparison.rows.iter().filter(|row| row.verdict == verdict);
        let mut group: Vec<Whisker> = rows.filter_map(|row| whisker(row, colour)).collect();
        group.sort_by(|a, b| a.estimate.value.total_cmp(&b.estimate.value));
        whiskers.extend(group);
    }
    let most_ratio = 1.0 + comparison.tolerance_percent / 100.0;
    let title = format!("B over A ({}). Orange: changed. Grey: cannot tell. Blue: same", origin(comparison));
    WhiskerChart { title: &title, whiskers, band: Some([1.0 / most_ratio, most_ratio]) }.picture()
}

fn whisker(row: &ComparedRow, colour: Colour) -> Option<Whisker> {
    Some(Whisker { name: row.id.clone(), group: row.verdict.to_string(), estimate: row.ratio?, colour })
}

fn describe_side(side: &Side) -> String {
    let Side { name, origin, gpu, sensor, clock_mhz, temperature_c } = side;
    format!("{name}: {gpu}, {origin}, by {sensor}, at {} MHz and {} °C", figure(*clock_mhz), figure(*temperature_c))
}

fn summary(comparison: &Comparison) -> Facts {
    let counts = VERDICTS.map(|(verdict, _)| format!("{} {verdict}", comparison.count(verdict)));
    let mut facts = Facts::default();
    facts.add("A", describe_side(&comparison.a));
    facts.add("B", describe_side(&comparison.b));
    facts.add("Rows", counts.join(", "));
    facts.add("Median of B over A", figure(comparison.median_ratio));
    facts
}

fn sortable_row(row: &ComparedRow) -> SortableRow<'_> {
    let ratio = row.ratio.map(|ratio| Cell::sorted_by(ratio.value, format!("{:.3}", ratio.value)));
    let interval = row.ratio.map(|ratio| Cell::sorted_by(ratio.low, format!("{:.3} to {:.3}", ratio.low, ratio.high)));
    let cells = vec![
        Cell::number(row.a_pj),
        Cell::number(row.b_pj),
        ratio.unwrap_or_default(),
        interval.unwrap_or_default(),
        Cell { is_flagged: row.verdict == Change::Changed, ..row.verdict.to_string().into() },
        row.note.clone().unwrap_or_default().into(),
    ];
    SortableRow { id: &row.id, cells, keywords: String::new(), detail: None }
}

/// Each row's ratio with its interval, grouped by verdict, as an SVG file.
pub fn comparison_picture(comparison: &Comparison) -> String {
    ratios(comparison).to_string()
}

/// An HTML page with the picture of [`comparison_picture`] and a table of all rows.
pub fn comparison_page(comparison: &Comparison) -> String {
    let mut columns = Vec::from(["A, pJ", "B, pJ", "B over A", "95 % interval"].map(Column::number));
    columns.extend(["Verdict", "Notes"].map(Column::text));
    let page = ComparisonPage {
        title: format!("Two tables compared: {}", comparison.verdict),
        cautions: Cautions::new(Some(origin(comparison)), &comparison.notes),
        summary: summary(comparison),
        tolerance_percent: figure(Some(comparison.tolerance_percent)),
        ratios: ratios(comparison),
        rows: Sortable { columns, rows: comparison.rows.iter().map(sortable_row).collect() },
    };
    page.to_string()
}
