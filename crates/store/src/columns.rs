//! The columns of `table.csv` and `table.parquet`. Each holds the field of a [`Row`] that has its name.

use picojoule_types::{Format, Row};
use serde_json::{Map, Value};

/// How a column's cells are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// Texts, joined by semicolons.
    List,
    Number,
    Count,
}

/// In the order of the files. A new one goes last, so that the others keep their places.
pub const COLUMNS: &[(&str, Kind)] = &[
    ("id", Kind::Text),
    ("opcode", Kind::Text),
    ("status", Kind::Text),
    ("reason", Kind::Text),
    ("flags", Kind::List),
    ("energy_pj", Kind::Number),
    ("ci_low_pj", Kind::Number),
    ("ci_high_pj", Kind::Number),
    ("clock_mhz", Kind::Number),
    ("temperature_c", Kind::Number),
    ("sensor", Kind::Text),
    ("origin", Kind::Text),
    ("sensor_uncertainty_percent", Kind::Number),
    ("rate_per_s", Kind::Number),
    ("energy_pj_per_byte", Kind::Number),
    ("visits", Kind::Count),
    ("sass", Kind::Text),
    ("reuse_share", Kind::Number),
    ("toggled_share", Kind::Number),
    ("throughput_cycles", Kind::Number),
    ("throughput_low_cycles", Kind::Number),
    ("latency_cycles", Kind::Number),
    ("level", Kind::Text),
    ("data_share", Kind::Number),
    ("lane_share", Kind::Number),
    ("variant_of", Kind::Text),
    ("axis", Kind::Text),
    ("alias_of", Kind::Text),
    ("aliases", Kind::List),
    ("family", Kind::Text),
    ("noise_pj", Kind::Number),
    ("cards", Kind::Count),
    ("spread_pj", Kind::Number),
    // The version of the table's format.
    ("format_version", Kind::Count),
    ("pooled_with", Kind::Text),
    ("stand_in_pj", Kind::Number),
];

/// A row's cells by column, with its lists joined.
pub fn cells(row: &Row) -> Map<String, Value> {
    let Ok(Value::Object(mut cells)) = serde_json::to_value(row) else { return Map::new() };
    cells.insert("format_version".into(), Format::Table.version().into());
    for cell in cells.values_mut() {
        if let Value::Array(items) = cell {
            *cell = items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(";").into();
        }
    }
    cells
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn every_field_of_a_row_has_a_column_and_every_column_a_field() {
        let table = crate::read_table("rtx-3090".as_ref()).unwrap();
        let fields: BTreeSet<String> = cells(&table.rows[0]).keys().cloned().collect();
        let columns: BTreeSet<String> = COLUMNS.iter().map(|(name, _)| (*name).to_owned()).collect();
        assert_eq!(fields, columns);
    }
}
