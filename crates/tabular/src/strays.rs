//! Tells a table's rows from what else stands among and below them: messages, footers and totals.

use crate::{Delimiter, Reader, Record, Row, TableWarning, is_blank, is_summary, is_value, plain_name};

/// Summaries that are also names, and so count only in a column of numbers.
const STATISTICS: [&str; 9] = ["sum", "avg", "median", "min", "max", "minimum", "maximum", "stdev", "count"];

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

    /// Its only word names a summary, and is no label that a row above has too.
    fn sums_up(&self, row: &Row, above: &[Row]) -> bool {
        let mut words = row.cells.iter().enumerate().filter(|(_, cell)| !is_blank(cell) && !is_value(cell));
        let (Some((column, word)), None) = (words.next(), words.next()) else { return false };
        let is_first = row.cells[..column].iter().all(String::is_empty);
        let is_statistic = self.are_values[column] && STATISTICS.contains(&plain_name(word).as_str());
        let is_new = above.iter().all(|other| other.cells[column] != *word);
        (is_summary(word) || is_statistic) && (is_first || self.are_values[column]) && is_new
    }

    /// Takes totals and means off the end.
    pub fn take_summaries(&self, rows: &mut Vec<Row>) -> Vec<TableWarning> {
        let mut warnings = Vec::new();
        while let Some((last, above)) = rows.split_last()
            && self.sums_up(last, above)
        {
            warnings.insert(0, TableWarning::SummaryLine { line: last.line });
            rows.pop();
        }
        warnings
    }
}
