//! Two tables side by side.

use crate::chart::palette::{BLUE, Colour, GREY, ORANGE};
use crate::chart::{Picture, Whisker, WhiskerChart};
use crate::grid::{Cell, Column, Grid, Sortable, SortableRow};
use crate::page::{Cautions, Facts};
use askama::Template;
use picojoule_types::{Change, ComparedFigure, ComparedRow, Comparison, Estimate, Origin, Side, figure};

/// In the order that they are shown.
const VERDICTS: [(Change, Colour); 3] = [(Change::Changed, ORANGE), (Change::CannotTell, GREY), (Change::Same, BLUE)];

#[derive(Template)]
#[template(path = "comparison.html")]
struct ComparisonPage<'a> {
    title: String,
    cautions: Cautions,
    summary: Facts,
    differences: Grid,
    figures: Grid,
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
        let gains = comparison.figures.iter().filter(|figure| figure.what == "gain" && figure.verdict == verdict);
        whiskers.extend(gains.map(|gain| {
            let value = gain.b / gain.a;
            Whisker {
                name: gain.name(),
                group: verdict.to_string(),
                estimate: Estimate { value, low: value, high: value },
                colour,
            }
        }));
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
    let conditions = clock_mhz.map(|mhz| format!(", at {mhz:.0} MHz and {} °C", figure(*temperature_c)));
    format!("{name}: {gpu}, {origin}, by {sensor}{}", conditions.unwrap_or_default())
}

/// Its name, its values in A and in B, its unit, its verdict and its note.
pub fn figure_cells(compared: &ComparedFigure) -> [String; 6] {
    let [a, b] = [compared.a, compared.b]
        .map(|value| if compared.what == "gain" { format!("{value:.3}") } else { figure(Some(value)) });
    [
        compared.name(),
        a,
        b,
        compared.unit.into(),
        compared.verdict.to_string(),
        compared.note.clone().unwrap_or_default(),
    ]
}

fn differences(comparison: &Comparison) -> Grid {
    let mut grid = Grid::with_headings(&["", "A", "B"]);
    for difference in &comparison.differences {
        grid.add([difference.what.to_owned(), difference.a.clone(), difference.b.clone()]);
    }
    grid
}

fn figures(comparison: &Comparison) -> Grid {
    let mut grid = Grid::with_headings(&["Figure", ">A", ">B", "", "Verdict", "Notes"]);
    for figure in comparison.notable_figures() {
        grid.add(
            figure_cells(figure).map(|text| Cell { is_flagged: figure.verdict == Change::Changed, ..text.into() }),
        );
    }
    grid
}

fn summary(comparison: &Comparison) -> Facts {
    let counts = VERDICTS.map(|(verdict, _)| format!("{} {verdict}", comparison.count(verdict)));
    let mut facts = Facts::default();
    facts.add("A", describe_side(&comparison.a));
    facts.add("B", describe_side(&comparison.b));
    facts.add("Verdict", comparison.summary());
    if !comparison.rows.is_empty() {
        facts.add("Rows", counts.join(", "));
        facts.add("Median of B over A", figure(comparison.median_ratio));
    }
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
        title: format!("Two runs compared: {}", comparison.verdict),
        cautions: Cautions::new(Some(origin(comparison)), &comparison.notes),
        summary: summary(comparison),
        differences: differences(comparison),
        figures: figures(comparison),
        tolerance_percent: figure(Some(comparison.tolerance_percent)),
        ratios: ratios(comparison),
        rows: Sortable { columns, rows: comparison.rows.iter().map(sortable_row).collect() },
    };
    page.to_string()
}
