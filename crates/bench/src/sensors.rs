//! The sources of readings, and which of them a table is fitted to.

use crate::{BenchError, SensorError};
use picojoule_gpu::Telemetry;
use picojoule_meter::{MeterChannel, MeterFault, open_link};
use picojoule_types::{MeterConfig, NvmlPower, NvmlSample, Readings, Rig, Sensor, details::Details};

/// A reading that fails once may still be supported.
const PROBES: usize = 3;

/// Sources that record all the time.
pub trait Sensors {
    /// Everything recorded since the last call. Every meter has an entry, even with no samples.
    fn drain(&mut self) -> Readings;

    /// How NVML's calls went, up to the last [`Self::drain`].
    fn take_details(&mut self) -> Details {
        Details::default()
    }

    /// Fails once for each source that has died. What it recorded before can still be drained.
    fn check(&mut self) -> Result<(), SensorError>;

    /// Tries once to bring back each source that has died, and fails while any is missing.
    fn revive(&mut self) -> Result<(), SensorError>;
}

pub(crate) fn connect_meter(config: &MeterConfig) -> Result<MeterChannel, MeterFault> {
    MeterChannel::connect(config, open_link(config))
}

pub(crate) fn probe(telemetry: &mut dyn Telemetry) -> Vec<NvmlSample> {
    (0..PROBES).map(|_| telemetry.read(0.0, true)).collect()
}

/// Of NVML's power readings that these samples have, the one that follows a load soonest.
pub fn quickest_reading(samples: &[NvmlSample]) -> Option<NvmlPower> {
    NvmlPower::ALL.into_iter().find(|reading| samples.iter().any(|sample| reading.of(sample).is_some()))
}

/// The source to fit to.
pub(crate) fn choose_sensor(rig: &Rig, probes: &[NvmlSample]) -> Result<Sensor, BenchError> {
    if picojoule_meter::meters_can_be_fitted(rig) {
        return Ok(Sensor::Meter);
    }
    quickest_reading(probes).map(Sensor::from).ok_or(BenchError::NoPowerSource)
}
