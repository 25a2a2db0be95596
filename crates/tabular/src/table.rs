//! Reads the rows of a table, and settles their units and their times.

use crate::cells::{number, trimmed};
use crate::columns::{Heading, Unit};
use crate::interleaving::has_several_gpus;
use crate::layout::{Layout, TimeSource};
use crate::lines::Lines;
use crate::order::put_in_order;
use crate::outliers::{self, take_outliers};
use crate::time::TimeReader;
use crate::{Bins, Column, Log, LogError, Options, Setting};
use std::ops::Range;

/// Titles and notes may take up to this many lines before the table starts.
const SEARCHED_LINES: usize = 400;
/// Numbers from here up are dates, in 2001 or later.
const EARLIEST_UNIX_S: f64 = 1e9;
/// No single card or machine draws more, or stays under less.
const CREDIBLE_W: Range<f64> = 2.0..5000.0;

struct Rows<'a> {
    layout: &'a Layout,
    options: &'a Options,
    clock: TimeReader,
    cells: Vec<Range<usize>>,
    /// One entry per value column, or a single one for a meter. Times are as written.
    values: Vec<Vec<(f64, f64)>>,
    /// Of each value column, to tell its sign.
    sums: Vec<f64>,
    /// The device cells of the rows that are taken.
    device: Option<Vec<Vec<u8>>>,
    has_cell_units: bool,
    is_simulated: bool,
    taken: u64,
    skipped: u64,
}

fn ambiguous(setting: Setting, cause: String) -> LogError {
    LogError::Ambiguous { cause, setting }
}

pub fn read(mut lines: Lines, options: &Options) -> Result<Log, LogError> {
    let mut head = Vec::new();
    while let Some(line) = lines.next_line()? {
        head.push(line.to_vec());
        if head.len() == SEARCHED_LINES {
            break;
        }
    }
    if head.is_empty() {
        return Err(LogError::Unreadable("it is empty".into()));
    }
    let layout = Layout::find(&head, options)?;
    let mut rows = Rows {
        layout: &layout,
        options,
        clock: TimeReader::new(options.date_order),
        cells: Vec::new(),
        values: vec![Vec::new(); if options.is_meter { 1 } else { layout.values.len() }],
        sums: vec![0.0; layout.values.len()],
        device: None,
        has_cell_units: false,
        is_simulated: false,
        taken: 0,
        skipped: 0,
    };
    head[layout.first_row..].iter().try_for_each(|line| rows.add(line))?;
    while let Some(line) = lines.next_line()? {
        rows.add(line)?;
    }
    rows.finish()
}

impl Rows<'_> {
    fn add(&mut self, line: &[u8]) -> Result<(), LogError> {
        let Layout { delimiter, headings, has_decimal_comma, time, values, devices, .. } = self.layout;
        delimiter.split(line, &mut self.cells);
        let cell = |at: usize| self.cells.get(at).map_or(&[][..], |range| trimmed(&line[range.clone()]));
        let time = match *time {
            // A row with cells missing or added may have any number in any column.
            _ if self.cells.len() != headings.len() || line.starts_with(b"#") => None,
            TimeSource::Clock { time, date: None } => self.clock.read(cell(time)),
            TimeSource::Clock { time, date: Some(date) } => self.clock.read(&[cell(date), b" ", cell(time)].concat()),
            TimeSource::Number(time) => number(cell(time), *has_decimal_comma).map(|(value, _)| value),
            TimeSource::RowCount => {
                (0..headings.len()).find_map(|at| number(cell(at), false)).map(|_| self.taken as f64)
            }
        };
        let Some(time) = time else {
            self.skipped += 1;
            return Ok(());
        };

        let ids = || devices.iter().map(|&at| cell(at));
        if let Some(wanted) = self.options.device.as_deref().map(str::as_bytes) {
            let is_uuid = |id: &[u8]| id.starts_with(b"GPU-");
            let is_wanted = |id: &[u8]| {
                if is_uuid(id) { id.get(..wanted.len()).unwrap_or(id) } else { id }.eq_ignore_ascii_case(wanted)
            };
            // A UUID cannot be held against a log that has only indices.
            if ids().any(|id| is_uuid(id) == is_uuid(wanted)) && !ids().any(is_wanted) {
                return Ok(());
            }
        }
        let first = self.device.get_or_insert_with(|| ids().map(<[u8]>::to_vec).collect());
        if let Some((first, other)) = first.iter().zip(ids()).find(|(first, other)| first != other) {
            let cause = format!(
                "it has rows of several devices, such as `{}` and `{}`",
                first.escape_ascii(),
                other.escape_ascii()
            );
            return Err(ambiguous(Setting::Device, cause));
        }
        self.is_simulated |=
            self.taken == 0 && (0..headings.len()).any(|at| headings[at].name == "origin" && cell(at) == b"simulated");
        self.taken += 1;

        let mut value = |&at: &usize| {
            let (value, unit) = number(cell(at), *has_decimal_comma)?;
            self.has_cell_units |= !unit.is_empty();
            let unit = if unit.is_empty() { headings[at].unit } else { Some(Unit::named(str::from_utf8(unit).ok()?)?) };
            let scale = match unit {
                Some(Unit::Joules(scale)) => scale,
                Some(Unit::Watts(scale)) => self.options.watts_per_unit.unwrap_or(scale),
                _ => self.options.watts_per_unit.unwrap_or(1.0),
            };
            // Bench meters write "no data" as 9.91e37, and NVML writes it as zero.
            Some(value * scale).filter(|value| value.abs() < 1e15 && (self.options.is_meter || *value > 0.0))
        };
        if self.options.is_meter {
            let parts =
                values.iter().map(value).zip(&mut self.sums).map(|(part, sum)| part.inspect(|part| *sum += part));
            self.values[0].extend(parts.sum::<Option<f64>>().map(|watts| (time, watts)));
        } else {
            self.values
                .iter_mut()
                .zip(values)
                .for_each(|(samples, at)| samples.extend(value(at).map(|value| (time, value))));
        }
        Ok(())
    }

    /// Seconds per unit of the time column.
    fn time_scale(&self, times: &[(f64, f64)], notes: &mut Vec<String>) -> Result<f64, LogError> {
        let headings = &self.layout.headings;
        let (first, last) = (times[0].0, times[times.len() - 1].0);
        let step = (last - first).abs() / times.len() as f64;
        match (self.layout.time, self.options.seconds_per_unit) {
            (TimeSource::Clock { .. }, _) => Ok(1.0),
            (_, Some(given)) => Ok(given),
            (TimeSource::RowCount, _) if headings.iter().any(|heading| heading.name == "pwr") => {
                notes.push(
                    "It is a dmon log with no times, so its rows are taken to be dmon's usual second apart.".into(),
                );
                Ok(1.0)
            }
            (TimeSource::RowCount, _) => Err(ambiguous(
                Setting::TimeUnit,
                "it has no time column, so the time between its rows is not known".into(),
            )),
            (TimeSource::Number(at), _) => match (
                headings[at].unit,
                [1e-9, 1e-6, 1e-3, 1.0].into_iter().find(|scale| first * scale >= EARLIEST_UNIX_S),
            ) {
                (Some(Unit::Seconds(scale)), _) | (_, Some(scale)) => Ok(scale),
                _ if step >= 2.0 || (step > 0.5 && !headings[at].is_time()) => Err(ambiguous(
                    Setting::TimeUnit,
                    format!("its time column `{}` has no unit, and advances by {step:.0} a row", headings[at].name),
                )),
                _ => {
                    notes
                        .push(format!("Its time column `{}` has no unit, and was read as seconds.", headings[at].name));
                    Ok(1.0)
                }
            },
        }
    }

    /// Whether all of a meter's power is negative, as from a sensor that is fitted the wrong way round.
    fn is_reversed(&self) -> Result<bool, LogError> {
        let least_sum = CREDIBLE_W.start * self.taken as f64;
        match self.sums.iter().position(|sum| *sum < -least_sum) {
            Some(at) if self.sums.iter().any(|sum| *sum > least_sum) => {
                Err(LogError::ReversedColumn(self.layout.headings[self.layout.values[at]].name.clone()))
            }
            negative => Ok(negative.is_some()),
        }
    }

    fn check_power_unit(&self, at: usize, samples: &[(f64, f64)]) -> Result<(), LogError> {
        let Heading { name, unit } = &self.layout.headings[at];
        let mean = samples.iter().map(|(_, value)| value).sum::<f64>() / samples.len() as f64;
        let cause = match unit {
            _ if self.options.watts_per_unit.is_some() || CREDIBLE_W.contains(&mean) => return Ok(()),
            None if !self.has_cell_units => {
                format!("its column `{name}` has no unit, and its mean of {mean:.3} cannot be watts")
            }
            Some(Unit::Watts(1e-3)) if CREDIBLE_W.contains(&(mean * 1e3)) => format!(
                "its column `{name}` says mW, which gives a mean of {mean:.3} W; if the dot or comma in its numbers groups thousands, they read as W"
            ),
            Some(Unit::Watts(1.0)) if CREDIBLE_W.contains(&(mean / 1e3)) => {
                format!("its column `{name}` says W, and its mean of {mean:.0} can only be mW")
            }
            _ => return Ok(()),
        };
        Err(ambiguous(Setting::PowerUnit, cause))
    }

    fn finish(mut self) -> Result<Log, LogError> {
        let Layout { headings, values: indices, .. } = self.layout;
        let mut notes = self.layout.notes.clone();
        if self.skipped > self.taken {
            return Err(LogError::Unreadable(format!(
                "only {} of its {} rows have a time and as many cells as its header",
                self.taken,
                self.taken + self.skipped
            )));
        }
        let values = std::mem::take(&mut self.values);
        let (empty, filled): (Vec<_>, Vec<_>) =
            indices.iter().copied().zip(values).partition(|(_, samples)| samples.is_empty());
        let Some((_, times)) = filled.iter().max_by_key(|(_, samples)| samples.len()) else {
            return Err(match &self.options.device {
                Some(device) if self.taken == 0 => {
                    ambiguous(Setting::Device, format!("it has no row of the device `{device}`"))
                }
                _ => LogError::Unreadable(format!("its column `{}` holds no number", headings[indices[0]].name)),
            });
        };
        notes.extend(empty.iter().map(|(at, _)| format!("Its column `{}` holds no number.", headings[*at].name)));
        notes.extend(
            (self.skipped > 0).then(|| format!("{} of its lines are no rows of data, and were skipped.", self.skipped)),
        );
        let scale = self.time_scale(times, &mut notes)?;
        let first = filled.iter().flat_map(|(_, samples)| samples).map(|(time, _)| *time).fold(f64::MAX, f64::min);

        let is_reversed = self.is_reversed()?;
        notes.extend(is_reversed.then(|| {
            "Its power is negative, as from a sensor that is fitted the wrong way round, so the sign was changed."
                .into()
        }));

        let mut columns = Vec::new();
        for (at, mut samples) in filled {
            let sign = if is_reversed { -1.0 } else { 1.0 };
            samples.iter_mut().for_each(|(time, value)| (*time, *value) = ((*time - first) * scale, *value * sign));
            let name = match self.options.is_meter {
                true => indices.iter().map(|&at| headings[at].name.as_str()).collect::<Vec<_>>().join(" + "),
                false => headings[at].name.clone(),
            };
            if !headings[at].is_energy() {
                if !self.options.is_meter && has_several_gpus(&samples) {
                    return Err(LogError::UnnamedDevices);
                }
                notes.extend(outliers::note(&name, &take_outliers(&mut samples)));
            }
            self.check_power_unit(at, &samples)?;
            put_in_order(&mut samples, self.clock.order_assumed)?;
            if self.options.is_meter {
                let mut bins = Bins::default();
                samples.iter().for_each(|&(time_s, watts)| bins.add(time_s, watts));
                samples = bins.finish();
            }
            columns.push(Column { name, is_energy: headings[at].is_energy(), samples });
        }
        let mut ids = self.device.iter().flatten().map(|id| String::from_utf8_lossy(id).into_owned());
        Ok(Log {
            columns,
            start_unix_s: Some(first * scale).filter(|&start_s| self.clock.has_dates || start_s >= EARLIEST_UNIX_S),
            clock_drifts: false,
            date_order_assumed: self.clock.order_assumed,
            gpu_uuid: ids.find(|id| id.starts_with("GPU-")),
            is_simulated: self.is_simulated,
            notes,
        })
    }
}
