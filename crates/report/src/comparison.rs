//! Two tables side by side.

use crate::page::{cautions, facts, page, paragraph};
use crate::rows::{Cell, Line, sortable};
use crate::whiskers::{BLUE, GREY, Mark, ORANGE, Whiskers};
use picojoule_types::{Change, ComparedRow, Comparison, Origin, Side, figure};

const VERDICTS: [(Change, &str, &str); 3] =
    [(Change::Changed, "changed", ORANGE), (Change::CannotTell, "cannot tell", GREY), (Change::Same, "same", BLUE)];

fn origin(comparison: &Comparison) -> Origin {
    if comparison.a.origin == Origin::Simulated { Origin::Simulated } else { comparison.b.origin }
}

/// Each row's ratio with its interval, as SVG.
pub fn comparison_picture(comparison: &Comparison) -> String {
    let mut rows: Vec<&ComparedRow> = comparison.rows.iter().collect();
    rows.sort_by(|a, b| a.ratio.map_or(0.0, |it| it.value).total_cmp(&b.ratio.map_or(0.0, |it| it.value)));
    let marks = VERDICTS.into_iter().flat_map(|(verdict, group, colour)| {
        let own = rows.iter().filter(move |row| row.verdict == verdict);
        own.filter_map(move |row| Some(Mark { name: row.id.clone(), group, estimate: row.ratio?, colour }))
    });
    let most = 1.0 + comparison.tolerance_percent / 100.0;
    let axis = format!("B over A ({}). Orange: changed. Grey: cannot tell. Blue: same", origin(comparison));
    Whiskers { axis: &axis, marks: marks.collect(), band: Some([1.0 / most, most]) }.svg()
}

pub fn comparison_page(comparison: &Comparison) -> String {
    let describe = |Side { name, origin, gpu, sensor, clock_mhz, temperature_c }: &Side| {
        format!("{name}: {gpu}, {origin}, by {sensor}, at {} MHz and {} °C", figure(*clock_mhz), figure(*temperature_c))
    };
    let counts = VERDICTS.map(|(verdict, name, _)| format!("{} {name}", comparison.count(verdict)));
    let summary = facts([
        ("A", describe(&comparison.a)),
        ("B", describe(&comparison.b)),
        ("Rows", counts.join(", ")),
        ("Median of B over A", figure(comparison.median_ratio)),
    ]);
    let rule = format!(
        "A row is the same when its 95 % interval lies within {} %, the shaded band. It has changed when it lies outside by more than \
         chance would give any of these rows.",
        figure(Some(comparison.tolerance_percent))
    );
    let line = |row: &ComparedRow| {
        let range = row.ratio.map(|it| format!("{:.3} to {:.3}", it.low, it.high)).unwrap_or_default();
        let verdict = if row.verdict == Change::Changed { Cell::Flagged } else { Cell::Text };
        let cells = vec![
            Cell::Number(row.a_pj),
            Cell::Number(row.b_pj),
            Cell::Keyed(
                row.ratio.map(|it| format!("{:.3}", it.value)).unwrap_or_default(),
                row.ratio.map(|it| it.value),
            ),
            Cell::Keyed(range, row.ratio.map(|it| it.low)),
            verdict(row.verdict.to_string()),
            Cell::Text(row.note.clone().unwrap_or_default()),
        ];
        Line { id: row.id.clone(), cells, also: String::new(), detail: None }
    };
    let lines: Vec<Line> = comparison.rows.iter().map(line).collect();
    let body = [
        cautions(origin(comparison), &comparison.notes),
        summary,
        paragraph("aside", &rule),
        comparison_picture(comparison),
        sortable(&["A, pJ", "B, pJ", "B over A", "95 % interval", "Verdict", "Notes"], &lines),
    ];
    page(&format!("Two tables compared: {}", comparison.verdict), &body.concat())
}
