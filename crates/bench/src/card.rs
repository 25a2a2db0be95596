//! A card that other programs run on, under a power limit of our choice.

use crate::host::start_worker;
use crate::settings::{self, Kind};
use crate::state::RigLock;
use crate::{BenchError, Host, RigSpec, Setting};
use picojoule_gpu::{Control, Extras, NvmlTelemetry, Telemetry};
use picojoule_types::Device;

/// No other picojoule gets the card until this is dropped.
pub struct Card {
    /// What CUDA says of it.
    pub device: Device,
    /// The lowest power limit that it takes.
    pub lowest_limit_w: f64,
    /// The limit that it was found with.
    pub own_limit_w: f64,
    _lock: RigLock,
}

impl Card {
    /// Fails if a killed run left its limit lowered, as that would pass for its own.
    pub fn open(spec: &RigSpec, host: &dyn Host) -> Result<Self, BenchError> {
        if spec.simulation.is_some() {
            return Err(BenchError::RunsNoPrograms);
        }
        let (_, device) = start_worker(host)?.find(&spec.rig.gpu)?;
        let lock = RigLock::take(&device.uuid)?;
        let limits_mw = NvmlTelemetry::open(&device.uuid)?.power_limits_mw()?;
        if let Some(owed_mw) = settings::left_behind(&device.uuid, Kind::Limit) {
            return Err(BenchError::LeftCapped { owed_mw });
        }
        Ok(Self {
            device,
            lowest_limit_w: f64::from(limits_mw.lowest) / 1000.0,
            own_limit_w: f64::from(limits_mw.set) / 1000.0,
            _lock: lock,
        })
    }

    /// Lowers the limit until the setting is undone or dropped. Never raises it.
    pub fn lower_limit(&self, cap_w: f64) -> Result<Setting, BenchError> {
        if cap_w >= self.own_limit_w {
            return Ok(Setting::none());
        }
        settings::lower_limit(Box::new(NvmlTelemetry::open(&self.device.uuid)?), &self.device.uuid, cap_w)
    }

    /// The chip's, now.
    pub fn temperature_c(&self) -> Option<f64> {
        let mut nvml = NvmlTelemetry::open(&self.device.uuid).ok()?;
        nvml.read(0.0, Extras::default()).temperature_c.map(f64::from)
    }
}
