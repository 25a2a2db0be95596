//! Which of a table's columns give the time, the device and the sensor, by its headings and its opening rows.

use super::meaning::{self, is_device, is_sensor, is_time};
use super::{LogError, LogNote, LogOptions};
use picojoule_tabular::{Heading, LOST_MICRO, Notation, Number, Quantity, Reader, Row, Unit};
use picojoule_tabular::{is_blank, is_clock, is_date, is_value};
use std::collections::BTreeSet;
use std::ops::Range;

/// A column with more labels than this counts something.
const MOST_LABELS: usize = 64;
/// In fewer rows, every device may have had only one.
const LEAST_ROWS_TO_COUNT: usize = 16;
/// Unix seconds from here up are dates, in 2001 or later.
pub const EARLIEST_UNIX_S: f64 = 1e9;
/// 1995 to 2119, in a spreadsheet's days.
pub const SERIAL_DAYS: Range<f64> = 35_000.0..80_000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeSource {
    /// A date and time, or a time of day, with its date in another column if that is given.
    Clock {
        time: usize,
        date: Option<usize>,
    },
    Number(usize),
    /// A spreadsheet's date and its time of day, both shown as numbers of days.
    Serial {
        day: usize,
        time: usize,
    },
    RowCount,
}

/// A table's columns, and its first rows of data.
pub struct Plan {
    pub headings: Vec<Heading>,
    pub rows: Vec<Row>,
    pub notation: Notation,
    pub time: TimeSource,
    /// The columns that say which reading a row holds, where rows take turns.
    pub keys: Vec<usize>,
    /// The columns that must be the same in all rows that are taken.
    pub devices: Vec<usize>,
    pub has_names_in_rows: bool,
}

/// `nvidia-smi stats` writes GPU, metric, Unix microseconds and value, with no header.
fn is_smi_stats(rows: &[Row]) -> bool {
    rows.iter().any(|row| row.cells.len() == 4 && row.cells[1] == "pwrDraw")
}

/// Mends what the general rules make of some headings.
fn corrected(mut heading: Heading, first_number: Option<Number>) -> Heading {
    // In `power_a` and `Power C`, the letter is a rail's.
    let is_bare_letter = matches!(heading.name.to_lowercase().as_bytes(), [.., b'_' | b' ', b'a' | b'c']);
    if is_bare_letter && heading.stem.contains("power") {
        heading = Heading::with_unit(&heading.name, None);
    }
    // DCGM does not always print the unit of its counter.
    if heading.stem == "totec" {
        heading.unit = Unit::named("mJ");
    }
    heading.unit = heading.unit.or_else(|| first_number?.unit());
    heading
}

impl Plan {
    pub fn new(reader: &Reader, options: &LogOptions, notes: &mut Vec<LogNote>) -> Result<Self, LogError> {
        let has_value = |row: &&Row| row.cells.iter().any(|cell| is_value(cell));
        let rows: Vec<Row> = reader.opening().iter().filter(has_value).cloned().collect();
        let mut headings = reader.headings().to_vec();
        if !reader.has_names() && is_smi_stats(&rows) {
            headings = ["gpu", "metric", "time_us", "value"].map(Heading::new).into();
        } else if !reader.has_names() {
            notes.push(LogNote::NoHeader);
        }
        let first_number = |column: usize| rows.iter().find_map(|row| Number::parse(&row.cells[column]));
        let headings = headings.into_iter().enumerate().map(|(at, heading)| corrected(heading, first_number(at)));
        let mut plan = Self {
            headings: headings.collect(),
            notation: Notation::of(&rows, reader.headings().len(), reader.delimiter()),
            rows,
            time: TimeSource::RowCount,
            keys: Vec::new(),
            devices: Vec::new(),
            has_names_in_rows: reader.has_names_in_rows(),
        };
        plan.time = plan
            .clock_columns()
            .or_else(|| plan.serial_columns())
            .or_else(|| plan.numbered_time())
            .unwrap_or(TimeSource::RowCount);
        if let TimeSource::Number(column) = plan.time
            && plan.headings[column].quantity() == Some(Quantity::Unclear)
            && options.seconds_per_unit.is_none()
        {
            let cause = format!("in `{}`, {LOST_MICRO}", plan.headings[column].name);
            return Err(super::ambiguous(super::LogSetting::TimeUnit, cause));
        }
        plan.find_labels(options);
        Ok(plan)
    }

    pub fn columns(&self) -> Range<usize> {
        0..self.headings.len()
    }

    pub fn cells(&self, column: usize) -> impl DoubleEndedIterator<Item = &str> + Clone {
        self.rows.iter().map(move |row| row.cells[column].as_str())
    }

    pub fn numbers(&self, column: usize) -> impl DoubleEndedIterator<Item = f64> + Clone {
        self.rows.iter().filter_map(move |row| self.number(row, column))
    }

    pub fn number(&self, row: &Row, column: usize) -> Option<f64> {
        Some(self.notation.resolve(column, &Number::parse(&row.cells[column])?).value)
    }

    /// Every row has the empty label.
    pub fn has_label(&self, row: &Row, label: &[String]) -> bool {
        self.keys.iter().zip(label).all(|(&key, wanted)| row.cells[key] == *wanted)
    }

    pub fn is_time_column(&self, column: usize) -> bool {
        match self.time {
            TimeSource::Clock { time, date } => column == time || Some(column) == date,
            TimeSource::Number(time) => column == time,
            TimeSource::Serial { day, time } => column == day || column == time,
            TimeSource::RowCount => false,
        }
    }

    fn are_most(&self, column: usize, test: impl Fn(&str) -> bool) -> bool {
        2 * self.cells(column).filter(|cell| test(cell)).count() > self.rows.len()
    }

    fn clock_columns(&self) -> Option<TimeSource> {
        let named = self.columns().filter(|&column| is_time(&self.headings[column]));
        let time = named.chain(self.columns()).find(|&column| self.are_most(column, is_clock))?;
        let clock = self.cells(time).find(|cell| is_clock(cell))?;
        let holds_dates = |&column: &usize| {
            let is_named = is_time(&self.headings[column]);
            let dates_the_clock = |cell: &str| (is_named || is_date(cell)) && is_clock(&format!("{cell} {clock}"));
            column != time && self.are_most(column, |cell| !cell.is_empty() && !is_clock(cell) && dates_the_clock(cell))
        };
        Some(TimeSource::Clock { time, date: self.columns().find(holds_dates) })
    }

    fn serial_columns(&self) -> Option<TimeSource> {
        let holding = |name: &str, test: fn(f64) -> bool| {
            let is_named =
                |column: &usize| self.headings[*column].stem == name && self.headings[*column].unit.is_none();
            let mut named = self.columns().filter(is_named);
            named.find(|&column| self.numbers(column).next().is_some() && self.numbers(column).all(test))
        };
        let day = holding("date", |days| SERIAL_DAYS.contains(&days) && days.fract() == 0.0)?;
        let time = holding("time", |days| (0.0..1.0).contains(&days))?;
        Some(TimeSource::Serial { day, time })
    }

    /// Whether its numbers run one way, but for a few such as a total's.
    fn is_moving(&self, column: usize) -> bool {
        let numbers: Vec<f64> = self.numbers(column).collect();
        let rises = numbers.windows(2).filter(|pair| pair[1] > pair[0]).count();
        let falls = numbers.windows(2).filter(|pair| pair[1] < pair[0]).count();
        rises.max(falls) > 20 * rises.min(falls)
    }

    fn numbered_time(&self) -> Option<TimeSource> {
        let has_numbers = |column: &usize| self.numbers(*column).next().is_some();
        let mut named = self.columns().filter(|&column| is_time(&self.headings[column])).filter(has_numbers);
        let is_plain = |&column: &usize| {
            let heading = &self.headings[column];
            self.headings.len() > 1 && !meaning::is_known(heading) && !is_device(heading) && self.is_moving(column)
        };
        let is_unix = |&column: &usize| self.numbers(column).next().is_some_and(|first| first >= EARLIEST_UNIX_S);
        let found = (named.clone().find(|&column| self.is_moving(column)))
            .or_else(|| named.next())
            .or_else(|| self.columns().filter(is_unix).find(is_plain))
            .or_else(|| self.columns().take(1).find(is_plain));
        found.map(TimeSource::Number)
    }

    fn labels(&self, column: usize) -> usize {
        self.cells(column).collect::<BTreeSet<_>>().len()
    }

    /// A spreadsheet's own `index` counts rows, and a `GPU` with decimals is a reading.
    fn may_be_label(&self, column: usize) -> bool {
        let counts_rows = self.rows.len() > LEAST_ROWS_TO_COUNT && self.labels(column) == self.rows.len();
        let is_reading = self.labels(column) > MOST_LABELS || self.numbers(column).any(|value| value.fract() != 0.0);
        !counts_rows && !is_reading && !self.is_time_column(column)
    }

    /// Whether it holds a few words that take turns, whatever its name.
    fn has_words_by_turns(&self, column: usize) -> bool {
        let changes = self.cells(column).zip(self.cells(column).skip(1)).filter(|(one, next)| one != next).count();
        let is_word = |cell: &str| !is_value(cell) && !is_blank(cell);
        10 * changes > 9 * self.rows.len()
            && 2 * self.labels(column) <= self.rows.len()
            && self.cells(column).all(is_word)
    }

    /// Whether it counts from 0 or 1 again and again, as the index of several GPUs does.
    fn has_indices_by_turns(&self, column: usize) -> bool {
        let indices: Vec<f64> = self.numbers(column).collect();
        let count = self.labels(column);
        let Some(&first) = indices.first().filter(|first| [0.0, 1.0].contains(first)) else { return false };
        let is_due = |(row, index): (usize, &f64)| *index == first + (row % count) as f64;
        count > 1 && indices.len() >= LEAST_ROWS_TO_COUNT.max(2 * count) && indices.iter().enumerate().all(is_due)
    }

    fn find_labels(&mut self, options: &LogOptions) {
        let has_power = self.headings.iter().any(meaning::is_power);
        let is_column = |name: &String| self.headings.iter().any(|heading| meaning::is_called(heading, name));
        let names_a_label = !options.columns.iter().all(is_column);
        let mut keys = Vec::new();
        let mut devices = Vec::new();
        for column in self.columns() {
            let heading = &self.headings[column];
            let takes_turns =
                self.has_words_by_turns(column) || (heading.unit.is_none() && self.has_indices_by_turns(column));
            let is_label = is_device(heading) || is_sensor(heading) || takes_turns;
            let is_chosen = options.columns.iter().any(|name| meaning::is_called(heading, name));
            if !is_label || is_chosen || !self.may_be_label(column) {
                continue;
            }
            let names_sensors = options.is_meter
                || is_sensor(heading)
                || (!has_power && self.has_words_by_turns(column) && !is_device(heading));
            let is_needed = self.labels(column) > 1 || (is_sensor(heading) && !has_power);
            if names_sensors && is_needed {
                keys.push(column);
            } else {
                devices.push(column);
            }
        }
        // One sensor's rows may all come before the next one's.
        if keys.is_empty() && names_a_label && options.is_meter {
            keys.extend(devices.pop());
        }
        self.keys = keys;
        self.devices = devices;
    }
}
