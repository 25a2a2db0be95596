//! What each source has measured.

use crate::output::columns;
use picojoule_types::{MeasuringPoint, SourceTotal};

pub fn point(point: MeasuringPoint) -> String {
    format!("{point:?}").to_lowercase()
}

pub fn tenths(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.1}"))
}

/// A heading, then a line per source.
pub fn totals(totals: &[SourceTotal]) -> Vec<String> {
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
        ]
    });
    columns(["source", "point", ">last W", ">mean W", ">J", ">over s", ">samples", ">gaps"], rows)
}
