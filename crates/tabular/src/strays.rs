//! Tells a table's rows from what else stands among and below them: messages, footers and totals.

use crate::{Delimiter, Number, Reader, Record, Row, TableWarning, is_blank, is_summary, is_value, plain_name};

/// Summaries that are also names, and so need some other sign.
const STATISTICS: [&str; 9] = ["sum", "avg", "median", "min", "max", "minimum", "maximum", "std", "count"];
/// Summaries that cannot lie below every row.
const NEVER_LEAST: [&str; 3] = ["total", "mean", "average"];
/// A spreadsheet saves a mean with the digits that it shows.
const ROUNDING_SHARE: f64 = 0.005;

pub enum Kind {
    Row,
    /// Words that were never meant for a row.
    Text,
    /// A row with too few or too many cells.
    Ragged,
    Cut,
}

/// Which of a table's columns hold values, by its opening rows.
pub struct Judge {
    are_values: Vec<bool>,
}

impl Judge {
    pub fn new(reader: &Reader) -> Self {
        let holds_values = |column: usize| {
            let cells = reader.opening().iter().map(|row| row.cells[column].as_str());
            let filled = cells.filter(|cell| !is_blank(cell)).take(100);
            2 * filled.clone().filter(|cell| is_value(cell)).count() > filled.count()
        };
        Self { are_values: (0..reader.headings().len()).map(holds_values).collect() }
    }

    pub fn kind(&self, reader: &Reader, record: &Record) -> Kind {
        let fits = reader.fits(record);
        // People leave off the last cells where they have no remark to make.
        let lacks_only_text = record.width() < self.are_values.len()
            && !reader.delimiter().is_blanks()
            && !self.are_values[record.width()..].contains(&true)
            && record.cells().zip(&self.are_values).all(|(cell, wanted)| !wanted || is_value(cell) || is_blank(cell));
        if self.is_text(record, fits, reader.delimiter()) {
            Kind::Text
        } else if lacks_only_text && record.cells().any(is_value) {
            Kind::Row
        } else if reader.is_cut(record) {
            Kind::Cut
        } else if fits {
            Kind::Row
        } else {
            Kind::Ragged
        }
    }

    fn is_text(&self, record: &Record, fits: bool, delimiter: Delimiter) -> bool {
        let is_word = |cell: &str| !is_blank(cell) && !is_value(cell);
        if fits && record.cells().any(is_value) {
            return false;
        }
        let filled = record.cells().filter(|cell| !cell.is_empty()).count();
        let values = record.cells().filter(|cell| is_value(cell)).count();
        if fits {
            let misplaced = record.cells().zip(&self.are_values).filter(|(cell, wanted)| **wanted && is_word(cell));
            let is_alone = filled == 1 && record.cells().any(is_word);
            return self.are_values.contains(&true) && (is_alone || misplaced.count() > 1);
        }
        if delimiter.is_blanks() {
            return 2 * values < filled;
        }
        values == 0 || (is_word(record.cell(0)) && (self.are_values[0] || 2 * filled <= self.are_values.len()))
    }

    /// The place and the text of its only word, if that is no label that a row above has too.
    fn lone_word<'a>(&self, row: &'a Row, above: &[Row]) -> Option<(usize, &'a str)> {
        let mut words = row.cells.iter().enumerate().filter(|(_, cell)| !is_blank(cell) && !is_value(cell));
        let (Some((column, word)), None) = (words.next(), words.next()) else { return None };
        let is_first = row.cells[..column].iter().all(String::is_empty);
        let is_new = above.iter().all(|other| other.cells[column] != *word);
        if (is_first || self.are_values[column]) && is_new { Some((column, word)) } else { None }
    }

    /// Whether it sums up the rows above. `None` if it may, and `Some(false)` if it is plainly one of them.
    fn sums_up(&self, row: &Row, above: &[Row]) -> Option<bool> {
        let Some((column, word)) = self.lone_word(row, above) else {
            let lacks_its_label = row.cells[0].is_empty() && above.iter().all(|other| !other.cells[0].is_empty());
            return Some(lacks_its_label && is_computed(row, above));
        };
        if !STATISTICS.contains(&plain_name(word).as_str()) {
            let is_a_name =
                !self.are_values[column] && NEVER_LEAST.contains(&plain_name(word).as_str()) && undercuts(row, above);
            return Some(is_summary(word) && !is_a_name);
        }
        if self.are_values[column] || is_computed(row, above) { Some(true) } else { None }
    }

    /// Takes totals and means off the end. Below one of them, `Max` is a summary too.
    pub fn take_summaries(&self, rows: &mut Vec<Row>) -> Vec<TableWarning> {
        let mut kept = rows.len();
        for at in (0..rows.len()).rev() {
            match self.sums_up(&rows[at], &rows[..at]) {
                Some(true) => kept = at,
                Some(false) => break,
                None => {}
            }
        }
        rows.drain(kept..).map(|row| TableWarning::SummaryLine { line: row.line }).collect()
    }
}

fn value(row: &Row, column: usize) -> Option<f64> {
    let number = Number::parse(&row.cells[column])?;
    number.with_point.or(number.with_comma)
}

/// Whether one of its numbers lies below all those above it, as no sum or mean of them can.
fn undercuts(row: &Row, above: &[Row]) -> bool {
    for column in 0..row.cells.len() {
        let least = above.iter().filter_map(|other| value(other, column)).reduce(f64::min);
        if let (Some(own), Some(least)) = (value(row, column), least)
            && 0.0 < own
            && own < least * (1.0 - ROUNDING_SHARE)
        {
            return true;
        }
    }
    false
}

/// Whether it has numbers, and each is the sum or the mean of those above it.
fn is_computed(row: &Row, above: &[Row]) -> bool {
    let mut has_numbers = false;
    for column in 0..row.cells.len() {
        let Some(own) = value(row, column) else { continue };
        let others: Vec<f64> = above.iter().filter_map(|other| value(other, column)).collect();
        let sum: f64 = others.iter().sum();
        let is_near = |due: f64| (own - due).abs() <= ROUNDING_SHARE * due.abs();
        if others.len() < 2 || !(is_near(sum) || is_near(sum / others.len() as f64)) {
            return false;
        }
        has_numbers = true;
    }
    has_numbers
}

/// Whether the last cell is a whole number with fewer digits than any of several above it, as `21` is under `205.5`.
pub fn ends_in_few_digits(rows: &[Row]) -> bool {
    let digits = |cell: &String| cell.bytes().take_while(u8::is_ascii_digit).count();
    let mut cells = rows.iter().rev().filter_map(|row| row.cells.last());
    let Some(last) = cells.next() else { return false };
    let is_whole = !last.is_empty() && digits(last) == last.len();
    is_whole && cells.clone().count() > 1 && cells.all(|cell| digits(cell) > last.len())
}
