//! Finds the table in a file's first lines: its delimiter, its header and its first row.
//!
//! Under each delimiter, each line of words is tried as the header. The best has rows below it that are as wide, names
//! most of what the caller looks for, and has the most such rows.

use crate::cell::{is_decoration, is_spreadsheet_error};
use crate::{Delimiter, Heading, IsKnown, Number, Record, Records, TableError, Unit, is_blank, is_clock, is_value};
use std::collections::BTreeMap;

/// Titles and notes may take up most of these.
const SEARCHED_LINES: usize = 500;
/// More known names than this say no more, and a sentence may hold any number.
const TELLING_NAMES: usize = 2;
const LONGEST_UNKNOWN_UNIT: usize = 5;

pub struct Layout {
    pub delimiter: Delimiter,
    pub headings: Vec<Heading>,
    pub names: Names,
    /// The header and what else stands between it and the rows, which loggers repeat.
    pub head: Vec<Vec<String>>,
    /// The number of records before the rows.
    pub records_above: usize,
    /// The lines above the header that look like rows of some other table.
    pub rows_above: Vec<u64>,
}

/// Where the columns' names come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Names {
    Header,
    /// Each row has each name before its value.
    Rows,
    Numbers,
}

pub fn is_remark(record: &Record) -> bool {
    record.text.trim_ascii_start().starts_with('#') && !is_spreadsheet_error(record.cell(0))
}

/// Whether a row of `width` cells, the last filled one at `filled_to`, goes with a header that is measured likewise.
pub fn fits(width: usize, filled_to: usize, header_width: usize, header_filled_to: usize) -> bool {
    width >= header_filled_to && filled_to <= header_width
}

pub fn filled_to<'a>(cells: impl Iterator<Item = &'a str>) -> usize {
    cells.zip(1..).filter(|(cell, _)| !cell.is_empty()).last().map_or(0, |(_, count)| count)
}

/// A record that is not empty, and what it is made of.
struct Line {
    place: usize,
    number: u64,
    cells: Vec<String>,
    are_values: Vec<bool>,
    has_value: bool,
    filled: usize,
    filled_to: usize,
    is_remark: bool,
    is_ended: bool,
    /// How many of the caller's names it has, if it could be a header.
    known: Option<usize>,
}

impl Line {
    fn new(place: usize, record: &Record, is_known: IsKnown) -> Self {
        let mut cells = record.to_strings();
        let is_remark = is_remark(record);
        if is_remark && cells[0] != "#" {
            cells[0] = cells[0].trim_start_matches(['#', ' ']).into();
        }
        let are_values: Vec<bool> = cells.iter().map(|cell| is_value(cell)).collect();
        let has_value = are_values.contains(&true);
        // A rail may be called `12V`, but no column is called `12`.
        let may_be_name =
            |cell: &str| Number::parse(cell).is_some_and(|it| !it.suffix.is_empty() && !cell.contains(' '));
        // DCGM's `GPU 0  N/A` is a row, and names no column in amperes.
        let lacks_a_reading = cells.iter().any(|cell| cell.eq_ignore_ascii_case("n/a"));
        let mut known = None;
        if !lacks_a_reading && cells.iter().zip(&are_values).all(|(cell, is_value)| !is_value || may_be_name(cell)) {
            let count = cells.iter().filter(|cell| !cell.is_empty() && is_known(&Heading::new(cell))).count();
            known = Some(count).filter(|count| *count > 0 || !has_value);
        }
        Self {
            place,
            number: record.line,
            filled: cells.iter().filter(|cell| !cell.is_empty()).count(),
            filled_to: filled_to(record.cells()),
            cells,
            are_values,
            has_value,
            is_remark,
            is_ended: record.is_ended,
            known,
        }
    }

    fn fits(&self, header: &Self) -> bool {
        fits(self.cells.len(), self.filled_to, header.cells.len(), header.filled_to)
    }

    /// Whether the delimiter has done its work here. Blanks have not if they leave commas behind.
    fn is_split(&self, delimiter: Delimiter) -> bool {
        match delimiter {
            // A whole row that begins with a time passes for one.
            Delimiter::Line => !self.has_value || !is_clock(&self.cells[0]),
            _ if delimiter.is_blanks() && self.cells.iter().any(|cell| cell.ends_with([',', ';'])) => false,
            _ => self.filled > 1,
        }
    }

    fn is_mostly_values(&self) -> bool {
        let values = self.are_values.iter().filter(|is_value| **is_value).count();
        !self.is_remark && values > 1 && 2 * values > self.filled
    }

    fn has_known_units_for(&self, row: &Self) -> bool {
        let mut columns = self.cells.iter().zip(&row.are_values);
        !self.has_value && columns.any(|(cell, is_value)| *is_value && Unit::named(cell).is_some())
    }

    fn has_units_for(&self, row: &Self) -> bool {
        let is_unit = |(cell, is_value): (&String, &bool)| {
            is_blank(cell) || (*is_value && (cell.len() <= LONGEST_UNKNOWN_UNIT || cell.starts_with(['[', '('])))
        };
        let has_unknown_units = !self.has_value && row.has_value && self.cells.iter().zip(&row.are_values).all(is_unit);
        has_unknown_units || self.has_known_units_for(row)
    }
}

/// The greater, field by field, the likelier a reading of the file.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    has_rows: bool,
    known: usize,
    rows: usize,
    delimiter_rank: usize,
    filled: usize,
    has_units: bool,
    place: usize,
}

struct Candidate {
    merit: Merit,
    layout: Layout,
}

fn headings(header: &Line, units: Option<&Line>) -> Vec<Heading> {
    let mut headings: Vec<Heading> = header.cells.iter().map(|name| Heading::new(name)).collect();
    // Beside `time_max`, `time_min` is not in minutes.
    let has_maximum = header.cells.iter().any(|name| name.to_lowercase().ends_with("max"));
    for heading in headings.iter_mut().filter(|heading| has_maximum && heading.name.to_lowercase().ends_with("min")) {
        *heading = Heading::with_unit(&heading.name, None);
    }
    for (heading, unit) in headings.iter_mut().zip(units.map_or(&[][..], |units| &units.cells)) {
        heading.unit = Unit::named(unit).or(heading.unit);
        heading.below = unit.clone();
    }
    headings
}

/// The rows under a header and its units, down to a line that would make as good a header.
fn count_rows(head: &[&Line], below: &[Line], delimiter: Delimiter) -> usize {
    let header = head[0];
    let is_repeat = |line: &Line| head.iter().any(|above| above.cells == line.cells);
    let mut count = 0;
    for line in below.iter().filter(|line| !line.is_remark && line.fits(header) && !is_repeat(line)) {
        // The same names in another order are an error, which the reader reports when it gets there.
        let is_reordered = line.cells.iter().all(|cell| header.cells.contains(cell));
        let is_as_good =
            !is_reordered && line.filled == header.filled && (line.known >= header.known || header.is_remark);
        if line.known.is_some() && (line.filled > header.filled || (is_as_good && !line.has_value)) {
            break;
        }
        let may_be_all_words = delimiter != Delimiter::Line && !delimiter.is_blanks() && header.known > Some(0);
        count += usize::from((line.has_value || may_be_all_words) && line.is_split(delimiter));
    }
    count
}

/// `lines[0]` as the header.
fn headed(lines: &[Line], delimiter: Delimiter, is_known: IsKnown) -> Option<Candidate> {
    let (header, mut below) = lines.split_first()?;
    header.known.filter(|_| header.is_split(delimiter))?;
    let mut head = vec![header];
    let mut units = None;
    let mut has_units = false;
    if let [next, row, ..] = below {
        // Blanks do not show which of the columns have no unit, so such a line can only be passed over.
        let is_ragged_units = delimiter.is_blanks() && !next.has_value && next.cells.len() < header.cells.len();
        if next.fits(header) && next.has_units_for(row) {
            units = Some(next);
            has_units = next.has_known_units_for(row);
        }
        if units.is_some() || is_ragged_units {
            head.push(next);
            below = &below[1..];
        }
    }
    let headings = headings(header, units);
    let known = headings.iter().filter(|heading| !heading.name.is_empty() && is_known(heading)).count();
    let rows = count_rows(&head, below, delimiter);
    let merit = Merit {
        has_rows: rows > 0,
        known: known.min(TELLING_NAMES),
        rows,
        delimiter_rank: rank(delimiter),
        filled: header.filled,
        has_units,
        place: header.place,
    };
    let records_above = head.last()?.place + 1;
    let head = head.into_iter().map(|line| line.cells.clone()).collect();
    Some(Candidate {
        merit,
        layout: Layout { delimiter, headings, names: Names::Header, head, records_above, rows_above: Vec::new() },
    })
}

fn rank(delimiter: Delimiter) -> usize {
    Delimiter::ALL.iter().rev().position(|other| *other == delimiter).unwrap_or_default()
}

/// The names in rows such as `Time,12:00:00,Watts,61.9,Ch1,Watts,20.5`. The columns that hold them get none.
fn names_in_rows(rows: &[&Line]) -> Option<Vec<Heading>> {
    let first = rows.first()?;
    let is_label = |at: usize| !first.are_values[at] && rows.iter().all(|row| row.cells[at] == first.cells[at]);
    let names_next = |at: usize| first.are_values.get(at + 1) == Some(&true) && is_label(at);
    if !names_next(0) || !names_next(2) {
        return None;
    }
    let mut names = vec![String::new(); first.cells.len()];
    let mut group = "";
    for at in (0..names.len()).filter(|&at| names_next(at)) {
        if at > 0 && !first.are_values[at - 1] && names.contains(&first.cells[at]) {
            group = &first.cells[at - 1];
        }
        names[at + 1] = format!("{group} {}", first.cells[at]).trim().into();
    }
    Some(names.iter().map(|name| Heading::new(name)).collect())
}

/// The rows of the most usual width, with no header.
fn headless(lines: &[Line], delimiter: Delimiter) -> Option<Candidate> {
    let mut by_width: BTreeMap<usize, Vec<&Line>> = BTreeMap::new();
    for line in lines.iter().filter(|line| line.has_value && !line.is_remark && line.is_split(delimiter)) {
        by_width.entry(line.cells.len()).or_default().push(line);
    }
    let (width, rows) = by_width.into_iter().max_by_key(|(_, rows)| rows.len())?;
    let (names, headings) = match names_in_rows(&rows) {
        Some(headings) => (Names::Rows, headings),
        None => (Names::Numbers, (1..=width).map(|number| Heading::new(&number.to_string())).collect()),
    };
    // With no header to count the columns by, a bare comma may be a decimal one.
    let delimiter_rank =
        if delimiter == Delimiter::CommaAndSpace { rank(Delimiter::Byte(b'|')) } else { rank(delimiter) };
    // A last line that is cut short would speak for a delimiter that splits less.
    let whole_rows = rows.iter().filter(|row| row.is_ended).count();
    let known = usize::from(names == Names::Rows);
    let merit = Merit { has_rows: true, known, rows: whole_rows, delimiter_rank, ..Merit::default() };
    let records_above = rows.first()?.place;
    Some(Candidate {
        merit,
        layout: Layout { delimiter, headings, names, head: Vec::new(), records_above, rows_above: Vec::new() },
    })
}

fn opening_lines(records: &Records, delimiter: Delimiter, is_known: IsKnown) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut place = 0;
    records.preview(delimiter, SEARCHED_LINES, |record| {
        if !is_decoration(record.cells()) {
            lines.push(Line::new(place, &record, is_known));
        }
        place += 1;
    });
    lines
}

fn keep_better(best: &mut Option<Candidate>, other: Option<Candidate>) {
    if other.as_ref().map(|other| other.merit) > best.as_ref().map(|best| best.merit) {
        *best = other;
    }
}

fn is_header_credible(headed: &Candidate, headless: &Candidate) -> bool {
    let Merit { has_rows, known, rows, .. } = headed.merit;
    let is_plainly_header = known >= TELLING_NAMES && !headed.layout.delimiter.is_blanks();
    is_plainly_header || (has_rows && (known > 0 || 2 * rows >= headless.merit.rows))
}

pub fn find(records: &Records, is_known: IsKnown) -> Result<Layout, TableError> {
    let mut best_headed = None;
    let mut best_headless = None;
    let mut searched = 0;
    for delimiter in Delimiter::ALL {
        let lines = opening_lines(records, delimiter, is_known);
        for at in 0..lines.len() {
            let Some(mut candidate) = headed(&lines[at..], delimiter, is_known) else { continue };
            let rows_above = lines[..at].iter().filter(|line| line.is_mostly_values());
            candidate.layout.rows_above = rows_above.map(|line| line.number).collect();
            keep_better(&mut best_headed, Some(candidate));
        }
        keep_better(&mut best_headless, headless(&lines, delimiter));
        searched = lines.len();
    }
    match (best_headed, best_headless) {
        (Some(headed), Some(headless)) if is_header_credible(&headed, &headless) => Ok(headed.layout),
        (_, Some(headless)) => Ok(headless.layout),
        (Some(headed), None) if headed.merit.known > 0 || headed.layout.delimiter != Delimiter::Line => {
            Ok(headed.layout)
        }
        _ => Err(TableError::NoTable { lines: searched }),
    }
}
