//! What each source has measured.

use crate::output::columns;
use picojoule_types::{MeasuringPoint, SourceTotal};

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

/// A heading, then a line per source.
pub fn totals(totals: &[SourceTotal], best: Option<&str>) -> Vec<String> {
    let rows = totals.iter().map(|total| {
        let [latest, mean, energy, covered] =
            [total.latest_w, total.mean_w, total.energy_j, Some(total.covered_s)].map(tenths);
        [
            total.name.clone(),
            point(total.point),
            latest,
            mean,
            energy,
            covered,
            total.samples.to_string(),
            total.gaps.to_string(),
            note(&total.name, best, total.shared, false),
        ]
    });
    columns(["source", "point", ">last W", ">mean W", ">J", ">over s", ">samples", ">gaps", ""], rows)
}
