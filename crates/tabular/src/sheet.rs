//! A whole table in memory, with errors that name its file, line and column.

use crate::heading::{LOST, folded};
use crate::strays::{Judge, Kind, ends_in_few_digits};
use crate::time::duration_s;
use crate::{Heading, IsKnown, LOST_MICRO, Notation, Number, Quantity, Reader, Row, Source, TableWarning, Unit};
use crate::{is_blank, plain_name};
use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

const LARGEST_BYTES: usize = 256 << 20;
const MOST_NAMES_LISTED: usize = 40;
/// The last row is judged among so many, since the level may have changed before them.
const RECENT_ROWS: usize = 4;
const LARGEST_AMOUNT: f64 = 1e30;

/// What is wrong with a user's table.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct SheetError {
    /// The file, as the user named it.
    pub path: PathBuf,
    /// With the line and the column, where it has them.
    pub problem: String,
}

impl SheetError {
    /// `problem` speaks of the file as "it".
    pub fn new(path: &Path, problem: impl Display) -> Self {
        Self { path: path.to_owned(), problem: problem.to_string() }
    }
}

/// A table of at least one row. Rows and columns are counted from 0.
#[derive(Clone, Debug)]
pub struct Sheet {
    /// The file, as the user named it.
    pub path: PathBuf,
    /// One for each column.
    pub headings: Vec<Heading>,
    /// Otherwise its columns are called 1, 2 and so on.
    pub has_names: bool,
    /// Without the lines that [`Self::warnings`] name.
    pub rows: Vec<Row>,
    /// What was left out or is in doubt. The caller must pass these on.
    pub warnings: Vec<TableWarning>,
    notation: Notation,
}

impl Sheet {
    /// Reads a file, which may be gzipped. A row with too few or too many cells is an error.
    pub fn read(path: &Path, is_known: IsKnown) -> Result<Self, SheetError> {
        let file = std::fs::File::open(path).map_err(|error| SheetError::new(path, error))?;
        Self::parse(file, path, is_known)
    }

    /// The same for a logger's file, in which such a row is only left out, and names may repeat.
    pub fn read_log(path: &Path, is_known: IsKnown) -> Result<Self, SheetError> {
        let source = Source::open(path).map_err(|error| SheetError::new(path, error))?;
        Self::collect(source, path, is_known, true)
    }

    /// As [`Self::read`], from bytes that came from `path`.
    pub fn parse(bytes: impl Read, path: &Path, is_known: IsKnown) -> Result<Self, SheetError> {
        let source = Source::new(bytes).map_err(|error| SheetError::new(path, error))?;
        let sheet = Self::collect(source, path, is_known, false)?;
        let mut seen = HashSet::new();
        if let Some(name) = sheet.names().find(|name| !name.is_empty() && !seen.insert(*name)) {
            return Err(sheet.fault(format!("it has two columns `{name}`")));
        }
        Ok(sheet)
    }

    fn collect(source: Source, path: &Path, is_known: IsKnown, is_log: bool) -> Result<Self, SheetError> {
        let mut reader = Reader::new(source, is_known).map_err(|error| SheetError::new(path, error))?;
        let judge = Judge::new(&reader);
        let width = reader.headings().len();
        let mut rows = Vec::new();
        let mut strays = reader.rows_above().to_vec();
        let mut warnings = Vec::new();
        let mut bytes = 0;
        let mut is_open = false;
        while reader.advance().map_err(|error| SheetError::new(path, error))? {
            let record = reader.record();
            bytes += record.text.len().max(width);
            if bytes > LARGEST_BYTES {
                return Err(SheetError::new(
                    path,
                    format!("it is larger than the limit of {} MiB", LARGEST_BYTES >> 20),
                ));
            }
            match judge.kind(&reader, &record) {
                Kind::Row => {
                    rows.push(reader.to_row(&record));
                    is_open = !record.is_ended;
                }
                Kind::Cut => warnings.push(TableWarning::CutLastLine),
                Kind::Ragged if !is_log => {
                    return Err(SheetError::new(path, ragged(record.line, record.width(), width)));
                }
                Kind::Text | Kind::Ragged => strays.push(record.line),
            }
        }
        // People leave a last line without its ending, but a logger does so only when it is stopped.
        let may_be_cut = is_open && ends_in_few_digits(&rows[rows.len().saturating_sub(RECENT_ROWS)..]);
        if may_be_cut && is_log {
            rows.pop();
            warnings.push(TableWarning::CutLastLine);
        } else if may_be_cut {
            warnings.push(TableWarning::ShortLastNumber);
        }
        match strays[..] {
            [] => {}
            [line] => warnings.push(TableWarning::StrayLine { line }),
            [first, ..] => warnings.push(TableWarning::StrayLines { count: strays.len(), first }),
        }
        warnings.extend(judge.take_summaries(&mut rows));
        if rows.is_empty() {
            return Err(SheetError::new(path, "it has no rows"));
        }
        Ok(Self {
            path: path.to_owned(),
            headings: reader.headings().to_vec(),
            has_names: reader.has_names(),
            notation: Notation::of(&rows, width, reader.delimiter()),
            rows,
            warnings,
        })
    }

    /// The same file's cells in other rows and columns.
    pub fn rearranged(&self, headings: Vec<Heading>, rows: Vec<Row>) -> Self {
        let notation = Notation::of(&rows, headings.len(), self.notation.delimiter);
        Self { path: self.path.clone(), headings, has_names: true, rows, warnings: self.warnings.clone(), notation }
    }

    /// An error about the whole file.
    pub fn fault(&self, problem: impl Display) -> SheetError {
        SheetError::new(&self.path, problem)
    }

    /// An error about a row.
    pub fn fault_in(&self, row: usize, problem: impl Display) -> SheetError {
        self.fault(format!("line {}: {problem}", self.rows[row].line))
    }

    /// An error that quotes a cell, and goes on with `why`.
    pub fn bad_cell(&self, row: usize, column: usize, why: impl Display) -> SheetError {
        self.fault_in(row, format!("`{}` is `{}`, {why}", self.name(column), self.cell(row, column)))
    }

    /// An error that says which column is missing, and lists those that are there.
    pub fn lacks(&self, what: &str) -> SheetError {
        let listed = |(column, name): (usize, &str)| {
            let is_empty = !self.rows.is_empty() && self.texts(column).all(str::is_empty);
            format!("`{name}`{}", if is_empty { " (which is empty)" } else { "" })
        };
        let names: Vec<String> = self.names().enumerate().take(MOST_NAMES_LISTED).map(listed).collect();
        let has_lost_letters = self.names().any(|name| name.contains(LOST));
        let cause = if has_lost_letters { "; some letters were lost, so save it as UTF-8" } else { "" };
        self.fault(format!("it has no column {what}, only {}{cause}", names.join(", ")))
    }

    /// The columns' names, as they are written.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.headings.iter().map(|heading| heading.name.as_str())
    }

    /// A column's name, as it is written.
    pub fn name(&self, column: usize) -> &str {
        &self.headings[column].name
    }

    /// By its very name, or else as [`Heading::is_called`] finds it.
    pub fn column(&self, name: &str) -> Option<usize> {
        let loosely = || self.headings.iter().position(|heading| heading.is_called(name));
        self.names().position(|own| own == name).or_else(loosely)
    }

    /// [`Self::column`], or an error.
    pub fn require(&self, name: &str) -> Result<usize, SheetError> {
        self.column(name).ok_or_else(|| self.lacks(&format!("`{name}`")))
    }

    /// Says that a column holds lists such as `16,16`, whose commas say nothing of the table's decimal mark.
    pub fn mark_as_lists(&mut self, column: usize) {
        self.notation.ignore(column);
    }

    /// Without padding and quotes.
    pub fn cell(&self, row: usize, column: usize) -> &str {
        &self.rows[row].cells[column]
    }

    /// A column's cells, from the top.
    pub fn texts(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.rows.iter().map(move |row| row.cells[column].as_str())
    }

    /// A column's cells as names of groups. Those that differ only in case, spacing or a final period get the usual one's spelling.
    pub fn labels(&self, column: usize) -> Vec<&str> {
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for cell in self.texts(column) {
            *counts.entry(cell).or_default() += 1;
        }
        let mut spellings: Vec<&str> = counts.keys().copied().collect();
        spellings.sort_by_key(|cell| (std::cmp::Reverse(counts[cell]), *cell));
        let mut usual_by_key = HashMap::new();
        let mut usual = HashMap::new();
        for cell in spellings {
            let key = folded(cell).trim_end_matches('.').split_whitespace().collect::<Vec<_>>().join(" ");
            usual.insert(cell, *usual_by_key.entry(key).or_insert(cell));
        }
        self.texts(column).map(|cell| usual[cell]).collect()
    }

    /// Whether most of its cells that are not blank are numbers.
    pub fn is_numeric(&self, column: usize) -> bool {
        let filled = self.texts(column).filter(|cell| !is_blank(cell));
        2 * filled.clone().filter(|cell| Number::parse(cell).is_some()).count() > filled.count()
    }

    /// The unit of its heading, or else of its first number.
    pub fn unit(&self, column: usize) -> Option<Unit> {
        self.headings[column].unit.or_else(|| self.texts(column).find_map(Number::parse)?.unit())
    }

    /// A cell's number and the text after it. `None` for a blank or for text, and an error where it reads two ways.
    pub fn number(&self, row: usize, column: usize) -> Result<Option<(f64, &str)>, SheetError> {
        let Some(number) = Number::parse(self.cell(row, column)) else { return Ok(None) };
        let resolved = self.notation.resolve(column, &number);
        if let (false, Some(one), Some(other)) = (resolved.is_certain, number.with_point, number.with_comma) {
            let why = format!(
                "which may be {one} or {other}; save the numbers without thousands separators, and with a decimal point"
            );
            return Err(self.bad_cell(row, column, why));
        }
        if number.unit().is_some_and(|unit| unit.quantity == Quantity::Unclear) {
            return Err(self.bad_cell(row, column, format!("and {LOST_MICRO}")));
        }
        Ok(Some((resolved.value, number.suffix)))
    }

    /// A column's numbers as they stand, with NaN for a blank; and their unit, which must be one or none.
    pub fn numbers(&self, column: usize) -> Result<(Vec<f64>, String), SheetError> {
        let mut unit = "";
        let mut values = Vec::new();
        for row in 0..self.rows.len() {
            if is_blank(self.cell(row, column)) {
                values.push(f64::NAN);
                continue;
            }
            let (value, own) =
                self.number(row, column)?.ok_or_else(|| self.bad_cell(row, column, "which is no number"))?;
            if unit.is_empty() {
                unit = own;
            } else if !own.is_empty() && own != unit && plain_name(own) != plain_name(unit) {
                return Err(self.bad_cell(row, column, "which has another unit than those above"));
            }
            values.push(value);
        }
        Ok((values, unit.into()))
    }

    /// A cell in the unit of scale `wanted`: from its own unit, or else its column's, or else as it stands. A time may
    /// be written as `h:mm:ss`. `None` for a blank or for text.
    pub fn amount(
        &self,
        row: usize,
        column: usize,
        quantity: Quantity,
        wanted: f64,
    ) -> Result<Option<f64>, SheetError> {
        let cell = self.cell(row, column);
        let Heading { name, unit: heading_unit, .. } = &self.headings[column];
        if quantity == Quantity::Time
            && let Some(duration) = duration_s(cell, *heading_unit)
        {
            let why = "which may be hours and minutes, or minutes and seconds; write it as h:mm:ss";
            return Ok(Some(duration.ok_or_else(|| self.bad_cell(row, column, why))? / wanted));
        }
        let Some((value, suffix)) = self.number(row, column)? else { return Ok(None) };
        let unit = if suffix.is_empty() { *heading_unit } else { Unit::named(suffix) };
        match unit {
            Some(unit) if unit.quantity == quantity => Ok(Some(value * (unit.scale / wanted))),
            Some(unit) if unit.quantity == Quantity::Unclear => Err(self.fault(format!("in `{name}`, {LOST_MICRO}"))),
            _ if !suffix.is_empty() => {
                Err(self.fault_in(row, format!("`{name}` is in {suffix}, which is no unit of {quantity}")))
            }
            // In `power_a` and `power_min`, the ending is no unit after all.
            Some(_) if name.ends_with([')', ']']) => Err(self.fault(format!("`{name}` is in no unit of {quantity}"))),
            _ => Ok(Some(value)),
        }
    }

    /// Each [`Self::amount`] in the base unit, which must be above zero. NaN for a blank.
    pub fn amounts(&self, column: usize, quantity: Quantity) -> Result<Vec<f64>, SheetError> {
        let mut values = Vec::new();
        for row in 0..self.rows.len() {
            values.push(match self.amount(row, column, quantity, 1.0)? {
                Some(value) if value > 0.0 && value <= LARGEST_AMOUNT => value,
                Some(_) => return Err(self.bad_cell(row, column, "and must be above zero")),
                None if is_blank(self.cell(row, column)) => f64::NAN,
                None => return Err(self.bad_cell(row, column, "which is no number")),
            });
        }
        Ok(values)
    }
}

fn ragged(line: u64, cells: usize, columns: usize) -> String {
    let hint = if cells > columns { "; a cell such as \"16,16\" needs its quotes" } else { "" };
    format!("line {line} has {cells} cells, and the table {columns} columns{hint}")
}
