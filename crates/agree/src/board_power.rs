//! One board's power over time, from any log or recording, with each new value once.

use crate::from_logs::{is_of_a_machine, is_of_the_slot, nvml_series};
use crate::updates::Updates;
use crate::{Log, LogError, LogOptions, read_log};
use picojoule_stats::median;
use picojoule_types::{FrozenWatch, Origin, Warnings};
use std::path::Path;

/// Parts of the names that NVML's loggers give the board's power.
const NVML_WORDS: [&str; 6] = ["power.draw", "instant", "average", "usage", "pwr", "nvml"];

/// What a log or a recording says of one board.
#[derive(Clone, Debug)]
pub struct BoardPower {
    /// Of the reading or the meter.
    pub name: String,
    /// Measured or simulated.
    pub origin: Origin,
    /// Seconds, in order, and watts.
    pub readings: Vec<(f64, f64)>,
    /// How far from its time a reading may really have appeared.
    pub doubt_s: f64,
    /// The date at which its times are zero.
    pub start_unix_s: Option<f64>,
    /// How far that may be off, for being rounded.
    pub date_doubt_s: f64,
    /// Otherwise the date may be of any time zone.
    pub knows_zone: bool,
    /// Its times come from a meter's own crystal.
    pub clock_drifts: bool,
    /// How it was read.
    pub notes: Vec<String>,
    /// Why its readings may be off.
    pub warnings: Warnings,
}

fn is_nvmls(log: &Log) -> bool {
    let powers = || log.columns.iter().filter(|column| !column.is_energy);
    powers().next().is_some() && powers().all(|column| NVML_WORDS.iter().any(|word| column.name.contains(word)))
}

/// NVML's columns are one power in several ways, and a meter's are rails to add up.
fn read_either(path: &Path, options: &LogOptions) -> Result<Log, LogError> {
    let as_meter = LogOptions { is_meter: true, ..options.clone() };
    // A pipe can be read only once.
    if options.columns.len() > 1 || !path.is_file() {
        return read_log(path, &as_meter);
    }
    match read_log(path, options) {
        Ok(log) if is_nvmls(&log) || (options.device.is_some() && log.columns.len() == 1) => Ok(log),
        Ok(_) => read_log(path, &as_meter),
        Err(error @ (LogError::UnnamedDevices | LogError::Ambiguous { setting: crate::LogSetting::Device, .. })) => {
            Err(error)
        }
        Err(_) => read_log(path, &as_meter),
    }
}

/// Takes out the stretches in which a sensor that is otherwise lively stood still. Returns their seconds.
fn thaw(polls: &mut Vec<(f64, f64)>) -> f64 {
    let stills: Vec<_> = FrozenWatch::of(polls.iter().copied()).stretches().collect();
    let still_s: f64 = stills.iter().map(|still| still.window.duration_s()).sum();
    let span_s = polls.last().zip(polls.first()).map_or(0.0, |(last, first)| last.0 - first.0);
    let is_coarse = polls.iter().all(|poll| poll.1.fract() == 0.0);
    if is_coarse || still_s > span_s / 2.0 {
        return 0.0;
    }
    polls.retain(|poll| !stills.iter().any(|still| (still.window.start_s..=still.window.end_s).contains(&poll.0)));
    still_s
}

impl BoardPower {
    /// From seconds and watts as they were polled, with no date. `None` if the power never changes.
    pub fn of_polls(name: String, origin: Origin, mut polls: Vec<(f64, f64)>) -> Option<Self> {
        let frozen_s = thaw(&mut polls);
        polls.windows(2).find(|pair| pair[0].1 != pair[1].1)?;
        let points = Updates::of(&polls).all_as_power();
        let mut notes = Vec::new();
        if frozen_s > 0.0 {
            notes.push(format!("The reading was frozen for {frozen_s:.0} s, which are left out."));
        }
        Some(Self {
            name,
            origin,
            doubt_s: median(points.iter().map(|point| point.doubt_s))?,
            readings: points.iter().map(|point| (point.time_s, point.watts)).collect(),
            start_unix_s: None,
            date_doubt_s: 0.0,
            knows_zone: false,
            clock_drifts: false,
            notes,
            warnings: Warnings::default(),
        })
    }

    /// Reads a log of NVML's or of a meter's. Of NVML's readings, it takes the quickest.
    pub fn of_log(path: &Path, options: &LogOptions) -> Result<Self, LogError> {
        let log = read_either(path, &LogOptions { keeps_pulses: true, ..options.clone() })?;
        let mut powers = nvml_series(log.columns).into_iter().filter(|it| !it.is_energy && !it.samples.is_empty());
        let power = powers.next().ok_or_else(|| LogError::Unreadable("it has no power".into()))?;
        if options.columns.is_empty() && is_of_a_machine(&power.name) {
            return Err(LogError::WholeMachine(power.name));
        }
        if options.columns.is_empty() && is_of_the_slot(&power.name) {
            return Err(LogError::OnlyAPart(power.name));
        }
        let has_whole_seconds = power.samples.iter().all(|sample| sample.0.fract() == 0.0);
        let origin = if log.is_simulated { Origin::Simulated } else { Origin::Hardware };
        let found = Self::of_polls(power.name, origin, power.samples);
        let mut found =
            found.ok_or_else(|| LogError::Unreadable("its power never changes, as a real one would".into()))?;
        found.start_unix_s = log.start_unix_s;
        found.clock_drifts = log.clock_drifts;
        if has_whole_seconds {
            found.date_doubt_s = 0.5;
        }
        found.notes.extend(log.notes.iter().map(|note| format!("{}: {note}", path.display())));
        Ok(found)
    }

    /// With the mean of each `span_s` in place of readings that come quicker.
    pub fn averaged(&self, span_s: f64) -> Self {
        let spans = self.readings.chunk_by(|a, b| (a.0 / span_s).floor() == (b.0 / span_s).floor());
        let mean = |span: &[(f64, f64)]| {
            let sum = span.iter().fold((0.0, 0.0), |sum, reading| (sum.0 + reading.0, sum.1 + reading.1));
            (sum.0 / span.len() as f64, sum.1 / span.len() as f64)
        };
        Self { readings: spans.map(mean).collect(), ..self.clone() }
    }
}
