//! What each source has measured.

use crate::output::columns;
use picojoule_types::{MeasuringPoint, RailTotal, SourceTotal};

pub fn point(point: MeasuringPoint) -> String {
    format!("{point:?}").to_lowercase()
}

pub fn tenths(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.1}"))
}

/// What stands beside a source's figures. `best` is the name of the one to go by.
pub fn note(name: &str, best: Option<&str>, is_shared: bool, is_calibrated: bool) -> String {
    let notes = [(best == Some(name), "use this"), (is_shared, "with others' work"), (is_calibrated, "calibrated")];
    notes.iter().filter(|(holds, _)| *holds).map(|(_, text)| *text).collect::<Vec<_>>().join(", ")
}

fn source_line(total: &SourceTotal, best: Option<&str>) -> [String; 9] {
    [
        total.name.clone(),
        point(total.point),
        tenths(total.latest_w),
        tenths(total.mean_w),
        tenths(total.energy_j),
        tenths(Some(total.covered_s)),
        total.samples.to_string(),
        total.gaps.to_string(),
        note(&total.name, best, total.shared, false),
    ]
}

fn rail_line(rail: &RailTotal) -> [String; 9] {
    let mut cells: [String; 9] = Default::default();
    cells[0] = format!("  {}", rail.name);
    cells[2] = tenths(Some(rail.latest_w));
    cells[3] = tenths(Some(rail.mean_w));
    cells[8] = if rail.counted { "" } else { "not counted" }.into();
    cells
}

/// A heading, then a line per source, with a meter's rails beneath it.
pub fn totals(totals: &[SourceTotal], best: Option<&str>) -> Vec<String> {
    let mut rows = Vec::new();
    for total in totals {
        rows.push(source_line(total, best));
        rows.extend(total.rails.iter().filter(|_| total.covered_s > 0.0).map(rail_line));
    }
    columns(["source", "point", ">last W", ">mean W", ">J", ">over s", ">samples", ">gaps", ""], rows.into_iter())
}
