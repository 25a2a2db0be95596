//! The scale that a table is on: how its sensor is corrected, and how far all rows may be off together.

use crate::line::line;
use picojoule_types::{CalibratedReading, Calibration, NvmlPower, Purpose, Run, SHORTEST_WINDOW_S, Sensor, Window};
use std::ops::RangeInclusive;

/// NVML's gain lay between 0.91 and 1.05 on the cards that Yang, Adamek and Armour metered.
pub const NVML_GAIN_PERCENT: f64 = 10.0;
const USUAL_NVML_GAIN: RangeInclusive<f64> = 0.89..=1.06;
const NVML_SETTLE_S: f64 = 0.5;
const NOT_IN_INTERVALS: &str = "which the intervals do not include";

pub struct Scale {
    pub uncertainty_percent: Option<f64>,
    pub note: String,
    pub calibration_gain: Option<f64>,
    pub warning: Option<String>,
}

fn calibrated(run: &Run) -> Option<(&Calibration, &CalibratedReading)> {
    let calibration = run.info.calibration.as_ref()?;
    Some((calibration, calibration.of(run.info.sensor)?))
}

/// The fitted sensor's mean, corrected by the run's calibration.
pub fn power_w(run: &Run, window: Window) -> Option<f64> {
    let read_w = run.readings.power_w(run.info.sensor, window)?;
    Some(calibrated(run).map_or(read_w, |(_, reading)| reading.board_w(read_w)))
}

/// The slope of NVML's quick reading against the meter, over the run's own plateaus.
fn nvml_gain(run: &Run) -> Option<f64> {
    let windows = run
        .plateaus
        .iter()
        .filter(|each| !matches!(each.purpose, Purpose::Pulse | Purpose::Latency))
        .filter(|each| each.disturbance.is_none())
        .map(|each| Window { start_s: each.start_s + each.settle_s.max(NVML_SETTLE_S), end_s: each.end_s })
        .filter(|window| window.duration_s() >= SHORTEST_WINDOW_S);
    let both = |window| {
        run.readings.power_w(Sensor::Meter, window).zip(run.readings.power_w(NvmlPower::Instant.into(), window))
    };
    line(&windows.filter_map(both).collect::<Vec<_>>()).map(|line| line.slope)
}

pub fn scale(run: &Run) -> Scale {
    let plain = |uncertainty_percent, note| Scale { uncertainty_percent, note, calibration_gain: None, warning: None };
    if let Some((calibration, CalibratedReading { gain, .. })) = calibrated(run) {
        let own_percent = 100.0 * (gain.high - gain.value) / gain.value;
        let percent = calibration.meter_uncertainty_percent.filter(|_| calibration.assumption.is_none());
        let percent = percent.map(|percent| ((percent + own_percent) * 10.0).ceil() / 10.0);
        let doubt = match (percent, &calibration.assumption) {
            (Some(percent), _) => format!("All rows may be off together by {percent} %, {NOT_IN_INTERVALS}."),
            (_, Some(assumption)) => format!("{assumption} The intervals do not include that assumption's error."),
            _ => format!("That meter's uncertainty is not stated, {NOT_IN_INTERVALS}."),
        };
        let note = format!("NVML was divided by its gain of {:.3} against {}. {doubt}", gain.value, calibration.meter);
        return Scale { calibration_gain: Some(gain.value), ..plain(percent, note) };
    }
    if run.info.sensor != Sensor::Meter {
        let doubt = format!("All rows may be off together by up to {NVML_GAIN_PERCENT} %, {NOT_IN_INTERVALS}.");
        return plain(Some(NVML_GAIN_PERCENT), format!("NVML's gain was not checked against a meter. {doubt}"));
    }
    let percent = run.info.rig.dc_uncertainty_percent();
    let mut note = match percent {
        Some(percent) => format!(
            "The rig file states the meter's gain to {percent} %. All rows may be off together by that much, {NOT_IN_INTERVALS}."
        ),
        None => format!("The rig file does not state the meter's uncertainty, {NOT_IN_INTERVALS}."),
    };
    let gain = nvml_gain(run);
    note.extend(gain.map(|gain| format!(" NVML rose by {gain:.3} W for each watt on the meter.")));
    let warning = gain.filter(|gain| !USUAL_NVML_GAIN.contains(gain)).map(|gain| {
        format!(
            "NVML's gain of {gain:.2} against the meter is outside the 0.91 to 1.05 of published cards. If `rails` misses \
             an input that feeds the card, or has one that feeds something else, every row is off by that share."
        )
    });
    Scale { warning, ..plain(percent, note) }
}
