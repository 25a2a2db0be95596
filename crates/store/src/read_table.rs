//! Reads a table back from any of its three files.

use crate::StoreError;
use crate::columns::{COLUMNS, Kind};
use crate::files::CLOCKS;
use crate::read::{damaged, read_bytes, read_versioned};
use crate::table_columns::{TABLE_COLUMNS, from_details, take_cells};
use picojoule_tabular::{Heading, Number, Sheet, SheetError, plain_name};
use picojoule_types::{Format, Row, Status, Table};
use polars_io::prelude::{CsvWriter, ParquetReader, SerReader, SerWriter};
use serde_json::{Map, Value};
use std::collections::HashSet;
use std::io::Cursor;
use std::path::Path;

const ENERGY_COLUMNS: [&str; 3] = ["energy_pj", "ci_low_pj", "ci_high_pj"];
/// A workbook is among them so that its user is told to save it as CSV.
const SHEET_ENDINGS: [&str; 6] = [".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods"];
/// Their words are ours, so their case does not matter.
const KEYWORD_COLUMNS: [&str; 5] = ["status", "flags", "sensor", "origin", "level"];
/// A spreadsheet saves ten digits or more.
const SAME_SHARE: f64 = 1e-8;

/// `path` is a run folder, a table file or a shipped table's name. A CSV or Parquet file takes what it lacks from
/// the JSON file beside it, if that has the same energies.
pub fn read_table(path: &Path) -> Result<Table, StoreError> {
    let table = read_unchecked(path)?;
    let mut ids = HashSet::new();
    for row in &table.rows {
        let is_within = row.energy().is_some_and(|it| 0.0 <= it.low && it.low <= it.value && it.value <= it.high);
        if row.status == Status::Ok && !is_within {
            return Err(bad_table(path, format!("`{}` is ok, but has no energy within its interval", row.id)));
        }
        if !ids.insert(&row.id) {
            return Err(bad_table(path, format!("it has `{}` twice", row.id)));
        }
    }
    Ok(table)
}

/// As [`read_table`], and for the folder of a sweep at several clocks, or its `clocks.csv`, the table of each.
pub fn read_tables_by_clock(path: &Path) -> Result<Vec<Table>, StoreError> {
    let list = if path.ends_with(CLOCKS) { path.to_owned() } else { path.join(CLOCKS) };
    let folder = list.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let runs = if list.is_file() { crate::runs_within(folder) } else { Vec::new() };
    if runs.is_empty() {
        return Ok(vec![read_table(path)?]);
    }
    runs.iter().map(|run| read_table(run)).collect()
}

fn read_unchecked(path: &Path) -> Result<Table, StoreError> {
    if let Some(json) = crate::shipped::shipped_json(path) {
        return serde_json::from_slice(json).map_err(|error| damaged(path, error));
    }
    if !path.try_exists().unwrap_or(true) {
        return Err(StoreError::NoSuchTable(path.to_owned()));
    }
    if path.is_dir() {
        if !path.join("table.json").exists() && !crate::runs_within(path).is_empty() {
            return Err(StoreError::HoldsRuns(path.to_owned()));
        }
        if !path.join("table.json").exists() && crate::shipped_tables().iter().any(|name| path == Path::new(name)) {
            return Err(bad_table(path, "this folder has no table.json, and hides the shipped table of its name"));
        }
        return read_versioned(&path.join("table.json"), Format::Table);
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let lines = if name.ends_with(".parquet") {
        parquet_as_csv(path)?
    } else if SHEET_ENDINGS.iter().any(|ending| name.trim_end_matches(".gz").ends_with(ending)) {
        read_bytes(path)?
    } else {
        return read_versioned(path, Format::Table);
    };
    let mut table = from_csv(path, &lines)?;
    crate::table_columns::follow_rows(&mut table);
    let Ok(mut twin) = read_versioned::<Table>(&path.with_extension("json"), Format::Table) else { return Ok(table) };
    if twin.rows.len() != table.rows.len() || !twin.rows.iter().zip(&table.rows).all(has_same_energy) {
        return Ok(table);
    }
    if table
        .board
        .floor_w
        .zip(twin.board.floor_w)
        .is_some_and(|(own, its)| (own.value - its.value).abs() > SAME_SHARE * its.value.abs())
    {
        twin.board.floor_w = table.board.floor_w;
    }
    twin.warnings.add_all(table.warnings);
    Ok(twin)
}

fn parquet_as_csv(path: &Path) -> Result<Vec<u8>, StoreError> {
    let mut frame =
        ParquetReader::new(Cursor::new(read_bytes(path)?)).finish().map_err(|error| damaged(path, error))?;
    let mut lines = Vec::new();
    CsvWriter::new(&mut lines).finish(&mut frame).map_err(|error| damaged(path, error))?;
    Ok(lines)
}

fn has_same_energy((one, other): (&Row, &Row)) -> bool {
    let figures = |row: &Row| row.energy().into_iter().flat_map(|energy| [energy.value, energy.low, energy.high]);
    let are_close = figures(one).zip(figures(other)).all(|(a, b)| (a - b).abs() <= SAME_SHARE * a.abs());
    one.id == other.id && one.energy().is_some() == other.energy().is_some() && are_close
}

fn cell(sheet: &Sheet, row: usize, column: usize, name: &str, kind: Kind) -> Result<Value, SheetError> {
    let written = sheet.cell(row, column);
    let mut text = written.strip_prefix('\'').unwrap_or(written).to_owned();
    if KEYWORD_COLUMNS.contains(&name) {
        text = text.to_lowercase();
    }
    Ok(match kind {
        Kind::List => text.split(';').map(str::trim).filter(|item| !item.is_empty()).collect(),
        _ if text.is_empty() && name != "family" => Value::Null,
        Kind::Text => text.into(),
        Kind::Count => match Number::parse(&text).and_then(|number| number.count()) {
            Some(count) => count.into(),
            None => return Err(sheet.bad_cell(row, column, "which is no count")),
        },
        Kind::Number => match sheet.number(row, column)? {
            Some((value, unit)) if name.ends_with(&plain_name(unit)) && unit != "%" => value.into(),
            Some((value, "%")) if name.ends_with("percent") => value.into(),
            Some(_) => return Err(sheet.bad_cell(row, column, "and must be in the unit that its name gives")),
            None => return Err(sheet.bad_cell(row, column, "which is no number")),
        },
    })
}

fn fields(sheet: &Sheet, row: usize, columns: &[(usize, &str, Kind)]) -> Result<Map<String, Value>, SheetError> {
    let mut fields = Map::new();
    fields.insert("visits".into(), 0.into());
    for &(column, name, kind) in columns {
        fields.insert(name.into(), cell(sheet, row, column, name, kind)?);
    }
    Ok(fields)
}

fn bad_table(path: &Path, problem: impl ToString) -> StoreError {
    StoreError::WrongFile { format: Format::Table, path: path.to_owned(), problem: problem.to_string() }
}

fn from_csv(path: &Path, bytes: &[u8]) -> Result<Table, StoreError> {
    let bad = |error: SheetError| bad_table(path, error.problem);
    let is_known = |heading: &Heading| ENERGY_COLUMNS.iter().any(|name| heading.is_called(name));
    let no_header = format!("no line names the columns {}", ENERGY_COLUMNS.join(", "));
    let sheet = Sheet::parse(bytes, path, &is_known).map_err(|error| {
        bad_table(path, format!("{}; a table has the columns {}", error.problem, ENERGY_COLUMNS.join(", ")))
    })?;
    if !ENERGY_COLUMNS.iter().all(|name| sheet.column(name).is_some()) {
        return Err(bad_table(path, no_header));
    }
    let columns: Vec<_> = COLUMNS
        .iter()
        .chain(TABLE_COLUMNS)
        .filter_map(|&(name, kind)| Some((sheet.column(name)?, name, kind)))
        .collect();
    let mut rows = Vec::<Row>::new();
    let mut lines = Vec::new();
    for row in 0..sheet.rows.len() {
        let fields = fields(&sheet, row, &columns).map_err(bad)?;
        if let Some(found) = fields.get("format_version").and_then(Value::as_u64) {
            Format::Table.check(found).map_err(|newer| StoreError::Newer { path: path.to_owned(), newer })?;
        }
        rows.push(serde_json::from_value(fields.clone().into()).map_err(|error| bad(sheet.fault_in(row, error)))?);
        lines.push(fields);
    }
    let first = rows.first().ok_or_else(|| bad_table(path, "it has no rows"))?;
    if rows.iter().any(|row| row.origin != first.origin) {
        return Err(bad_table(path, "it mixes simulated, imported or measured rows"));
    }
    let usual = |pick: fn(&Row) -> Option<f64>| picojoule_stats::median(rows.iter().filter_map(pick));
    let mut table = match from_details(&lines) {
        Some(details) => {
            details.map_err(|error| bad_table(path, format!("its column `details` is damaged: {error}")))?
        }
        None => Table {
            sensor_uncertainty_percent: first.sensor_uncertainty_percent,
            clock_mhz: usual(|row| row.clock_mhz),
            temperature_c: usual(|row| row.temperature_c),
            ..Table::new(first.origin, "an unnamed GPU".into(), first.sensor)
        },
    };
    take_cells(&mut table, &lines[0]);
    table.warnings.add_all(sheet.warnings);
    Ok(Table { rows, ..table })
}
