//! Records the cards that share a wall meter with the one that is measured.

use crate::host::start_worker;
use crate::live::LiveSensors;
use crate::{BenchError, Host, Sensors, quickest_reading};
use picojoule_gpu::NvmlTelemetry;
use picojoule_types::SystemClock;
use std::time::Duration;

/// Quicker than any wall meter.
const POLL: Duration = Duration::from_millis(50);

/// NVML of each other card, on the bench's clock.
#[derive(Default)]
pub struct OtherCards(Vec<LiveSensors>);

impl OtherCards {
    pub(crate) fn start(own_uuid: &str, clock: SystemClock, host: &dyn Host) -> Result<Self, BenchError> {
        let mut all = Vec::new();
        for device in start_worker(host)?.list()?.iter().filter(|device| device.uuid != own_uuid) {
            all.push(LiveSensors::start(clock, Some(NvmlTelemetry::open(&device.uuid)?), POLL, Vec::new())?);
        }
        Ok(Self(all))
    }

    /// Each card's seconds and watts so far.
    pub fn finish(mut self) -> Vec<Vec<(f64, f64)>> {
        let mut traces = Vec::new();
        for polls in self.0.iter_mut().map(|sensors| sensors.drain().nvml) {
            let Some(reading) = quickest_reading(&polls) else { continue };
            traces.push(polls.iter().filter_map(|poll| Some((poll.time_s, reading.of(poll)?))).collect());
        }
        traces
    }
}
