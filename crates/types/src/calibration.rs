use crate::{Estimate, Origin, Sensor};
use serde::{Deserialize, Serialize};

/// How one card's NVML relates to a meter: NVML = gain x meter + offset. This is `calibration.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    pub format_version: u32,
    pub origin: Origin,
    pub gpu_uuid: String,
    pub meter: String,
    pub meter_uncertainty_percent: Option<f64>,
    /// What had to be assumed to get from the meter to the board.
    pub assumption: Option<String>,
    pub readings: Vec<CalibratedReading>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CalibratedReading {
    pub sensor: Sensor,
    pub gain: Estimate,
    pub offset_w: Option<f64>,
}

impl CalibratedReading {
    pub fn board_w(&self, read_w: f64) -> f64 {
        (read_w - self.offset_w.unwrap_or(0.0)) / self.gain.value
    }
}

impl Calibration {
    /// Published cards lie within 0.91 to 1.05. A gain beyond these limits comes from the wiring, not the card.
    pub const CREDIBLE_GAIN: std::ops::RangeInclusive<f64> = 0.82..=1.22;

    /// It has gains, and a real card could have each of them.
    pub fn is_credible(&self) -> bool {
        let gains = || self.readings.iter().map(|reading| reading.gain.value);
        gains().next().is_some() && gains().all(|gain| Self::CREDIBLE_GAIN.contains(&gain))
    }

    /// `sensor`'s own entry, or else the first: a card's readings are means of one sensor, and share its gain.
    pub fn of(&self, sensor: Sensor) -> Option<&CalibratedReading> {
        sensor.nvml_reading()?;
        self.readings.iter().find(|reading| reading.sensor == sensor).or(self.readings.first())
    }
}
