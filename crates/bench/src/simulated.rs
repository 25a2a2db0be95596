//! The simulator as a bench's sensors and clock.

use crate::{BenchError, SensorError, Sensors};
use picojoule_gpu::{CounterReading, GpuError, Launcher};
use picojoule_sim::{Parameters, SimulatedRig};
use picojoule_types::{Clock, GpuChoice, Readings, Rig, SystemClock};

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

/// A simulator that has run for long enough to have readings.
pub fn start_simulator(
    rig: &Rig,
    parameters: &Parameters,
    seed: u64,
    sitting: u32,
) -> Result<SimulatedRig, BenchError> {
    let simulator = SimulatedRig::new(rig, parameters, seed, sitting)?;
    if rig.gpu != GpuChoice::default() {
        let present = vec![format!("0: {}", simulator.device().name)];
        return Err(GpuError::NoSuchGpu { wanted: rig.gpu.to_string(), present }.into());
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
