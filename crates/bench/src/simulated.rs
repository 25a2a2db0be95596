//! The simulator as a bench's sensors and clock.

use crate::{BenchError, RigSpec, SensorError, Sensors};
use picojoule_gpu::{CounterReading, ordinal_of};
use picojoule_sim::{Parameters, SimulatedGpu, SimulatedRig};
use picojoule_types::{Clock, Device, Readings, SystemClock};

/// Draws the simulated card of a job that takes no seed.
pub const USUAL_SEED: u64 = 1;

impl Sensors for SimulatedRig {
    fn drain(&mut self) -> Readings {
        self.take_readings()
    }

    fn read_counter(&mut self, when: CounterReading) {
        self.ask_for_counter(when);
    }

    fn check(&mut self) -> Result<(), SensorError> {
        Ok(self.check_meters()?)
    }

    fn revive(&mut self) -> Result<(), SensorError> {
        Ok(self.reconnect_meters()?)
    }
}

/// What CUDA would list.
pub fn simulated_devices(parameters: &Parameters, seed: u64) -> Vec<Device> {
    let device = |index| SimulatedGpu::new(parameters.card(index, seed), seed, seed).device();
    (0..parameters.card_count()).map(device).collect()
}

/// Those of the rig's own card. `None` for a real one.
pub fn simulated_card(spec: &RigSpec, seed: u64) -> Result<Option<Parameters>, BenchError> {
    let Some(parameters) = &spec.simulation else { return Ok(None) };
    let index = ordinal_of(&spec.rig.gpu, &simulated_devices(parameters, seed))?;
    Ok(Some(parameters.card(index as u32, seed)))
}

/// A simulator that has run for long enough to have readings.
pub fn start_simulator(spec: &RigSpec, card: &Parameters, seed: u64, sitting: u32) -> Result<SimulatedRig, BenchError> {
    let simulator = SimulatedRig::new(&spec.rig, card, seed, sitting)?;
    if let Some(air) = &spec.air {
        simulator.share(air);
    }
    simulator.sleep_s(0.5);
    Ok(simulator)
}

/// The simulator's clock, held to the pace of real time.
pub struct PacedClock {
    simulator: SimulatedRig,
    real: SystemClock,
    head_start_s: f64,
}

impl PacedClock {
    pub fn start(simulator: SimulatedRig) -> Self {
        Self { head_start_s: simulator.now_s(), simulator, real: SystemClock::start() }
    }
}

impl Clock for PacedClock {
    fn now_s(&self) -> f64 {
        self.simulator.sleep_s(self.head_start_s + self.real.now_s() - self.simulator.now_s());
        self.simulator.now_s()
    }

    fn sleep_s(&self, seconds: f64) {
        self.real.sleep_s(seconds);
        self.now_s();
    }
}
