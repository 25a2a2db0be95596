//! The table as CSV, JSON and Parquet.

use crate::StoreError;
use crate::files::{replace, write_failed, write_json};
use picojoule_types::{Origin, Row, Table};
use polars_core::prelude::{Column, DataFrame, PolarsResult};
use polars_io::prelude::{CsvWriter, ParquetWriter, SerWriter};
use std::{io, path::Path};

/// A spreadsheet runs a cell that starts like a formula.
pub fn as_plain_cell(text: String) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text }
}

fn frame(rows: &[Row], cell: fn(String) -> String) -> PolarsResult<DataFrame> {
    let text = |name: &str, value: fn(&Row) -> Option<String>| {
        Column::new(name.into(), rows.iter().map(|row| value(row).map(cell)).collect::<Vec<_>>())
    };
    let number = |name: &str, value: fn(&Row) -> Option<f64>| {
        Column::new(name.into(), rows.iter().map(value).collect::<Vec<_>>())
    };
    let columns = vec![
        text("id", |row| Some(row.id.clone())),
        text("opcode", |row| Some(row.opcode.clone())),
        text("status", |row| Some(row.status.to_string())),
        text("reason", |row| row.reason.clone()),
        text("flags", |row| Some(row.flags.iter().map(ToString::to_string).collect::<Vec<_>>().join(";"))),
        number("energy_pj", |row| row.energy_pj),
        number("ci_low_pj", |row| row.ci_low_pj),
        number("ci_high_pj", |row| row.ci_high_pj),
        number("clock_mhz", |row| row.clock_mhz),
        number("temperature_c", |row| row.temperature_c),
        text("sensor", |row| Some(row.sensor.to_string())),
        text("origin", |row| Some(row.origin.to_string())),
        number("sensor_uncertainty_percent", |row| row.sensor_uncertainty_percent),
        number("rate_per_s", |row| row.rate_per_s),
        number("energy_pj_per_byte", |row| row.energy_pj_per_byte),
        Column::new("visits".into(), rows.iter().map(|row| row.visits).collect::<Vec<_>>()),
        text("sass", |row| row.sass.clone()),
        number("reuse_share", |row| row.reuse_share),
        number("toggled_share", |row| row.toggled_share),
        number("throughput_cycles", |row| row.throughput_cycles),
        number("throughput_low_cycles", |row| row.throughput_low_cycles),
        number("latency_cycles", |row| row.latency_cycles),
        text("level", |row| row.level.map(|level| level.to_string())),
        number("data_share", |row| row.data_share),
        number("lane_share", |row| row.lane_share),
        text("variant_of", |row| row.variant_of.clone()),
        text("axis", |row| row.axis.clone()),
        text("alias_of", |row| row.alias_of.clone()),
        text("aliases", |row| Some(row.aliases.join(";"))),
        text("family", |row| Some(row.family.clone())),
        number("noise_pj", |row| row.noise_pj),
        Column::new("cards".into(), rows.iter().map(|row| row.cards).collect::<Vec<_>>()),
        number("spread_pj", |row| row.spread_pj),
        Column::new("format_version".into(), vec![picojoule_types::FORMAT_VERSION; rows.len()]),
        text("pooled_with", |row| row.pooled_with.clone()),
        number("stand_in_pj", |row| row.stand_in_pj),
    ];
    DataFrame::new(rows.len(), columns)
}

fn write_with(path: &Path, encode: impl FnOnce(&mut Vec<u8>) -> PolarsResult<()>) -> Result<(), StoreError> {
    let mut bytes = Vec::new();
    encode(&mut bytes).map_err(io::Error::other).map_err(write_failed(path))?;
    replace(path, &bytes)
}

pub fn write_table(folder: &Path, table: &Table) -> Result<(), StoreError> {
    write_json(&folder.join("table.json"), table)?;
    write_with(&folder.join("table.csv"), |out| CsvWriter::new(out).finish(&mut frame(&table.rows, as_plain_cell)?))?;
    write_with(&folder.join("table.parquet"), |out| {
        ParquetWriter::new(out).finish(&mut frame(&table.rows, std::convert::identity)?).map(drop)
    })
}

/// `clocks.csv`: the rows of every table, one table after another.
pub fn write_clock_tables(folder: &Path, tables: &[&Table]) -> Result<(), StoreError> {
    let rows: Vec<Row> = tables.iter().flat_map(|table| table.rows.clone()).collect();
    write_with(&folder.join("clocks.csv"), |out| CsvWriter::new(out).finish(&mut frame(&rows, as_plain_cell)?))
}

/// The simulator's hidden costs by id. Only tests and benchmarks read them back.
pub fn write_truth(folder: &Path, truth: &[(String, f64)]) -> Result<(), StoreError> {
    let (ids, energies_pj): (Vec<String>, Vec<f64>) = truth.iter().cloned().unzip();
    let columns = vec![
        Column::new("id".into(), ids),
        Column::new("energy_pj".into(), energies_pj),
        Column::new("origin".into(), vec![Origin::Simulated.to_string(); truth.len()]),
    ];
    write_with(&folder.join("truth.csv"), |out| CsvWriter::new(out).finish(&mut DataFrame::new(truth.len(), columns)?))
}
