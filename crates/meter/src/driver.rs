//! What every meter's driver does.

use crate::{Link, MeterError};
use picojoule_types::{MeterConfig, RailPowers};
use std::io;

/// A megawatt is no real reading. SCPI's "no data" and "over range" are 9.91e37 and 9.9e37.
pub const LARGEST_VALUE: f64 = 1e6;

/// What a meter reads at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    /// Active power, summed over the chosen rails. An idle input may read slightly below zero.
    pub power_w: f64,
    /// Every input, in the order of [`crate::rail_names`].
    pub rails_w: RailPowers,
    /// How long before it arrived it was taken, if the meter has no clock of its own.
    pub age_s: f64,
    /// By the meter's own clock at its nominal rate, if it has one. It may slip at a gap.
    pub device_time_s: Option<f64>,
    /// Readings were lost just before this one.
    pub follows_gap: bool,
}

/// A meter that has been identified and is delivering readings.
pub trait Driver: Send {
    /// Model and firmware, and settings that affect the readings.
    fn identity(&self) -> String;

    /// The time between its readings, given the one that its settings promise.
    fn pace_s(&self, promised_s: f64) -> f64 {
        promised_s
    }

    /// Whether its last reply was an old value that the meter holds.
    fn is_held(&self) -> bool {
        false
    }

    /// Appends what has arrived, waiting at most `wait_s` for it.
    fn poll(&mut self, link: &mut dyn Link, now_s: f64, wait_s: f64, out: &mut Vec<Reading>) -> io::Result<()>;

    /// Leaves the meter as it was found.
    fn stop(&mut self, link: &mut dyn Link) -> io::Result<()>;
}

/// Checks the settings, identifies the meter and starts its readings.
pub fn connect(config: &MeterConfig, link: &mut dyn Link) -> Result<Box<dyn Driver>, MeterError> {
    crate::check(config)?;
    let model = crate::model(config.kind.as_str())?;
    (model.connect)(link, config)
}

/// Active power cannot exceed volts times amps, which stands in for the checksum that text replies lack.
pub fn is_plausible(watts: f64, volts: f64, amps: f64) -> bool {
    watts.abs() <= 1.1 * (volts * amps).abs() + 10.0
}
