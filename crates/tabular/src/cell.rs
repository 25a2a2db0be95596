//! What kind of thing a cell holds.

use crate::{Number, is_clock, is_date, plain_name};

const BLANKS: [&str; 12] = ["", "na", "n/a", "nan", "-nan", "null", "none", "-", "--", "–", "—", "err!"];
const SPREADSHEET_ERRORS: [&str; 7] = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"];
/// "Sum" is also a kernel's name.
const SUMMARIES: [&str; 16] = [
    "total",
    "totals",
    "grand_total",
    "subtotal",
    "average",
    "mean",
    "stdev",
    "stddev",
    "std_dev",
    "standard_deviation",
    "summe",
    "gesamt",
    "mittelwert",
    "durchschnitt",
    "moyenne",
    "promedio",
];

pub fn is_spreadsheet_error(cell: &str) -> bool {
    SPREADSHEET_ERRORS.contains(&cell)
}

/// Whether it says that there is no value: `n/a`, `#DIV/0!`, or nvidia-smi's `[Unknown Error]` and its like.
pub fn is_blank(cell: &str) -> bool {
    let is_bracketed = cell.starts_with('[') && cell.ends_with(']');
    let is_excuse = is_bracketed && !cell.contains(|letter: char| letter.is_ascii_digit());
    is_excuse || is_spreadsheet_error(cell) || BLANKS.iter().any(|blank| cell.eq_ignore_ascii_case(blank))
}

/// Whether it is a number with a known unit or none, a date or a time.
pub fn is_value(cell: &str) -> bool {
    match Number::parse(cell) {
        Some(number) => number.suffix.is_empty() || number.unit().is_some(),
        None => is_clock(cell) || is_date(cell),
    }
}

/// Whether it is what a spreadsheet's last lines are called when they sum up the others.
pub fn is_summary(cell: &str) -> bool {
    let may_be = cell.starts_with(|letter: char| letter.is_ascii_alphabetic()) && (4..=20).contains(&cell.len());
    may_be && SUMMARIES.contains(&plain_name(cell).as_str())
}

/// Whether these cells are empty, or only draw a line or a code fence.
pub fn is_decoration<'a>(mut cells: impl Iterator<Item = &'a str>) -> bool {
    cells.all(|cell| cell.bytes().all(|byte| b"-=:+_|,; ".contains(&byte)) || cell.starts_with("```"))
}
