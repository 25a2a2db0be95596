//! The rows of a table, one at a time.

use crate::cell::is_decoration;
use crate::layout::{self, Layout, Names, filled_to, fits, is_remark};
use crate::{Delimiter, Heading, IsKnown, Number, Record, Records, Source, TableError};

const OPENING_LINES: usize = 2000;
/// So many cells that end alike were written by a program.
const REGULAR_ROWS: usize = 20;
/// Fewer will do where each ends in a unit, as nvidia-smi's do.
const REGULAR_ROWS_WITH_UNIT: usize = 3;

/// A row that is kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Where it begins in the file, from 1.
    pub line: u64,
    /// One for each column.
    pub cells: Vec<String>,
}

/// Streams a table's rows. It passes over titles, empty lines, rulings, `#` remarks and repeated headers.
pub struct Reader<'a> {
    records: Records<'a>,
    layout: Layout,
    /// The columns up to the last that has a name.
    named_width: usize,
    opening: Vec<Row>,
}

/// How many characters follow a number's whole part, as in `.10 W`.
fn tail_length(cell: &str) -> usize {
    cell.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '-').len()
}

impl<'a> Reader<'a> {
    /// Finds the delimiter and the header, and stops before the first row.
    pub fn new(source: Source<'a>, is_known: IsKnown) -> Result<Self, TableError> {
        let mut records = Records::new(source, Delimiter::Line)?;
        let layout = layout::find(&records, is_known)?;
        records.delimiter = layout.delimiter;
        for _ in 0..layout.records_above {
            records.advance()?;
        }
        let named_width = filled_to(layout.headings.iter().map(|heading| heading.name.as_str()));
        let mut reader = Self { records, layout, named_width, opening: Vec::new() };
        let mut opening = Vec::new();
        reader.records.preview(reader.delimiter(), OPENING_LINES, |record| {
            if record.is_ended && !reader.is_passed_over(&record) && reader.fits(&record) {
                opening.push(reader.to_row(&record));
            }
        });
        reader.opening = opening;
        Ok(reader)
    }

    /// One for each column. Without any names in the file, they are called 1, 2 and so on.
    pub fn headings(&self) -> &[Heading] {
        &self.layout.headings
    }

    /// Whether the file names its columns, in a header or in its rows.
    pub fn has_names(&self) -> bool {
        self.layout.names != Names::Numbers
    }

    /// Whether each row has each name before its value, as PTDaemon's do.
    pub fn has_names_in_rows(&self) -> bool {
        self.layout.names == Names::Rows
    }

    /// The lines above the header that look like rows of some other table, and are left out.
    pub fn rows_above(&self) -> &[u64] {
        &self.layout.rows_above
    }

    /// The one that was found.
    pub fn delimiter(&self) -> Delimiter {
        self.layout.delimiter
    }

    /// The whole rows among the first two thousand lines, to judge the columns by. [`Self::advance`] gives them again.
    pub fn opening(&self) -> &[Row] {
        &self.opening
    }

    /// Moves to the next line that is meant for a row, or is some other text. `false` after the last.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, TableError> {
        while self.records.advance()? {
            let record = self.records.record();
            // Most rows of a long log begin with a number, and no header does.
            if record.text.as_bytes().first().is_some_and(u8::is_ascii_digit) && !self.may_be_head(&record) {
                return Ok(true);
            }
            if self.is_reordered_header(&record) {
                return Err(TableError::ColumnsReordered { line: record.line });
            }
            if !self.is_passed_over(&record) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The line that [`Self::advance`] last moved to.
    #[inline]
    pub fn record(&self) -> Record<'_> {
        self.records.record()
    }

    /// Whether it has a cell for each named column, and nothing beyond the last. Any other row may be shifted.
    #[inline]
    pub fn fits(&self, record: &Record) -> bool {
        let width = self.layout.headings.len();
        record.width() == width || fits(record.width(), filled_to(record.cells()), width, self.named_width)
    }

    /// Whether it is the file's last, and ends sooner than the other rows do, as after Ctrl-C.
    #[inline]
    pub fn is_cut(&self, record: &Record) -> bool {
        !record.is_ended && (record.width() < self.named_width || self.is_last_cell_short(record))
    }

    fn is_last_cell_short(&self, record: &Record) -> bool {
        let column = record.width().saturating_sub(1);
        let cells = self.opening.iter().filter_map(|row| row.cells.get(column));
        let numbers: Vec<&String> = cells.filter(|cell| Number::parse(cell).is_some()).collect();
        let Some(tail) = numbers.first().map(|cell| tail_length(cell)) else { return false };
        let has_unit = |cell: &str| cell.ends_with(|letter: char| letter.is_alphabetic() || letter == '%');
        let lacks_unit = has_unit(numbers[0]) && !has_unit(record.cell(column));
        let least_rows = if lacks_unit { REGULAR_ROWS_WITH_UNIT } else { REGULAR_ROWS };
        let is_regular = numbers.len() >= least_rows && numbers.iter().all(|cell| tail_length(cell) == tail);
        is_regular && tail_length(record.cell(column)) < tail
    }

    pub(crate) fn to_row(&self, record: &Record) -> Row {
        let cells = (0..self.layout.headings.len()).map(|column| record.unescaped(column).into_owned());
        Row { line: record.line, cells: cells.collect() }
    }

    fn may_be_head(&self, record: &Record) -> bool {
        self.layout.head.iter().any(|line| line[0] == record.cell(0))
    }

    fn is_passed_over(&self, record: &Record) -> bool {
        let repeats = |line: &Vec<String>| record.cells().eq(line.iter().map(String::as_str));
        is_remark(record) || is_decoration(record.cells()) || self.layout.head.iter().any(repeats)
    }

    fn is_reordered_header(&self, record: &Record) -> bool {
        let Some(names) = self.layout.head.first() else { return false };
        let is_name = |cell: &str| !cell.is_empty() && names.iter().any(|name| name == cell);
        let has_moved = record.cells().zip(names).any(|(cell, name)| cell != name);
        record.width() == names.len() && record.cells().all(is_name) && has_moved
    }
}
