//! A breakdown as a table for a spreadsheet.

use picojoule_tabular::{Cell, to_csv};
use picojoule_types::breakdown::Breakdown;

const HEADER: [&str; 9] =
    ["kind", "name", "calls", "time_s", "energy_j", "energy_low_j", "energy_high_j", "basis", "origin"];

/// A row for each kernel, for the time between them, and for each operator and range.
pub fn parts_csv(found: &Breakdown) -> String {
    let kinds = [
        ("kernel", &found.kernels[..]),
        ("between", found.between.as_slice()),
        ("operator", &found.operators),
        ("range", &found.ranges),
    ];
    let mut rows = Vec::new();
    for (kind, parts) in kinds {
        for part in parts {
            rows.push([
                Cell::text(kind),
                Cell::text(&part.name),
                Cell::number(part.calls),
                Cell::number(part.time_s),
                Cell::optional(part.energy_j),
                Cell::number(part.energy_low_j),
                Cell::number(part.energy_high_j),
                Cell::text(part.basis),
                Cell::text(found.origin),
            ]);
        }
    }
    to_csv(&HEADER, rows)
}
