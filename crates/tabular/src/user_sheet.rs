//! A user's table, with errors that name its file, line and column.

use crate::{Sheet, units::Units};
use std::path::{Path, PathBuf};

const MOST_NAMES_LISTED: usize = 40;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct SheetError {
    pub path: PathBuf,
    pub problem: String,
}

pub struct UserSheet {
    pub path: PathBuf,
    pub sheet: Sheet,
}

impl UserSheet {
    pub fn read(path: &Path) -> Result<Self, SheetError> {
        Self::read_headed(path, None)
    }

    /// `known` is a column that its header has.
    pub fn read_headed(path: &Path, known: Option<&str>) -> Result<Self, SheetError> {
        let fault = |problem: String| SheetError { path: path.to_owned(), problem };
        let sheet = Sheet::read_headed(path, known).map_err(|error| fault(error.to_string()))?;
        let twice =
            sheet.names.iter().enumerate().find(|(at, name)| !name.is_empty() && sheet.names[..*at].contains(name));
        match twice {
            Some((_, name)) => Err(fault(format!("it has two columns `{name}`"))),
            None if sheet.rows.is_empty() => Err(fault("it has no rows".into())),
            None => Ok(Self { path: path.to_owned(), sheet }),
        }
    }

    pub fn fault(&self, problem: impl Into<String>) -> SheetError {
        SheetError { path: self.path.clone(), problem: problem.into() }
    }

    pub fn lacks(&self, what: &str) -> SheetError {
        let names: Vec<String> =
            self.sheet.names.iter().take(MOST_NAMES_LISTED).map(|name| format!("`{name}`")).collect();
        self.fault(format!("it has no column {what}, only {}", names.join(", ")))
    }

    pub fn column(&self, name: &str) -> Result<usize, SheetError> {
        self.sheet.column(name).ok_or_else(|| self.lacks(&format!("`{name}`")))
    }

    pub fn texts(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.sheet.rows.iter().map(move |(_, cells)| cells[column].as_str())
    }

    /// Most of its cells that are not blank are numbers.
    pub fn is_numeric(&self, column: usize) -> bool {
        let filled = self.texts(column).filter(|cell| !Sheet::is_blank(cell));
        2 * filled.clone().filter(|cell| self.sheet.quantity(cell).is_some()).count() > filled.count()
    }

    /// NaN for a blank. All cells must have one unit, or none.
    pub fn numbers(&self, column: usize) -> Result<(Vec<f64>, String), SheetError> {
        let mut unit = "";
        let mut values = Vec::new();
        for (line, cell) in self.sheet.rows.iter().map(|(line, cells)| (line, cells[column].as_str())) {
            let wrong =
                |why: &str| self.fault(format!("line {line}: `{}` is `{cell}`, which {why}", self.sheet.names[column]));
            let (value, own) = match self.sheet.quantity(cell) {
                _ if Sheet::is_blank(cell) => (f64::NAN, unit),
                Some((_, own)) if !own.is_empty() && !unit.is_empty() && own != unit => {
                    return Err(wrong("has another unit than those above"));
                }
                found => found.ok_or_else(|| wrong("is no number"))?,
            };
            unit = if own.is_empty() { unit } else { own };
            values.push(value);
        }
        Ok((values, unit.into()))
    }

    /// In the unit of scale `wanted`, from the cell's own, or else the column's, or else that one. `None` for a cell that is no number.
    pub fn amount(&self, column: usize, row: usize, units: &Units, wanted: f64) -> Result<Option<f64>, SheetError> {
        let ((line, cells), name) = (&self.sheet.rows[row], &self.sheet.names[column]);
        let Some((value, unit)) = self.sheet.quantity(&cells[column]) else { return Ok(None) };
        let scale = if unit.is_empty() { units.in_name(name).or(Some(wanted)) } else { units.scale(unit) };
        let foreign = || self.fault(format!("line {line}: `{name}` is in {unit}, which is no unit of {}", units.of));
        Ok(Some(value * (scale.ok_or_else(foreign)? / wanted)))
    }

    /// Each [`Self::amount`], which must be above zero. NaN for a blank.
    pub fn amounts(&self, column: usize, units: &Units) -> Result<Vec<f64>, SheetError> {
        let amount = |(row, (line, cells)): (usize, &(u64, Vec<String>))| {
            let (name, cell) = (&self.sheet.names[column], &cells[column]);
            let wrong = |why: &str| self.fault(format!("line {line}: `{name}` is `{cell}`, {why}"));
            match self.amount(column, row, units, 1.0)? {
                _ if Sheet::is_blank(cell) => Ok(f64::NAN),
                Some(value) if value > 0.0 && value <= 1e30 => Ok(value),
                Some(_) => Err(wrong("and must be above zero")),
                None => Err(wrong("which is no number")),
            }
        };
        self.sheet.rows.iter().enumerate().map(amount).collect()
    }
}
