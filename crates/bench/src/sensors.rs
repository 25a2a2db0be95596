//! The sources of readings, and which of them a table is fitted to.

use crate::{BenchError, Discarded, SensorError, SensorFault};
use picojoule_gpu::{CounterReading, Extras, Telemetry};
use picojoule_meter::{MeterChannel, MeterFault, open_link};
use picojoule_sim::SimulatedRig;
use picojoule_types::{Clock, MeterConfig, NvmlPower, NvmlSample, Readings, Rig, Sensor, details::Details};
use std::time::Duration;

/// A reading that fails at first may still be supported, so NVML is asked this often, this far apart.
const PROBES: usize = 15;
const LEAST_PROBES: usize = 3;
const PROBE_STEP: Duration = Duration::from_millis(100);

/// Sources that record all the time.
pub trait Sensors {
    /// Everything recorded since the last call. Every meter has an entry, even with no samples.
    fn drain(&mut self) -> Readings;

    /// The polls so far whose power no card can have drawn, and which were emptied.
    fn discarded(&self) -> Discarded {
        Discarded::default()
    }

    /// Has a later poll read the energy counter.
    fn read_counter(&mut self, when: CounterReading);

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

/// Polls until a few power readings have come, so that one bad reading decides nothing.
pub(crate) fn probe(telemetry: &mut dyn Telemetry) -> Vec<NvmlSample> {
    let mut probes: Vec<NvmlSample> = Vec::new();
    while probes.len() < PROBES {
        probes.push(telemetry.read(0.0, Extras { counter: true, processes: true }));
        let with_power = probes.iter().filter(|probe| quickest_reading(&[**probe]).is_some()).count();
        if with_power >= LEAST_PROBES {
            break;
        }
        std::thread::sleep(PROBE_STEP);
    }
    probes
}

/// The same on the simulator, which polls by itself.
pub(crate) fn probe_simulator(simulator: &mut SimulatedRig) -> Vec<NvmlSample> {
    let mut probes = simulator.drain().nvml;
    for _ in 0..PROBES {
        if quickest_reading(&probes).is_none() {
            simulator.read_counter(CounterReading::Once);
            simulator.sleep_s(PROBE_STEP.as_secs_f64());
            probes.extend(simulator.drain().nvml);
        }
    }
    probes
}

/// Of NVML's power readings that these samples have, the one that follows a load soonest.
pub fn quickest_reading(samples: &[NvmlSample]) -> Option<NvmlPower> {
    NvmlPower::ALL.into_iter().find(|reading| samples.iter().any(|sample| reading.of(sample).is_some()))
}

/// The source to fit to. `most_w` is the most that the card can draw.
pub(crate) fn choose_sensor(rig: &Rig, probes: &[NvmlSample], most_w: f64) -> Result<Sensor, BenchError> {
    if picojoule_meter::meters_can_be_fitted(rig) {
        return Ok(Sensor::Meter);
    }
    let reading = quickest_reading(probes).ok_or(BenchError::NoPowerSource)?;
    let lowest_w = probes.iter().filter_map(|probe| reading.of(probe)).fold(f64::MAX, f64::min);
    if lowest_w > most_w {
        return Err(SensorFault::Impossible { watts: lowest_w }.into());
    }
    Ok(reading.into())
}
