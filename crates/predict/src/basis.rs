//! Where a prediction's constants and costs come from.

use crate::{DeviceProfile, Model, PredictError};
use picojoule_tabular::{TYPED_FILE_BYTES, read_text};
use picojoule_types::Table;
use std::path::{Path, PathBuf};

/// The clock that a launch is to run at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clock {
    /// This one.
    Mhz(f64),
    /// The one at which it takes least energy.
    Best,
}

/// Where the constants and the costs come from. At least one is needed.
#[derive(Clone, Debug, Default)]
pub struct Basis {
    /// A run folder, a table file or a shipped table's name.
    pub table: Option<PathBuf>,
    /// A built-in profile's name, or a profile's file.
    pub device: Option<String>,
    /// In place of the profile's or the table's.
    pub clock: Option<Clock>,
    /// Likewise.
    pub power_limit_w: Option<f64>,
    /// The launch is timed in a short burst, before a card that starts slowly has reached its clock.
    pub starts_cold: bool,
    /// Estimate registers without ptxas.
    pub skips_ptxas: bool,
}

impl DeviceProfile {
    /// The text of a profile's file, or else of the built-in one with that name.
    pub fn text_of(name: &str) -> Result<String, PredictError> {
        if !Path::new(name).is_file() {
            return Ok(Self::built_in_text(name)?.into());
        }
        let text = read_text(Path::new(name), TYPED_FILE_BYTES);
        text.map_err(|error| PredictError::BadProfile { name: name.into(), problem: error.to_string() })
    }
}

impl Basis {
    /// The profile that `device` names.
    pub fn named_profile(&self) -> Result<Option<DeviceProfile>, PredictError> {
        let Some(name) = &self.device else { return Ok(None) };
        Ok(Some(DeviceProfile::parse(&DeviceProfile::text_of(name)?, name)?))
    }

    /// Of the `tables` that this names, the one that is nearest to its clock. Without a clock, that of the highest.
    pub fn nearest<'t>(&self, tables: &'t [Table]) -> Option<&'t Table> {
        let distance = |table: &Table| match self.clock {
            Some(Clock::Mhz(mhz)) => (table.clock_mhz.unwrap_or(0.0) - mhz).abs(),
            _ => -table.clock_mhz.unwrap_or(0.0),
        };
        tables.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)))
    }

    /// `tables` are those that this names, once they have been read: none, one, or one for each clock.
    pub fn model<'t>(&self, tables: &'t [Table]) -> Result<Model<'t>, PredictError> {
        let table = self.nearest(tables);
        let mut profile = match self.named_profile()? {
            Some(profile) => profile,
            None => DeviceProfile::of_table(table.ok_or(PredictError::NoBasis)?)?,
        };
        if !self.starts_cold {
            profile.passed_cold_start = profile.cold_start.take().filter(|_| table.is_none() && self.clock.is_none());
        } else if profile.cold_start.is_none() {
            return Err(PredictError::NoColdStart(profile.name));
        }
        let own_limit_w = table.and_then(|table| table.power_limit_w).unwrap_or(f64::MAX).min(profile.power_limit_w);
        profile.power_limit_w = self.power_limit_w.unwrap_or(own_limit_w);
        match self.clock {
            Some(Clock::Mhz(mhz)) => Model::new(profile.at_clock(mhz), table, tables),
            Some(Clock::Best) => Err(PredictError::NoBestClock),
            None => Model::new(profile, table, tables),
        }
    }
}
