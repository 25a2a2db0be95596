//! How soon a bench's readings follow a change of load.

use picojoule_types::{NvmlPower, NvmlSample, Sensor};

const LISTEN_STEP_S: f64 = 0.05;
/// Three intervals of the slowest NVML that is known.
const LONGEST_LISTEN_S: f64 = 2.1;
const ENOUGH_CHANGES: usize = 3;
/// A reading that is renewed less often than this is taken for a mean over a second, whatever NVML calls it.
const SLOW_UPDATE_S: f64 = 0.3;
const MEAN_S: f64 = 1.0;

/// The source that a table is fitted to, and NVML beside it.
#[derive(Clone, Copy, Debug)]
pub struct Sensing {
    /// That source.
    pub sensor: Sensor,
    /// The time between NVML's new values. `None` unless that is unusually long.
    pub slow_update_s: Option<f64>,
}

impl Sensing {
    /// `listen` returns the polls of about so many more seconds. `polls` are those so far.
    pub(crate) fn find(
        sensor: Sensor,
        mut polls: Vec<NvmlSample>,
        mut listen: impl FnMut(f64) -> Vec<NvmlSample>,
    ) -> Self {
        let Some(reading) = crate::quickest_reading(&polls) else { return Self { sensor, slow_update_s: None } };
        for _ in 0..(LONGEST_LISTEN_S / LISTEN_STEP_S) as u32 {
            if changes_s(&polls, reading).len() >= ENOUGH_CHANGES {
                break;
            }
            polls.extend(listen(LISTEN_STEP_S));
        }
        // An idle card can give one value twice, so the shortest wait counts.
        let update_s = changes_s(&polls, reading).windows(2).map(|pair| pair[1] - pair[0]).reduce(f64::min);
        Self { sensor, slow_update_s: update_s.filter(|update_s| *update_s > SLOW_UPDATE_S) }
    }

    /// How long after a step a reading may still hold power from before it.
    pub fn memory_s(self) -> f64 {
        match self.slow_update_s {
            Some(update_s) if self.sensor != Sensor::Meter => MEAN_S + update_s,
            _ => self.sensor.memory_s(),
        }
    }
}

fn changes_s(polls: &[NvmlSample], reading: NvmlPower) -> Vec<f64> {
    let values: Vec<(f64, f64)> = polls.iter().filter_map(|poll| Some((poll.time_s, reading.of(poll)?))).collect();
    values.windows(2).filter(|pair| pair[0].1 != pair[1].1).map(|pair| pair[1].0).collect()
}
