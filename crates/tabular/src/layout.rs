//! Finds the table in a file's first lines: its delimiter, its header and what each column is.

use crate::cells::{Delimiter, has_decimal_comma, number, trimmed};
use crate::columns::{Heading, Unit};
use crate::time::TimeReader;
use crate::{LogError, Options, Setting};

/// A header is looked for this far above the first row of data, past units and rulings.
const HEADER_REACH: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeSource {
    /// A date and time, or a time of day, with its date in another column if that is given.
    Clock {
        time: usize,
        date: Option<usize>,
    },
    Number(usize),
    RowCount,
}

pub struct Layout {
    pub delimiter: Delimiter,
    pub headings: Vec<Heading>,
    /// The first row of data, as an index into the lines that were searched.
    pub first_row: usize,
    pub has_decimal_comma: bool,
    pub time: TimeSource,
    /// The columns of power and energy.
    pub values: Vec<usize>,
    pub devices: Vec<usize>,
    pub notes: Vec<String>,
}

type Row<'a> = Vec<&'a [u8]>;

fn is_clock(cell: &[u8]) -> bool {
    TimeReader::default().read(cell).is_some()
}

fn is_data(row: &Row) -> bool {
    let is_value = |cell: &[u8]| {
        number(cell, true)
            .is_some_and(|(_, unit)| unit.is_empty() || Unit::named(&String::from_utf8_lossy(unit)).is_some())
    };
    row.iter().filter(|cell| is_value(cell) || is_clock(cell)).count() >= row.len().min(2)
}

fn split_all(lines: &[Vec<u8>], delimiter: Delimiter) -> Vec<Row<'_>> {
    let mut ranges = Vec::new();
    let split = |line| {
        let line: &[u8] = line;
        let line = line.trim_ascii_start().strip_prefix(b"#").unwrap_or(line);
        delimiter.split(line, &mut ranges);
        ranges.iter().map(|range| trimmed(&line[range.clone()])).collect()
    };
    lines.iter().map(Vec::as_slice).map(split).collect()
}

/// The headings above `rows[first_row]`, with the units of a second header line merged in.
fn headings(rows: &[Row], first_row: usize) -> Option<Vec<Heading>> {
    let has_words =
        |row: &&Row| row.iter().any(|cell| cell.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii()));
    let above = rows[first_row.saturating_sub(HEADER_REACH)..first_row].iter().rev();
    let mut above = above
        .filter(|row| row.len() == rows[first_row].len() && !row.iter().any(|cell| is_clock(cell)))
        .filter(has_words);
    let read = |row: &Row| row.iter().map(|cell| Heading::new(&String::from_utf8_lossy(cell))).collect::<Vec<_>>();
    let nearest = above.next()?;
    let units: Vec<Option<Unit>> = nearest.iter().map(|cell| Unit::named(&String::from_utf8_lossy(cell))).collect();
    Some(match above.next().filter(|_| units.iter().any(|unit| matches!(unit, Some(Unit::Watts(_))))) {
        Some(names) => read(names)
            .into_iter()
            .zip(units)
            .map(|(heading, unit)| Heading { unit: unit.or(heading.unit), ..heading })
            .collect(),
        None => read(nearest),
    })
}

fn ambiguous(setting: Setting, cause: String) -> LogError {
    LogError::Ambiguous { cause, setting }
}

impl Layout {
    pub fn find(lines: &[Vec<u8>], options: &Options) -> Result<Self, LogError> {
        let tables = Delimiter::ALL.into_iter().filter_map(|delimiter| {
            let rows = split_all(lines, delimiter);
            let continues = |at: usize| {
                rows.get(at + 1).is_none_or(|_| {
                    rows[at + 1..].iter().take(3).any(|next| next.len() == rows[at].len() && is_data(next))
                })
            };
            let is_wide_enough = |row: &Row| row.len() > 1 || delimiter == Delimiter::Blanks;
            let first_row =
                (0..rows.len()).find(|&at| is_wide_enough(&rows[at]) && is_data(&rows[at]) && continues(at))?;
            Some((delimiter, headings(&rows, first_row), first_row, rows))
        });
        let is_wanted =
            |heading: &Heading| heading.is_power() || options.columns.iter().any(|name| heading.is_called(name));
        let table = tables.min_by_key(|(delimiter, headings, ..)| match (headings, delimiter) {
            (Some(all), _) => u8::from(!all.iter().any(is_wanted)),
            // With no header to count columns by, a bare comma may be a decimal one.
            (None, Delimiter::Byte(b',') | Delimiter::Blanks) => 3,
            (None, _) => 2,
        });
        let no_table =
            || LogError::Unreadable(format!("no table of numbers begins in its first {} lines", lines.len()));
        let (delimiter, headings, first_row, rows) = table.ok_or_else(no_table)?;
        let width = rows[first_row].len();
        let data: Vec<&Row> = rows[first_row..].iter().filter(|row| row.len() == width && is_data(row)).collect();

        let mut notes = Vec::new();
        let headings = headings.unwrap_or_else(|| {
            notes.push("It has no header, so its columns are called 1, 2 and so on.".into());
            (1..=width).map(|column| Heading::new(&column.to_string())).collect()
        });
        let has_decimal_comma = has_decimal_comma(data.iter().flat_map(|row| row.iter().copied()), delimiter);
        let time = time_source(&headings, &data, has_decimal_comma);
        let values = value_columns(&headings, time, options)?;
        // A spreadsheet's own `index` counts rows, not GPUs.
        let counts_rows = |at: usize| data.len() > 16 && data.iter().skip(1).all(|row| row[at] != data[0][at]);
        let devices =
            (0..width).filter(|&at| headings[at].is_device() && !counts_rows(at) && !values.contains(&at)).collect();
        Ok(Self { delimiter, headings, first_row, has_decimal_comma, time, values, devices, notes })
    }
}

fn time_source(headings: &[Heading], data: &[&Row], has_decimal_comma: bool) -> TimeSource {
    let columns = || 0..headings.len();
    let by_name_first = || columns().filter(|&at| headings[at].is_time()).chain(columns());
    if let Some(time) = by_name_first().find(|&at| data.iter().all(|row| is_clock(row[at]))) {
        let is_date = |at: &usize| {
            *at != time
                && data.iter().all(|row| is_clock(&[row[*at], b" ", row[time]].concat()) && !row[*at].is_empty())
        };
        return TimeSource::Clock { time, date: columns().filter(|&at| headings[at].is_time()).find(is_date) };
    }
    let numbers =
        |at: usize| data.iter().filter_map(move |row| number(row[at], has_decimal_comma)).map(|(value, _)| value);
    let is_moving = |at: &usize| {
        numbers(*at).next() != numbers(*at).next_back() && (numbers(*at).is_sorted() || numbers(*at).rev().is_sorted())
    };
    let named = columns().find(|&at| headings[at].is_time() && numbers(at).next().is_some());
    let first =
        Some(0).filter(|at| headings.len() > 1 && !headings[0].is_power() && !headings[0].is_device() && is_moving(at));
    named.or(first).map_or(TimeSource::RowCount, TimeSource::Number)
}

fn value_columns(headings: &[Heading], time: TimeSource, options: &Options) -> Result<Vec<usize>, LogError> {
    let listed = |columns: &mut dyn Iterator<Item = usize>| {
        columns.take(30).map(|at| format!("`{}`", headings[at].name.escape_debug())).collect::<Vec<_>>().join(", ")
    };
    let all = || 0..headings.len();
    let having = |test: fn(&Heading) -> bool| all().filter(|&at| test(&headings[at])).collect::<Vec<_>>();
    if !options.columns.is_empty() {
        let find = |name: &String| {
            let missing =
                || ambiguous(Setting::Columns, format!("it has no column `{name}`, only {}", listed(&mut all())));
            Some(all().filter(|&at| headings[at].is_called(name)).collect::<Vec<_>>())
                .filter(|it| !it.is_empty())
                .ok_or_else(missing)
        };
        let mut chosen: Vec<usize> = options.columns.iter().map(find).collect::<Result<Vec<_>, _>>()?.concat();
        chosen.sort_unstable();
        chosen.dedup();
        return Ok(chosen);
    }
    let powers = having(Heading::is_power);
    let totals: Vec<usize> = powers.iter().copied().filter(|&at| headings[at].is_total()).collect();
    match (powers.len(), time) {
        (0, TimeSource::Number(at) | TimeSource::Clock { time: at, .. })
            if headings.len() == 2 && headings[1 - at].unit.is_none() =>
        {
            Ok(vec![1 - at])
        }
        (0, _) => {
            Err(ambiguous(Setting::Columns, format!("none of its columns is known as power: {}", listed(&mut all()))))
        }
        _ if !options.is_meter => Ok([powers, having(Heading::is_energy)].concat()),
        (1, _) => Ok(powers),
        _ if totals.len() == 1 => Ok(totals),
        _ => Err(ambiguous(
            Setting::Columns,
            format!("it has several power columns: {}", listed(&mut powers.into_iter())),
        )),
    }
}
