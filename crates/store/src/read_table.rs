//! Reads a table back from any of its three files.

use crate::StoreError;
use crate::columns::{COLUMNS, Kind};
use crate::read::{damaged, read_bytes, read_versioned};
use picojoule_types::{Format, Row, Status, Table};
use polars_io::prelude::{CsvWriter, ParquetReader, SerReader, SerWriter};
use serde_json::{Map, Value};
use std::{fmt::Display, io::Cursor, path::Path};

const ENERGY_COLUMNS: [&str; 3] = ["energy_pj", "ci_low_pj", "ci_high_pj"];

/// `path` is a run folder, a table file or a shipped table's name. A CSV or Parquet file holds only the rows, so it takes the rest from the
/// JSON file beside it, if that has the same energies.
pub fn read_table(path: &Path) -> Result<Table, StoreError> {
    let (table, mut ids) = (read_unchecked(path)?, std::collections::HashSet::new());
    for row in &table.rows {
        let is_within = row.energy().is_some_and(|it| 0.0 <= it.low && it.low <= it.value && it.value <= it.high);
        if row.status == Status::Ok && !is_within {
            return Err(damaged(path, format!("`{}` is ok, but has no energy within its interval", row.id)));
        }
        if !ids.insert(&row.id) {
            return Err(damaged(path, format!("it has `{}` twice", row.id)));
        }
    }
    Ok(table)
}

fn read_unchecked(path: &Path) -> Result<Table, StoreError> {
    if let Some(json) = crate::shipped::shipped_json(path) {
        return serde_json::from_slice(json).map_err(|error| damaged(path, error));
    }
    if !path.try_exists().unwrap_or(true) {
        return Err(StoreError::NoSuchTable(path.to_owned()));
    }
    let lines = match path.extension().map(|end| end.to_ascii_lowercase()) {
        _ if path.is_dir() => return read_versioned(&path.join("table.json"), Format::Table),
        Some(end) if end == "csv" => read_bytes(path)?,
        Some(end) if end == "parquet" => {
            let (mut lines, frame) = (Vec::new(), ParquetReader::new(Cursor::new(read_bytes(path)?)).finish());
            let written = frame.and_then(|mut frame| CsvWriter::new(&mut lines).finish(&mut frame));
            written.map(|()| lines).map_err(|error| damaged(path, error))?
        }
        _ => return read_versioned(path, Format::Table),
    };
    let table = from_csv(path, &lines)?;
    let energies = |table: &Table| table.rows.iter().map(|row| (row.id.clone(), row.energy())).collect::<Vec<_>>();
    let twin = read_versioned(&path.with_extension("json"), Format::Table)
        .ok()
        .filter(|twin| energies(twin) == energies(&table));
    Ok(twin.unwrap_or(table))
}

fn cell(column: &str, text: &str, delimiter: u8) -> Value {
    let text = text.strip_prefix('\'').unwrap_or(text);
    // Spreadsheets that write semicolons write decimal commas.
    let number = if delimiter == b';' { text.replace(',', ".") } else { text.into() };
    match COLUMNS.iter().find(|(name, _)| *name == column).map(|(_, kind)| kind) {
        Some(Kind::List) => text.split(';').filter(|item| !item.is_empty()).collect(),
        _ if text.is_empty() && column != "family" => Value::Null,
        Some(Kind::Text) => text.into(),
        _ => number.trim_end_matches(".0").parse().map_or_else(|_| text.into(), Value::Number),
    }
}

/// The header's line, from 0, and its delimiter. A spreadsheet's user may have put a title above it.
fn find_header(text: &str) -> Option<(usize, u8)> {
    let has_energies = |line: &str, delimiter: u8| {
        let names = || line.split(char::from(delimiter)).map(|name| name.trim().trim_matches('"'));
        ENERGY_COLUMNS.iter().all(|wanted| names().any(|name| name.eq_ignore_ascii_case(wanted)))
    };
    let mut candidates = text.lines().enumerate().flat_map(|(at, line)| b",;\t".map(|delimiter| (at, line, delimiter)));
    candidates.find(|&(_, line, delimiter)| has_energies(line, delimiter)).map(|(at, _, delimiter)| (at, delimiter))
}

fn from_csv(path: &Path, bytes: &[u8]) -> Result<Table, StoreError> {
    let text = picojoule_tabular::decode(bytes);
    let no_header = || damaged(path, format!("no line names the columns {}", ENERGY_COLUMNS.join(", ")));
    let (header_at, delimiter) = find_header(&text).ok_or_else(no_header)?;
    let body: String = text.split_inclusive('\n').skip(header_at).collect();
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).flexible(true).trim(csv::Trim::All).from_reader(body.as_bytes());
    let header: Vec<String> =
        reader.headers().map_err(|error| damaged(path, error))?.iter().map(str::to_ascii_lowercase).collect();
    let mut rows = Vec::<Row>::new();
    for record in reader.records() {
        let record = record.map_err(|error| damaged(path, error))?;
        let line = header_at as u64 + record.position().map_or(0, csv::Position::line);
        let wrong = |problem: &dyn Display| damaged(path, format!("line {line}: {problem}"));
        if record.iter().all(str::is_empty) {
            continue;
        }
        if record.len() != header.len() {
            return Err(wrong(&format!("it has {} cells, and the header {}", record.len(), header.len())));
        }
        let mut fields: Map<_, _> =
            header.iter().zip(&record).map(|(name, text)| (name.clone(), cell(name, text, delimiter))).collect();
        if let Some(found) = fields.get("format_version").and_then(Value::as_u64) {
            Format::Table.check(found).map_err(|newer| StoreError::Newer { path: path.to_owned(), newer })?;
        }
        fields.entry("visits").or_insert(0.into());
        rows.push(serde_json::from_value(fields.into()).map_err(|error| wrong(&error))?);
    }
    let first = rows.first().ok_or_else(|| damaged(path, "it has no rows"))?;
    if rows.iter().any(|row| row.origin != first.origin) {
        return Err(damaged(path, "it mixes simulated, imported or measured rows"));
    }
    let usual = |pick: fn(&Row) -> Option<f64>| picojoule_types::median(rows.iter().filter_map(pick));
    let table = Table {
        sensor_uncertainty_percent: first.sensor_uncertainty_percent,
        clock_mhz: usual(|row| row.clock_mhz),
        temperature_c: usual(|row| row.temperature_c),
        ..Table::new(first.origin, "an unnamed GPU".into(), first.sensor)
    };
    Ok(Table { rows, ..table })
}
