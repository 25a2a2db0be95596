//! The table as CSV, JSON and Parquet.

use crate::StoreError;
use crate::columns::{COLUMNS, Kind, cells};
use crate::files::{self, replace, write_failed, write_json};
use crate::table_columns::{TABLE_COLUMNS, details_cell, table_cells};
use picojoule_tabular::{Cell, to_csv};
use picojoule_types::{Origin, Table};
use polars_core::prelude::{Column, DataFrame, PolarsResult};
use polars_io::prelude::ParquetWriter;
use serde_json::{Map, Value};
use std::{io, path::Path};

fn all_columns() -> impl Iterator<Item = &'static (&'static str, Kind)> {
    COLUMNS.iter().chain(TABLE_COLUMNS)
}

/// Each row's cells by column.
fn lines(table: &Table) -> Vec<Map<String, Value>> {
    let shared = table_cells(table);
    let mut lines: Vec<Map<String, Value>> =
        table.rows.iter().map(|row| cells(row).into_iter().chain(shared.clone()).collect()).collect();
    if let Some(first) = lines.first_mut() {
        first.extend([details_cell(table)]);
    }
    lines
}

fn csv_row(cells: &Map<String, Value>) -> Vec<Cell> {
    let mut line = Vec::new();
    for (name, _) in all_columns() {
        line.push(match cells.get(*name) {
            Some(Value::String(text)) => Cell::text(text),
            other => Cell::optional(other.and_then(Value::as_number)),
        });
    }
    line
}

fn write_csv(path: &Path, lines: &[Map<String, Value>]) -> Result<(), StoreError> {
    let header: Vec<&str> = all_columns().map(|(name, _)| *name).collect();
    replace(path, to_csv(&header, lines.iter().map(csv_row)).as_bytes())
}

fn parquet_column(rows: &[Map<String, Value>], name: &str, kind: Kind) -> Column {
    let values = rows.iter().map(|cells| cells.get(name).unwrap_or(&Value::Null));
    match kind {
        Kind::Text | Kind::List => Column::new(name.into(), values.map(Value::as_str).collect::<Vec<_>>()),
        Kind::Number => Column::new(name.into(), values.map(Value::as_f64).collect::<Vec<_>>()),
        Kind::Count => {
            let counts: Vec<Option<u32>> = values.map(|value| value.as_u64()?.try_into().ok()).collect();
            Column::new(name.into(), counts)
        }
    }
}

fn parquet(rows: &[Map<String, Value>]) -> PolarsResult<Vec<u8>> {
    let columns = all_columns().map(|&(name, kind)| parquet_column(rows, name, kind)).collect();
    let mut bytes = Vec::new();
    ParquetWriter::new(&mut bytes).finish(&mut DataFrame::new(rows.len(), columns)?)?;
    Ok(bytes)
}

/// Writes `table.json`, `table.csv` and `table.parquet` into `folder`.
pub fn write_table(folder: &Path, table: &Table) -> Result<(), StoreError> {
    write_json(&folder.join(files::TABLE), table)?;
    let lines = lines(table);
    write_csv(&folder.join("table.csv"), &lines)?;
    let path = folder.join("table.parquet");
    let bytes = parquet(&lines).map_err(io::Error::other).map_err(write_failed(&path))?;
    replace(&path, &bytes)
}

/// `clocks.csv`: the rows of every table, one table after another.
pub fn write_clock_tables(folder: &Path, tables: &[&Table]) -> Result<(), StoreError> {
    write_csv(&folder.join(crate::files::CLOCKS), &tables.iter().flat_map(|table| lines(table)).collect::<Vec<_>>())
}

/// The simulator's hidden costs by id. Only tests and benchmarks read them back.
pub fn write_truth(folder: &Path, truth: &[(String, f64)]) -> Result<(), StoreError> {
    let rows = truth.iter().map(|(id, pj)| [Cell::text(id), Cell::number(pj), Cell::text(Origin::Simulated)]);
    replace(&folder.join("truth.csv"), to_csv(&["id", "energy_pj", "origin"], rows).as_bytes())
}
