//! The simulator as a bench's sensors.

use crate::{SensorError, Sensors};
use picojoule_sim::SimulatedRig;
use picojoule_types::Readings;

impl Sensors for SimulatedRig {
    fn drain(&mut self) -> Readings {
        self.take_readings()
    }

    fn check(&mut self) -> Result<(), SensorError> {
        Ok(self.check_meters()?)
    }

    fn revive(&mut self) -> Result<(), SensorError> {
        Ok(self.reconnect_meters()?)
    }
}
