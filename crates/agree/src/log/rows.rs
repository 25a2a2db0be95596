//! Reads a table's rows, one at a time, into the readings that were chosen.

use super::channels::{Channel, choose, offered_gpus};
use super::meaning::{gpu_index, is_called, is_known};
use super::plan::{Plan, TimeSource};
use super::series::Collector;
use super::{Log, LogError, LogNote, LogOptions, LogSetting, ambiguous};
use picojoule_tabular::{ClockReader, DateOrder, Heading, Number, Quantity, Reader, Record, Source, Unit};
use picojoule_tabular::{is_blank, is_summary};
use std::collections::BTreeSet;

/// Bench meters write "no data" as 9.91e37.
const LARGEST_READING: f64 = 1e15;
/// More than any machine has.
const MOST_DEVICES: usize = 64;

struct Rows<'a> {
    plan: &'a Plan,
    channels: &'a [Channel],
    options: &'a LogOptions,
    clock: ClockReader,
    collector: Collector<'a>,
    /// For each channel: the rows that were its own, and those of them without a reading.
    counts: Vec<(u64, u64)>,
    /// For each channel whose factors have rows of their own, the latest of each.
    held: Vec<Vec<Option<f64>>>,
    /// The device cells of the rows that are taken.
    device: Option<Vec<String>>,
    /// Those of the rows that were passed over.
    other_devices: BTreeSet<Vec<String>>,
    /// The first number that could be read two ways.
    doubtful: Option<LogNote>,
    is_simulated: bool,
    last_cell_length: usize,
    taken: u64,
    skipped: u64,
}

pub fn read(source: Source, options: &LogOptions) -> Result<Log, LogError> {
    let is_wanted =
        |heading: &Heading| is_known(heading) || options.columns.iter().any(|name| is_called(heading, name));
    let mut reader = Reader::new(source, &is_wanted)?;
    let mut notes = Vec::new();
    let plan = Plan::new(&reader, options, &mut notes)?;
    if plan.rows.is_empty() {
        return Err(LogError::Unreadable("it has no whole row of numbers".into()));
    }
    let channels = choose(&plan, options, &mut notes)?;
    let ptdaemons_order = Some(DateOrder::MonthFirst).filter(|_| plan.has_names_in_rows);
    let mut rows = Rows {
        plan: &plan,
        channels: &channels,
        options,
        clock: ClockReader::new(options.date_order.or(ptdaemons_order)),
        collector: Collector::new(&plan, &channels, options),
        counts: vec![(0, 0); channels.len()],
        held: channels.iter().map(|channel| vec![None; channel.factor_labels.len()]).collect(),
        device: None,
        other_devices: BTreeSet::new(),
        doubtful: None,
        is_simulated: false,
        last_cell_length: 0,
        taken: 0,
        skipped: reader.rows_above().len() as u64,
    };
    while reader.advance()? {
        let record = reader.record();
        if reader.is_cut(&record) || rows.is_reading_cut(&record) {
            notes.push(LogNote::CutLastLine);
        } else if reader.fits(&record) {
            rows.add(&record)?;
        } else {
            rows.skipped += 1;
        }
    }
    rows.finish(notes)
}

fn is_uuid(id: &str) -> bool {
    id.starts_with("GPU-") && !id.contains(' ')
}

/// A serial number passes for the start of a UUID, and is given its `GPU-`. But a UUID has a dash after eight digits.
fn without_false_prefix(id: &str) -> &str {
    let is_serial = |rest: &&str| rest.len() > 8 && rest.bytes().all(|byte| byte.is_ascii_digit());
    id.strip_prefix("GPU-").filter(is_serial).unwrap_or(id)
}

/// `1` is also written `GPU 1`, `gpu1`, `cuda:1` and `1.0`. A UUID may be cut short.
fn is_device(id: &str, wanted: &str) -> bool {
    if is_uuid(id) {
        return id.get(..wanted.len()).unwrap_or(id).eq_ignore_ascii_case(wanted);
    }
    let number = id.trim_start_matches(|letter: char| letter.is_ascii_alphabetic() || " :_".contains(letter));
    id.eq_ignore_ascii_case(wanted) || number.strip_suffix(".0").unwrap_or(number) == wanted
}

impl Rows<'_> {
    /// A last line without an ending is not trusted if it ends in a time or a reading that may have lost its meaning:
    /// one that is shorter than the one before, unless only decimals can be missing.
    fn is_reading_cut(&mut self, record: &Record) -> bool {
        let last = record.width().saturating_sub(1);
        let cell = record.cell(last);
        let is_shorter = cell.len() < std::mem::replace(&mut self.last_cell_length, cell.len());
        if record.is_ended || !is_shorter {
            return false;
        }
        let is_read = self.channels.iter().flat_map(|channel| &channel.factors).any(|(column, _)| *column == last);
        if !is_read {
            return self.plan.is_time_column(last);
        }
        let has_exponents = self.plan.cells(last).any(|cell| cell.contains(['e', 'E']));
        has_exponents || !cell.contains(['.', ',']) || cell.ends_with(['.', ','])
    }

    /// A cell's number, and its own unit if it has one. `None` also if that unit is unknown.
    #[inline]
    fn number(&mut self, record: &Record, column: usize) -> Option<(f64, Option<Unit>)> {
        let number = Number::parse(record.cell(column))?;
        let resolved = self.plan.notation.resolve(column, &number);
        if !resolved.is_certain && self.doubtful.is_none() {
            self.doubtful = Some(LogNote::SeparatorAssumed { cell: record.cell(column).into(), value: resolved.value });
        }
        let unit = if number.suffix.is_empty() { None } else { Some(number.unit()?) };
        Some((resolved.value, unit))
    }

    /// In the unit of the time column. `None` if this is no row of data.
    fn time(&mut self, record: &Record) -> Option<f64> {
        if !self.plan.keys.contains(&0) && !self.plan.devices.contains(&0) && is_summary(record.cell(0)) {
            return None;
        }
        match self.plan.time {
            TimeSource::Clock { time, date: None } => self.clock.read(record.cell(time)),
            TimeSource::Clock { time, date: Some(date) } => {
                self.clock.read(&format!("{} {}", record.cell(date), record.cell(time)))
            }
            TimeSource::Number(column) => match (self.number(record, column)?, self.plan.headings[column].unit) {
                ((value, Some(own)), Some(usual)) if own.quantity == Quantity::Time => {
                    Some(value * (own.scale / usual.scale))
                }
                ((value, _), _) => Some(value),
            },
            TimeSource::Serial { day, time } => Some(self.number(record, day)?.0 + self.number(record, time)?.0),
            // A reading that failed took its time too.
            TimeSource::RowCount if record.cells().any(|cell| !cell.is_empty() && is_blank(cell)) => Some(0.0),
            TimeSource::RowCount => record.cells().find_map(Number::parse).map(|_| 0.0),
        }
    }

    /// Whether the row is of the device that is wanted. With none named, all rows must be of one.
    fn is_of_the_device(&mut self, record: &Record) -> Result<bool, LogError> {
        let ids = || self.plan.devices.iter().map(|&column| record.cell(column));
        if let Some(wanted) = self.options.device.as_deref().map(without_false_prefix) {
            // A UUID cannot be held against a log that has only indices.
            let can_tell = ids().any(|id| is_uuid(id) == is_uuid(wanted));
            if can_tell && !ids().any(|id| is_device(id, wanted)) {
                return Ok(false);
            }
        }
        let first = self.device.get_or_insert_with(|| ids().map(String::from).collect());
        let differs = |(first, other): &(&String, &str)| !first.eq_ignore_ascii_case(other) && !other.is_empty();
        let Some((first, other)) = first.iter().zip(ids()).find(differs) else { return Ok(true) };
        if self.options.takes_first_device {
            return Ok(false);
        }
        let cause = format!(
            "it has rows of several devices, such as `{}` and `{}`",
            first.escape_debug(),
            other.escape_debug()
        );
        Err(ambiguous(LogSetting::Device, cause))
    }

    #[inline]
    fn has_label(&self, record: &Record, label: &[String]) -> bool {
        self.plan.keys.iter().zip(label).all(|(&key, wanted)| record.cell(key).eq_ignore_ascii_case(wanted))
    }

    /// Keeps the volts, amps or power factor that a row has for the channel `at`.
    fn hold(&mut self, record: &Record, at: usize) {
        let channel = &self.channels[at];
        for (place, (label, &(column, usual))) in channel.factor_labels.iter().zip(&channel.factors).enumerate() {
            if self.has_label(record, label) {
                let number = self.number(record, column).filter(|(value, _)| value.abs() < LARGEST_READING);
                self.held[at][place] = number.map(|(value, own)| value * own.or(usual).map_or(1.0, |unit| unit.scale));
            }
        }
    }

    /// Watts or joules.
    #[inline]
    fn reading(&mut self, record: &Record, at: usize) -> Option<f64> {
        if !self.held[at].is_empty() {
            return self.held[at].iter().copied().product();
        }
        let channel = &self.channels[at];
        let mut product = 1.0;
        for &(column, usual) in &channel.factors {
            let (value, own) = self.number(record, column)?;
            let scale = match own.or(usual) {
                Some(unit) if channel.is_product() || unit.quantity == Quantity::Energy => unit.scale,
                None if channel.is_product() => 1.0,
                Some(unit) if matches!(unit.quantity, Quantity::Power | Quantity::Unclear) => {
                    self.options.watts_per_unit.unwrap_or(unit.scale)
                }
                _ => self.options.watts_per_unit.unwrap_or(1.0),
            };
            product *= value * scale;
        }
        // NVML writes "no data" as zero, and PTDaemon as -1.
        let is_missing = (!self.options.is_meter && product <= 0.0) || (self.plan.has_names_in_rows && product == -1.0);
        if product.abs() < LARGEST_READING && !is_missing { Some(product) } else { None }
    }

    fn add(&mut self, record: &Record) -> Result<(), LogError> {
        let Some(time) = self.time(record) else {
            self.skipped += 1;
            return Ok(());
        };
        if !self.plan.devices.is_empty() && !self.is_of_the_device(record)? {
            if self.options.takes_first_device && self.other_devices.len() <= MOST_DEVICES {
                self.other_devices.insert(self.plan.devices.iter().map(|&column| record.cell(column).into()).collect());
            }
            return Ok(());
        }
        if self.taken == 0 {
            let mut columns = self.plan.headings.iter().zip(record.cells());
            self.is_simulated =
                columns.any(|(heading, cell)| heading.stem == "origin" && cell.eq_ignore_ascii_case("simulated"));
        }
        self.taken += 1;
        if self.plan.keys.is_empty() {
            self.collector.start_row();
        }
        for (at, channel) in self.channels.iter().enumerate() {
            self.hold(record, at);
            if !self.has_label(record, &channel.label) {
                continue;
            }
            let time = if self.plan.time == TimeSource::RowCount { self.counts[at].0 as f64 } else { time };
            self.counts[at].0 += 1;
            match self.reading(record, at) {
                Some(value) => self.collector.add(at, time, value, self.clock.order_assumed)?,
                None => self.counts[at].1 += 1,
            }
        }
        Ok(())
    }

    fn check_counts(&self) -> Result<(), LogError> {
        if let (0, Some(device)) = (self.taken, &self.options.device) {
            return Err(ambiguous(LogSetting::Device, format!("it has no row of the device `{device}`")));
        }
        if self.skipped > self.taken {
            let cause = format!(
                "only {} of its {} rows have a time and as many cells as its header",
                self.taken,
                self.taken + self.skipped
            );
            return Err(LogError::Unreadable(cause));
        }
        match self.channels.iter().zip(&self.counts).find(|(_, (rows, _))| *rows == 0) {
            Some((channel, _)) => {
                Err(ambiguous(LogSetting::Columns, format!("it has no column or sensor `{}`", channel.stem())))
            }
            None => Ok(()),
        }
    }

    /// By the first of their cells that sets them apart, or else by the indices in the columns' names.
    fn other_device_names(&self) -> Vec<String> {
        let own = self.device.as_deref().unwrap_or_default();
        let name = |ids: &Vec<String>| ids.iter().zip(own).find(|(id, own)| id != own).map(|(id, _)| id.clone());
        let mut names: BTreeSet<String> = self.other_devices.iter().filter_map(name).collect();
        let taken: Vec<u32> = self.channels.iter().filter_map(|channel| gpu_index(&channel.heading)).collect();
        if !taken.is_empty() && self.options.columns.is_empty() {
            let indices = offered_gpus(self.plan, self.options).into_iter().filter(|index| !taken.contains(index));
            names.extend(indices.map(|index| index.to_string()));
        }
        names.into_iter().collect()
    }

    fn finish(self, mut notes: Vec<LogNote>) -> Result<Log, LogError> {
        self.check_counts()?;
        let other_devices = self.other_device_names();
        for (channel, &(rows, missing)) in self.channels.iter().zip(&self.counts) {
            if missing == rows {
                notes.push(LogNote::EmptyColumn(channel.stem().into()));
            } else if missing > 0 {
                notes.push(LogNote::SkippedCells { column: channel.stem().into(), count: missing });
            }
        }
        if self.skipped > 0 {
            notes.push(LogNote::SkippedLines(self.skipped));
        }
        notes.extend(self.doubtful);
        let (columns, start_unix_s) = self.collector.finish(&self.clock, &mut notes)?;
        if self.clock.order_assumed {
            notes.push(LogNote::DayFirst);
        }
        Ok(Log {
            columns,
            start_unix_s,
            clock_drifts: false,
            date_order_assumed: self.clock.order_assumed,
            gpu_uuid: self.device.into_iter().flatten().find(|id| is_uuid(id)),
            other_devices,
            is_simulated: self.is_simulated,
            notes,
        })
    }
}
