//! The correction of one card's NVML by a meter.

use crate::{Estimate, Origin, Sensor};
use serde::{Deserialize, Serialize};

/// How one card's NVML relates to a meter: NVML = gain x meter + offset. This is `calibration.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// See [`crate::Format::Calibration`].
    pub format_version: u32,
    /// A simulated calibration is never applied to a real card, nor the other way round.
    pub origin: Origin,
    /// The one physical card that it holds for.
    pub gpu_uuid: String,
    /// When it was made: RFC 3339, UTC. The first release did not say.
    #[serde(default)]
    pub date: Option<String>,
    /// The driver's version then.
    #[serde(default)]
    pub driver: Option<String>,
    /// The name of the meter that NVML was held against.
    pub meter: String,
    /// Of that meter's gain, if its owner states it.
    pub meter_uncertainty_percent: Option<f64>,
    /// What had to be assumed to get from the meter to the board.
    pub assumption: Option<String>,
    /// One for each of NVML's readings whose gain was found.
    pub readings: Vec<CalibratedReading>,
}

/// The line that relates one of NVML's readings to the meter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CalibratedReading {
    /// Which reading.
    pub sensor: Sensor,
    /// NVML's watts for each of the meter's.
    pub gain: Estimate,
    /// What NVML would read where the meter reads nothing. `None` if that was not found, and then taken as 0.
    pub offset_w: Option<f64>,
}

impl CalibratedReading {
    /// What the meter would have read where NVML read `read_w`.
    pub fn board_w(&self, read_w: f64) -> f64 {
        (read_w - self.offset_w.unwrap_or(0.0)) / self.gain.value
    }
}

impl Calibration {
    /// Published cards lie within 0.91 to 1.05, and a check is not exact.
    pub const USUAL_GAIN: std::ops::RangeInclusive<f64> = 0.89..=1.06;
    /// A gain beyond these limits comes from the wiring, not the card.
    pub const CREDIBLE_GAIN: std::ops::RangeInclusive<f64> = 0.82..=1.22;

    /// It has gains, and a real card could have each of them.
    pub fn is_credible(&self) -> bool {
        let is_credible = |reading: &CalibratedReading| Self::CREDIBLE_GAIN.contains(&reading.gain.value);
        !self.readings.is_empty() && self.readings.iter().all(is_credible)
    }

    /// `sensor`'s own entry, or else the first: a card's readings are means of one sensor, and share its gain.
    pub fn of(&self, sensor: Sensor) -> Option<&CalibratedReading> {
        sensor.nvml_reading()?;
        self.readings.iter().find(|reading| reading.sensor == sensor).or(self.readings.first())
    }
}
